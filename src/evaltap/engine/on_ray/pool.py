"""A run's workers: started when there is work for them, replaced when they die, and kept for the suite's next run."""

import asyncio
from contextlib import suppress
from secrets import token_hex
from typing import Any
from weakref import WeakKeyDictionary

import ray
from ray.exceptions import OutOfMemoryError, RayActorError, RayError

from evaltap.core.errors import EvaltapError, Unavailable
from evaltap.engine.on_ray.desk import Desk
from evaltap.engine.on_ray.plan import Plan
from evaltap.engine.on_ray.switchboard import desks
from evaltap.engine.on_ray.worker import Worker


class _Stopped(Exception):
    """A signal stopped the worker, as when its node is shut down in good order."""


LOST = (RayActorError, OutOfMemoryError, _Stopped)
# How long a run waits with no worker at all. An autoscaler may need minutes for a node.
_PATIENCE_SECONDS = 600
_CLOSING_SECONDS = 5
# How many times over the pool may die before any worker is ready.
_FAILED_STARTS = 3

_Remote: Any = ray.remote(Worker)


class Member:
    def __init__(self) -> None:
        self.name = token_hex(8)
        self.actor = _Remote.options(num_cpus=1, scheduling_strategy="SPREAD").remote(self.name)
        # How it was last opened.
        self.again = False


class Crew:
    """The workers that have loaded one suite."""

    def __init__(self, job: object) -> None:
        # The Ray job that they belong to. A notebook may shut Ray down and start it again.
        self.job, self.name = job, token_hex(8)
        self.members: list[Member] = []

    def disband(self) -> None:
        while self.members:
            ray.kill(self.members.pop().actor)


# By the suite's `load_target`. Ray ends the workers once the suite, and so the last handle on them, is gone.
_resting = WeakKeyDictionary[Any, Crew]()


def crew_for(suite: Any, job: object) -> Crew:
    """Those of any other suite make way, since they hold their CPUs."""
    crew = _resting.pop(suite, None)
    while _resting:
        if (other := _resting.popitem()[1]).job == job:
            other.disband()
    return crew if crew and crew.job == job else Crew(job)


class Pool:
    def __init__(self, crew: Crew, plan: Plan, desk: Desk, size: int) -> None:
        self._crew, self._plan, self._desk, self._size = crew, plan, desk, size
        self._idle = asyncio.Queue[Member | BaseException]()
        self._unopened = list(crew.members)
        self._opening: dict[Member, asyncio.Task[None]] = {}
        self._working: set[Member] = set()
        self._waiting = self._failed_starts = 0
        desks[plan.token] = desk

    async def take(self) -> Member:
        """The first to be free. One that the cluster has no room for is never waited on."""
        self._waiting += 1
        try:
            while True:
                self._grow()
                with suppress(TimeoutError):
                    async with asyncio.timeout(_PATIENCE_SECONDS):
                        taken = await self._idle.get()
                    break
                if len(self._opening) + len(self._unopened) == len(self._crew.members):
                    raise Unavailable(f"Ray has had no free CPU for a worker in {_PATIENCE_SECONDS // 60} minutes.")
        finally:
            self._waiting -= 1
        if isinstance(taken, BaseException):
            raise taken
        return taken

    def give_back(self, member: Member) -> None:
        self._idle.put_nowait(member)

    async def open(self, member: Member, *, again: bool) -> None:
        if error := await member.actor.open.remote(self._plan, again):
            raise error
        member.again, self._failed_starts = again, 0

    async def ask(self, member: Member, method: str, *arguments: Any) -> Any:
        self._working.add(member)
        answer = await getattr(member.actor, method).remote(*arguments)
        if answer is None:
            raise _Stopped
        self._working.discard(member)
        return answer

    def lose(self, member: Member) -> None:
        self._desk.dismiss(member.name)
        self._working.discard(member)
        self._crew.members.remove(member)
        ray.kill(member.actor)  # It may only be out of reach.
        self._grow()

    async def close(self, suite: Any) -> None:
        self._waiting = 0
        self._desk.close()  # A worker that is on a case now has its calls refused, and soon stops itself.
        for task in self._opening.values():
            task.cancel()
        # Closing ends the app's processes. One that is still starting will get to it by itself.
        closing = {member: member.actor.close.remote() for member in self._crew.members}
        with suppress(TimeoutError):
            async with asyncio.timeout(_CLOSING_SECONDS):
                ready = (each for member, each in closing.items() if member not in self._opening)
                await asyncio.gather(*ready, return_exceptions=True)
        for member in list(self._working):
            self.lose(member)
        del desks[self._plan.token]
        if desks:  # Another run may be waiting for their CPUs.
            self._crew.disband()
        else:
            _resting[suite] = self._crew

    def _grow(self) -> None:
        """Those of the last run all open at once, since any of them may still be waiting for a CPU."""
        members = self._crew.members
        while self._waiting:
            if self._unopened:
                member = self._unopened.pop()
            elif self._waiting > self._idle.qsize() + len(self._opening) and len(members) < self._size:
                members.append(member := Member())
            else:
                return
            self._desk.admit(member.name)
            self._opening[member] = asyncio.ensure_future(self._admit(member))

    async def _admit(self, member: Member) -> None:
        outcome: Member | BaseException | None = member
        try:
            await self.open(member, again=False)
        except LOST:
            self._failed_starts += 1
            outcome = None
            if self._failed_starts >= _FAILED_STARTS * max(self._size, len(self._crew.members)):
                fix = "Check that every node has evaltap, and that importing the app there does not end the process."
                outcome = Unavailable(f"Ray's workers keep dying before they are ready. {fix}")
        except (EvaltapError, RayError) as error:
            outcome = error
        del self._opening[member]
        if outcome:
            self._idle.put_nowait(outcome)
        if outcome is not member:
            self.lose(member)
