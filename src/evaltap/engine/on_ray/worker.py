"""A process that calls and scores one case at a time, on its main thread, exactly as a local run would."""

import os
import signal
import sys
import threading
import time
from collections.abc import Coroutine
from contextlib import AsyncExitStack
from pathlib import Path
from typing import Any

from msgspec import structs
from ray import cloudpickle, get_runtime_context

from evaltap.core.case import Case
from evaltap.core.errors import AppError, EvaltapError, InputError
from evaltap.core.score import Result
from evaltap.core.trace import Trace
from evaltap.core.version import __version__
from evaltap.engine.loops import OwnLoop, run_blocking
from evaltap.engine.metering import metering_checks
from evaltap.engine.on_ray.plan import Origin, Plan, Seen
from evaltap.engine.on_ray.project import unpack
from evaltap.engine.on_ray.stand_ins import DriversBudget, DriversPace, DriversReplies, DriversServers
from evaltap.engine.on_ray.switchboard import Link
from evaltap.engine.runner import Work
from evaltap.engine.stages import Job, Stages
from evaltap.engine.starting import opened, running
from evaltap.models.judging import Judges
from evaltap.suite import Suite
from evaltap.tap import Tap
from evaltap.tap.http import Http
from evaltap.tap.replay import Replay
from evaltap.targets.target import Target
from evaltap.usercode import describe

_ASK_SECONDS = 0.5
_SAME_FILES = "Keep all that the suite needs inside the project's folder, and do not edit it during a run."


class Worker:
    """Our own errors are returned and not raised, since Ray would log them, and they may quote a key.

    It must have no async method: Ray would then run it on another thread, where no signal can end a sleep.
    """

    def __init__(self, name: str) -> None:
        self._name = name
        self._open = AsyncExitStack()
        # Where the project is on this node, and its suite file as loaded. Both outlast a run.
        self._root: Path | None = None
        self._loaded: Suite | None = None
        self._doing: object = None
        threading.Thread(target=self._stop_if_dismissed, name="evaltap-dismissal", daemon=True).start()

    def open(self, plan: Plan, again: bool) -> EvaltapError | None:
        """`again` is for a case whose worker died: the calls that it had finished are not paid for twice."""
        self.close()
        link = self._link = Link(plan.board, plan.token, self._name)
        try:
            self._root = self._root or _settle(plan.origin, link)
            suite = self._suite_of(plan, self._root)
            self._shift = _Shift(plan, link, again)
            run_blocking(self._shift.open(suite, _target_of(plan, suite), self._open))
        except EvaltapError as error:
            return error
        return None

    def call(self, job: Job, case: bytes, unseen_tools: set[str]) -> tuple[Any, Seen] | None:
        if high_stakes := self._shift.tap.high_stakes:
            high_stakes.unseen &= unseen_tools
        return self._reported(self._shift.call(job, cloudpickle.loads(case)[0]))

    def score(self, job: Job, case: bytes, seconds: float) -> tuple[Any, Seen] | None:
        return self._reported(self._shift.score(job, cloudpickle.loads(case)[0], seconds))

    def close(self) -> None:
        run_blocking(self._open.aclose())

    def _suite_of(self, plan: Plan, root: Path) -> Suite:
        if plan.file:
            from evaltap.suite.file import load_suite

            samples = cloudpickle.loads(plan.samples)
            loaded = self._loaded = self._loaded or load_suite(root / plan.file, samples)
            known = {check.identity: check for check in loaded.checks}
            if not known.keys() >= set(plan.checks) or plan.evidence not in (None, loaded.evidence_version):
                raise InputError("A worker found other checks in the suite than this run has.", _SAME_FILES)
            code = loaded.load_target, [known[each] for each in plan.checks], loaded.evidence if plan.evidence else None
        else:
            try:
                code, samples = cloudpickle.loads(plan.code), cloudpickle.loads(plan.samples)
            except Exception as error:  # noqa: BLE001 - it imports the user's modules
                fix = "Install what the target and the checks import on every node."
                raise InputError(f"A worker cannot load the code: {describe(error)}.", fix) from None
        suite = Suite(name="", cases=samples, load_target=code[0], checks=code[1], evidence=code[2])
        suite.timeout, suite.concurrency, suite.file = plan.timeout, 1, plan.file and root / plan.file
        suite.validate(samples)  # Local models load here, outside any time limit.
        return suite

    def _reported(self, doing: Coroutine[Any, Any, Any]) -> tuple[Any, Seen] | None:
        """None if it was told to stop."""
        try:
            self._doing = doing
            outcome = run_blocking(doing)
        except EvaltapError as error:
            outcome = error
        except KeyboardInterrupt:
            # The run has stopped, or the node is going down. The app's processes must not outlive this one.
            self.close()
            return None
        finally:
            self._doing = None
        return outcome, Seen.of(self._shift.tap, list(self._link.secrets.seen))

    def _stop_if_dismissed(self) -> None:
        """Ray cannot interrupt an actor's method, so one that takes a while asks whether it is still wanted."""
        while True:
            doing = self._doing
            time.sleep(_ASK_SECONDS)
            if doing is not None and doing is self._doing:
                try:
                    self._link.ask("is_wanted")
                except AppError:
                    if doing is self._doing:
                        os.kill(os.getpid(), signal.SIGTERM)
                        return


