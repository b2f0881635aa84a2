"""One suite under one variant, with all that is needed to say later what was tested."""

from typing import Any, Literal

from msgspec import Struct

from evaltap.core.comparison import Comparison
from evaltap.core.gate import Decision, Gate
from evaltap.core.score import Score
from evaltap.core.summary import Summary
from evaltap.core.variant import Variant

ReplayMode = Literal["live", "replay", "offline"]


class TargetIdentity(Struct, frozen=True):
    kind: str
    label: str
    # A hash of its source or settings.
    version: str


class ModelIdentity(Struct, omit_defaults=True):
    name: str
    origin: str
    params: dict[str, Any] = {}
    # What the server called it, such as a dated snapshot.
    served_as: str | None = None
    # Ollama's hash of the weights and template.
    digest: str | None = None
    # Looked up once a prompt seems to have been cut.
    context_tokens: int | None = None


class Run(Struct, kw_only=True):
    id: str = ""
    number: int = 0
    created: str
    suite: str
    suite_file: str | None = None
    variant: str | None = None
    overrides: Variant | None = None
    target: TargetIdentity
    cases: int
    cases_hash: str = ""
    repeats: int
    # `Check.identity` of the suite-wide checks. Each score carries its own.
    checks: list[str] = []
    # The identities of the checks that ask a model. Results say whether each is calibrated.
    judges: list[str] = []
    # The failure modes that each check covers, by its identity.
    covers: dict[str, tuple[str, ...]] = {}
    # The models that judges ask.
    judge_models: list[ModelIdentity] = []
    evidence: str | None = None
    # The identities of the checks that may read the evidence.
    evidence_readers: list[str] = []
    gate: Gate | None = None
    replay: ReplayMode = "live"
    models: list[ModelIdentity] = []
    # Where calls were spread over several servers: how many each answered.
    servers: dict[str, int] = {}
    # The prompts, by hash.
    prompts: dict[str, str] = {}
    # The hashes of the files that the app's prompts came from, by their path from the suite's folder.
    prompt_files: dict[str, str] = {}
    git_commit: str | None = None
    evaltap_version: str
    description: str | None = None
    metadata: dict[str, Any] = {}
    # For a run made by `score`: the run that called the app.
    traces_from: str | None = None
    # A run that was killed stays "running" on disk; the store reports it as "partial".
    status: Literal["running", "complete", "partial"] = "running"
    # Why it is partial.
    stopped: str | None = None
    # The parts of the variant that changed at least one request.
    applied: set[str] = set()
    # Model calls that belonged to no case, and calls in an unknown format, by URL.
    stray_calls: dict[str, int] = {}
    unknown_calls: dict[str, int] = {}
    # The names under `high_stakes` that no request has mentioned.
    unseen_tools: list[str] = []
    # Why the run did not test what was asked, such as a variant that changed nothing.
    problems: list[str] = []
    summary: Summary | None = None
    # With the baseline that the gate held it to.
    comparison: Comparison | None = None
    decision: Decision | None = None
    # Scores of the run as a whole, from summary evaluators.
    summary_scores: list[Score] = []

    @property
    def label(self) -> str:
        """The suite, and the variant if there is one."""
        return f"{self.suite} ({self.variant})" if self.variant else self.suite
