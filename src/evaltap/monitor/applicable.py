"""Which of a suite's checks can grade a production trace, which has no expected answer and may lack inputs.

A built-in check says what it needs. The user's code does not, and given nothing it might pass. So it is given
stand-ins that stop it when it reads what is not there.
"""

from collections.abc import Awaitable, Callable
from typing import Any, NoReturn, Self

from msgspec import structs

from evaltap.core.case import Case
from evaltap.core.check import Check, Context
from evaltap.core.errors import InputError
from evaltap.core.score import Score
from evaltap.suite import Evidence, Suite

# How the reason of a skipped score begins, if it is we who left the check out.
LEFT_OUT = "left out: "
_NEEDS_EXPECTED = "it needs an expected answer"
_CASES_TRIED = 20


class _Missing(BaseException):
    """Not an Exception, so that a check's `except Exception` lets it through."""


class _Absent(dict[str, Any]):
    """A dict, since that is passed on to the user's code unwrapped."""

    def __init__(self, why: str) -> None:
        super().__init__(why=why)

    def __copy__(self) -> Self:
        return self

    def _refuse(self, *_: object) -> NoReturn:
        raise _Missing(dict.__getitem__(self, "why"))

    __getattribute__ = __getitem__ = __contains__ = __iter__ = __len__ = __bool__ = __repr__ = _refuse
    __eq__ = __ne__ = __lt__ = __le__ = __gt__ = __ge__ = __hash__ = _refuse  # type: ignore[assignment]


class _Inputs(dict[str, Any]):
    # Inputs that the suite's cases have.
    known: frozenset[str] = frozenset()

    def __missing__(self, name: str) -> Any:
        self._require(name)
        raise KeyError(name)

    def get(self, name: str, default: Any = None) -> Any:
        self._require(name)
        return super().get(name, default)

    def _require(self, name: str) -> None:
        if name in self.known and name not in self:
            raise _Missing(f"it reads the input `{name}`, which the trace lacks")


def split_checks(suite: Suite) -> tuple[list[Check], dict[str, str]]:
    """Those that may apply, and by name why the others cannot."""
    cases = [structs.replace(case, expected=None, original=None) for case in suite.cases[:_CASES_TRIED]]
    kept, left_out = [], {}
    for check in suite.checks:
        if all(_objection(check, case) for case in cases):
            left_out[check.name] = _NEEDS_EXPECTED
        else:
            kept.append(check)
    if any(case.checks for case in suite.cases):
        left_out["(the cases' own)"] = "they belong to single cases"
    return kept, left_out


class Applicable:
    def __init__(self, suite: Suite) -> None:
        self.checks = split_checks(suite)[0]
        self._evidence = suite.evidence
        self._known = frozenset.intersection(*(frozenset(case.inputs) for case in suite.cases))

    def checks_for(self, case: Case, shows_calls: bool) -> list[Check]:
        return [self._fitted(check, case, shows_calls) for check in self.checks]

    def evidence(self) -> Evidence | None:
        if self._evidence is None:
            return None
        collect = self._evidence.collect
        return Evidence(lambda context: _guarded(collect, self._with_stand_ins(context), _no_evidence), "")

    def _fitted(self, check: Check, case: Case, shows_calls: bool) -> Check:
        def left_out(why: str) -> list[Score]:
            return [Score(check.name, "skipped", None, LEFT_OUT + why)]

        def grade(context: Context) -> Any:
            own = self._with_stand_ins(context, check) if check.runs_user_code or self._evidence else context
            return _guarded(check.grade, own, left_out)

        why = _objection(check, case)
        if check.needs_calls and not shows_calls:
            why = "it reads model or tool calls, which the trace does not show"
        if why:
            return structs.replace(check, grade=lambda _: left_out(why), needs_calls=False)
        # We know better than the engine's guess whether the trace shows its calls.
        return structs.replace(check, grade=grade, needs_calls=False)

    def _with_stand_ins(self, context: Context, check: Check | None = None) -> Context:
        case, evidence = context.case, context.evidence
        if check is None or check.runs_user_code:
            inputs, expected = _Inputs(case.inputs), _Absent(_NEEDS_EXPECTED)
            inputs.known = self._known
            case = structs.replace(case, original=(inputs, expected))
            if not (check and check.judges):  # A judge is shown whatever is there.
                case.inputs, case.expected = inputs, expected
        if isinstance(evidence, str) and evidence.startswith(LEFT_OUT):
            evidence = _Absent(evidence.removeprefix(LEFT_OUT))
        own = Context(case, context.trace, evidence)
        own.ask = context.ask
        return own


def _no_evidence(why: str) -> str:
    return f"{LEFT_OUT}its evidence cannot be collected: {why}"


def _objection(check: Check, case: Case) -> str | None:
    try:
        if check.validate:
            check.validate(case)
    except InputError as error:
        message = error.problems[0].message.rpartition("cannot grade this case. ")[2]
        return message[0].lower() + message[1:].replace("the case", "the trace").removesuffix(".")
    return None


def _guarded(function: Callable[[Context], Any], context: Context, instead: Callable[[str], Any]) -> Any:
    async def later(pending: Awaitable[Any]) -> Any:
        try:
            return await pending
        except (_Missing, TypeError) as error:
            return stopped(error)

    def stopped(error: BaseException) -> Any:
        # Built-in functions refuse the stand-in by its type, without touching it.
        if isinstance(error, TypeError) and _Absent.__name__ not in str(error):
            raise error
        return instead(str(error) if isinstance(error, _Missing) else _NEEDS_EXPECTED)

    try:
        value = function(context)
    except (_Missing, TypeError) as error:
        return stopped(error)
    return later(value) if hasattr(type(value), "__await__") else value