class _Shift:
    """A worker's part in one run."""

    def __init__(self, plan: Plan, link: Link, again: bool) -> None:
        self._plan, self._link = plan, link
        replay = Replay(
            *(DriversReplies(link), plan.run_id, plan.mode, plan.repeats, plan.resumed or again, plan.recording),
            budget=DriversBudget(link) if plan.has_budget else None,
            servers=DriversServers(link, plan.servers) if plan.servers else None,
            pace=DriversPace(link),
        )
        self.tap = Tap(link, replay, plan.variant, plan.high_stakes)
        # The last job that was called here. It holds the object that the app returned.
        self._called: Job | None = None

    async def open(self, suite: Suite, target: Target | None, stack: AsyncExitStack) -> None:
        link, replay, judges = self._link, self.tap.replay, None
        link.secrets.add_environment(os.environ)
        self._runner = runner = stack.enter_context(running(OwnLoop()))
        if target:
            await stack.enter_async_context(opened(target, self.tap, runner))
        if specs := suite.judge_specs():
            judges = Judges(link, http := Http(), replay, specs, self._plan.judges)
            stack.push_async_callback(lambda: runner.complete(http.close()))
        self._stages = Stages(suite, target, judges)
        self._stages.checking = stack.enter_context(metering_checks(link, replay))

    async def call(self, job: Job, case: Case) -> Trace:
        self._called = job
        return self._stages.traced(await self._done(self._stages.calling(job, case)))

    async def score(self, job: Job, case: Case, seconds: float) -> tuple[Result, Any]:
        if self._called and (self._called.position, self._called.repeat) == (job.position, job.repeat):
            job = structs.replace(job, returned=self._called.returned)
        result, evidence = self._stages.scored(await self._done(self._stages.scoring(job, case, seconds)))
        if self._stages.judges and self._stages.judges.unavailable and result.outcome == "error":
            raise self._stages.judges.unavailable
        return result, evidence

    async def _done(self, work: Work) -> Work:
        with self._runner.deferring_interrupts():
            try:
                self._runner.start(work)
                await self._runner.ended()
            except KeyboardInterrupt:
                await self._runner.cancel()
                raise
        return work


def _settle(origin: Origin, link: Link) -> Path:
    """Take on the driver's surroundings. On its own node, the project is used where it is."""
    if origin.version != __version__:
        message = f"A node has evaltap {__version__}, and this machine has {origin.version}."
        raise InputError(message, "Install the same on every node.")
    root, is_beside_driver = origin.root, get_runtime_context().get_node_id() == origin.node
    if is_beside_driver:
        variables = link.ask("variables")
    else:
        from ray._private.worker import global_worker

        node: Any = global_worker.node
        copy = link.ask("copy_project")
        root, variables = Path(node.get_session_dir_path(), "evaltap", origin.copy), copy.variables
        unpack(copy.archive, root)
    os.environ.update({name: value for name, value in variables.items() if not name.startswith("RAY_")})

    def here(path: Path) -> Path | None:
        if path.is_relative_to(origin.root) and (moved := root / path.relative_to(origin.root)).exists():
            return moved
        return path if is_beside_driver else None

    os.chdir(here(origin.working_folder) or root)
    sys.path[:0] = [str(path) for entry in origin.import_path if (path := here(Path(entry)))]
    return root


def _target_of(plan: Plan, suite: Suite) -> Target | None:
    if plan.target is None:
        return None
    target = suite.load_target()
    if plan.file and target.identity.kind == "python" and target.identity.version != plan.target:
        raise InputError("A worker found other code for the target than this run has.", _SAME_FILES)
    target.prepare(suite.cases)
    return target
