"""What exactly was tested: the commit, the models and the prompts."""

from collections.abc import Iterable
from pathlib import Path

from evaltap.core.errors import InputError
from evaltap.core.jsondata import content_hash
from evaltap.core.run import ModelIdentity, Run
from evaltap.core.trace import PROMPT_CUT, ModelCall, Trace
from evaltap.core.urls import split_url
from evaltap.engine.prompt_files import PromptFiles
from evaltap.tap import Tap
from evaltap.tap.ollama import ask_ollama
from evaltap.wire import FORMATS

_MAX_PROMPTS = 20
_MAX_MODELS = 50


def git_commit(folder: Path) -> str | None:
    """With `-dirty` if tracked files have changed."""
    if not any((parent / ".git").exists() for parent in (folder, *folder.parents)):
        return None
    import subprocess

    command = ["git", "--no-optional-locks", "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
    try:
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=10, check=False)
    except (OSError, subprocess.TimeoutExpired):
        return None
    return done.stdout.strip() or None


class Provenance:
    """Fills in a run's models and prompts from its traces."""

    def __init__(
        self,
        run: Run,
        prompts: Iterable[str],
        recorded: Iterable[ModelIdentity],
        tap: Tap,
        files: PromptFiles,
    ) -> None:
        self._run, self._files = run, files
        self._ollama_origins, self._servers = tap.ollama_origins, tap.replay.servers
        self._calls_read = 0
        self._recorded_digests = {model.name: model.digest for model in recorded}
        self._models = {(model.origin, model.name): model for model in run.models}
        # Of a resumed run, until its app has shown that it still calls them.
        self._earlier_models = {model.name for model in run.models}
        self._asked: set[tuple[str, str]] = set()
        # A prompt target's templates say more than the prompts made from them.
        self._reads_prompts = not prompts
        run.prompts |= {content_hash(prompt): prompt for prompt in prompts}

    def observe(self, trace: Trace) -> bool:
        """Returns whether the run has changed. Flags a prompt that filled the model's context."""
        if self._earlier_models:
            self._require_same_models(trace)
        changed = False
        for call in trace.calls:
            if call.role == "app" and call.reply.error is None:
                changed |= self._observe_model(call)
                if call.prompt_cut and PROMPT_CUT not in trace.flags:
                    trace.flags.append(PROMPT_CUT)
                if self._reads_prompts and len(self._run.prompts) < _MAX_PROMPTS:
                    changed |= self._observe_prompt(call)
        return changed

    def _require_same_models(self, trace: Trace) -> None:
        """An app may take its model's name from anywhere, so only a call shows that one has replaced another."""
        called = {call.model for call in trace.app_calls if call.reply.error is None}
        new, gone = called - self._earlier_models, self._earlier_models - called
        if new and gone:
            message = f"Run {self._run.id} cannot be resumed: its model changed from `{min(gone)}` to `{min(new)}`."
            raise InputError(message, "Start a new run.")
        if called:
            self._earlier_models = set()

    def _observe_model(self, call: ModelCall) -> bool:
        key = (split_url(call.url)[0], call.model)
        model, changed = self._models.get(key), False
        if model is None:
            if len(self._models) >= _MAX_MODELS:
                return False
            params = FORMATS[call.format].params(call.request)
            served_as = call.reply.model if call.reply.model != call.model else None
            model = self._models[key] = ModelIdentity(call.model, key[0], params, served_as)
            model.digest = self._recorded_digests.get(call.model) if call.replayed else None
            self._run.models.append(model)
            changed = True
        # Only the port tells on its Responses and Anthropic routes, whose replies have no fingerprint.
        is_ollama = not call.replayed and (key[0] in self._ollama_origins or key[0].endswith(":11434"))
        spread = self._servers.digest_of(model.name) if self._servers and self._servers.has(key[0]) else None
        if (is_ollama or spread) and key not in self._asked:
            self._asked.add(key)
            model.digest, changed = spread or ask_ollama(*key).get("digest", model.digest), True
        # Ollama reports a cut prompt as exactly the size of its context, which is a round number.
        tokens = call.reply.input_tokens or 0
        if model.context_tokens is None and (call.prompt_cut or (is_ollama and tokens and tokens % 128 == 0)):
            reported = ask_ollama(*key, "ps").get("context_length") if is_ollama else None
            model.context_tokens, changed = reported or (tokens if call.prompt_cut else None), True
        call.prompt_cut |= tokens == model.context_tokens
        return changed

    def _observe_prompt(self, call: ModelCall) -> bool:
        messages = FORMATS[call.format].messages(call.request)
        run, known = self._run, len(self._run.prompts) + len(self._run.prompt_files)
        system = messages[0].text if messages and messages[0].role == "system" else None
        is_new = system is not None and content_hash(system) not in run.prompts
        if system is not None and is_new:
            run.prompts[content_hash(system)] = system
        self._calls_read += 1
        if is_new or self._calls_read <= _MAX_PROMPTS:
            sent = "\n".join(message.text for message in messages if message.role in ("system", "user"))
            run.prompt_files = self._files.sources_of(sent) | run.prompt_files
        return len(run.prompts) + len(run.prompt_files) > known


def require_same_weights(run: Run) -> None:
    for model in (*run.models, *run.judge_models):
        if model.digest and ask_ollama(model.origin, model.name).get("digest", model.digest) != model.digest:
            raise InputError(f"The model `{model.name}` has changed since run {run.id} began.", "Start a new run.")
