"""Which stored reply, if any, answers a request."""

from typing import Any

from msgspec import Struct, field

from evaltap.core.jsondata import content_hash, json_text, shared_prefix
from evaltap.core.run import ReplayMode
from evaltap.store import RecordedReply, ReplyKey
from evaltap.store.replies import Replies
from evaltap.tap.budget import Budget
from evaltap.tap.pace import Pace
from evaltap.tap.servers import Servers
from evaltap.wire import Format

_CANDIDATES = 40
_CONTEXT_CHARACTERS = 30


def request_hash(format: Format, path: str, request: dict[str, Any]) -> str:
    """Covers the endpoint but not the host, so that a recording works on a machine with no server."""
    # Gemini has the model and the streaming in the path, and Azure the deployment.
    deployment = path.partition("/deployments/")[2].partition("/")[0]
    endpoint = (format.name, deployment, format.model(path, request), format.streams(path, request))
    return content_hash((endpoint, format.replay_form(request)), 24)


class Replay(Struct, frozen=True):
    replies: Replies
    run_id: str
    mode: ReplayMode = "live"
    # Executions beyond these are the gate's extra samples, which must be fresh.
    repeats: int = 1
    resumed: bool = False
    # The source under which a recording file was loaded.
    recording: str | None = None
    # For the calls that no stored reply answers: how many may leave, where to, and when.
    budget: Budget | None = None
    servers: Servers | None = None
    pace: Pace = field(default_factory=Pace)

    def servers_for(self, url: str) -> int:
        """How many servers the calls to this address are spread over."""
        return len(self.servers.origins) if self.servers and self.servers.has(url) else 1

    def find(self, key: ReplyKey, origin: str) -> RecordedReply | None:
        found = self.replies.find_in(self.run_id, key, any_case=False) if self.resumed else None
        if found or self.mode == "live" or key.repeat >= self.repeats:
            return found
        if self.recording and (found := self.replies.find_in(self.recording, key, any_case=True)):
            return found
        # Two servers may serve different models under one name. Offline there is no server to mistake.
        return self.replies.find_newest(key, origin, any_origin=self.mode == "offline")

    def explain_miss(self, format: Format, request: dict[str, Any], key: ReplyKey) -> str:
        """How the request differs from the nearest recorded one."""
        wanted = format.replay_form(request)
        differences = [
            _differences(wanted, format.replay_form(self.replies.parts.unpack(reply.request)), "")
            for reply in self.replies.near(key.case_id, _CANDIDATES)
            if reply.format == format.name
        ]
        if not differences:
            return "Offline, and no call like this is recorded. Run once without --offline."
        nearest = min(differences, key=len)
        if not nearest:
            return f"Offline, and this request has no reply recorded for repeat {key.repeat}, call {key.nth + 1}."
        return f"Offline, and this request is not recorded. The nearest one differs: {'; '.join(nearest[:3])}."


def _differences(now: Any, then: Any, path: str) -> list[str]:
    if isinstance(now, list) and isinstance(then, list):
        keys: list[Any] = list(range(max(len(now), len(then))))
        now, then = dict(enumerate(now)), dict(enumerate(then))
    elif isinstance(now, dict) and isinstance(then, dict):
        keys = list(now | then)
    elif now == then and type(now) is type(then):
        return []
    else:
        return [f"at {path.lstrip('.')}, {_contrast(now, then)}"]
    steps = ((key, f"{path}[{key}]" if isinstance(key, int) else f"{path}.{key}") for key in keys)
    return [found for key, step in steps for found in _differences(now.get(key, ...), then.get(key, ...), step)]


def _contrast(now: Any, then: Any) -> str:
    start = shared_prefix(now, then) if isinstance(now, str) and isinstance(then, str) else 0
    return f"now {_excerpt(now, start)}, recorded {_excerpt(then, start)}"


def _excerpt(value: Any, around: int) -> str:
    if value is ...:
        return "absent"
    text = value if isinstance(value, str) else json_text(value)
    start, end = max(0, around - _CONTEXT_CHARACTERS), around + 2 * _CONTEXT_CHARACTERS
    excerpt = f"{'…' * (start > 0)}{text[start:end]}{'…' * (end < len(text))}"
    return json_text(excerpt) if isinstance(value, str) else excerpt
