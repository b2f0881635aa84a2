"""What a worker's tap has in place of the driver's objects. Each asks the desk."""

from collections.abc import Sequence
from typing import Any

from evaltap.engine.on_ray.switchboard import Link
from evaltap.store import RecordedReply, ReplyKey
from evaltap.store.parts import Parts
from evaltap.store.replies import Replies
from evaltap.tap.budget import Budget
from evaltap.tap.pace import Pace
from evaltap.tap.servers import Servers


class _WholeRequests(Parts):
    def __init__(self) -> None:
        pass

    def pack(self, request: dict[str, Any], earlier: object = None) -> dict[str, Any]:
        return request

    def unpack(self, packed: dict[str, Any], *, unmask: bool = False) -> dict[str, Any]:
        return packed


class DriversReplies(Replies):
    def __init__(self, link: Link) -> None:
        self._ask, self.parts = link.ask, _WholeRequests()

    def add(self, source: str, key: ReplyKey, reply: RecordedReply) -> None:
        self._ask("add", source, key, reply)

    def find_in(self, source: str, key: ReplyKey, *, any_case: bool) -> Any:
        return self._ask("find_in", source, key, any_case=any_case)

    def find_newest(self, key: ReplyKey, origin: str, *, any_origin: bool) -> Any:
        return self._ask("find_newest", key, origin, any_origin=any_origin)

    def near(self, case_id: str, limit: int) -> Any:
        return self._ask("near", case_id, limit)


class DriversBudget(Budget):
    def __init__(self, link: Link) -> None:
        self._ask = link.ask

    def take(self, role: str) -> bool:
        return bool(self._ask("take_call", role))

    def pay(self, dollars: float | None) -> None:
        self._ask("pay", dollars)


class DriversPace(Pace):
    def __init__(self, link: Link) -> None:
        self._ask = link.ask

    def take_turn(self, model: str, interval: float) -> float:
        return float(self._ask("take_turn", model, interval))

    def keep_quiet(self, model: str, seconds: float) -> None:
        self._ask("keep_quiet", model, seconds)

    def is_quiet(self, model: str) -> bool:
        return bool(self._ask("is_quiet", model))


class DriversServers(Servers):
    def __init__(self, link: Link, origins: Sequence[str]) -> None:
        super().__init__(origins)
        self._ask = link.ask

    def take(self, model: str) -> str:
        return str(self._ask("take_server", model))

    def give_back(self, server: str, status: int | None) -> None:
        self._ask("give_back", server, status)
