"""Every error that evaltap raises on purpose."""

from collections.abc import Iterable
from typing import Self

from msgspec import Struct, structs

KeyPath = tuple[str | int, ...]


class Problem(Struct, frozen=True):
    """One mistake in what the user gave us."""

    message: str
    fix: str = ""
    place: str = ""
    # Keys leading to the mistake. Whoever knows the file turns them into a `place`.
    path: KeyPath = ()

    def __str__(self) -> str:
        where = self.place or ".".join(map(str, self.path))
        return " ".join(part for part in (where and f"{where}:", self.message, self.fix) if part)


class EvaltapError(Exception):
    """The root of the tree."""


class InputError(EvaltapError):
    """A command, suite, file or argument is wrong. Messages and fixes are whole sentences."""

    def __init__(self, message: str, fix: str = "", *, place: str = "", path: KeyPath = ()) -> None:
        super().__init__(message)
        self.problems = [Problem(message, fix, place, path)]

    @classmethod
    def of(cls, problems: Iterable[Problem]) -> Self:
        error = cls("")
        error.problems = list(problems)
        return error

    def under(self, *keys: str | int) -> Self:
        """The same problems, as seen from the enclosing mapping or list."""
        return self.of(structs.replace(problem, path=(*keys, *problem.path)) for problem in self.problems)

    def at(self, place: str) -> Self:
        """The same problems, with `place` for those that have none."""
        return self.of(structs.replace(problem, place=problem.place or place) for problem in self.problems)

    def without_paths(self) -> Self:
        return self.of(structs.replace(problem, path=()) for problem in self.problems)

    def __str__(self) -> str:
        return "\n".join(map(str, self.problems))


class StoreError(EvaltapError):
    """The store cannot be opened or written."""


class AppError(EvaltapError):
    """One execution failed for a known reason, so no traceback is kept."""


class Unavailable(EvaltapError):
    """No case can succeed: the server is unreachable, the model unknown or the key refused."""

    def __init__(self, message: str, run: str | None = None) -> None:
        super().__init__(message)
        # The run that this stopped. All that it had finished is stored.
        self.run = run


class Interrupted(KeyboardInterrupt):
    """Ctrl-C stopped a run. All that it had finished is stored."""

    def __init__(self, run: str | None) -> None:
        super().__init__(f"Run {run} is stored, and can be resumed." if run else "No case had started.")
        self.run = run


class Unanswered(EvaltapError):
    """There is no answer to grade. The check fails, whether or not it is negated."""


class CheckError(EvaltapError):
    """A check cannot give a verdict for a known reason. Its score is an error."""


def did_you_mean(given: str, known: Iterable[str]) -> str:
    """A sentence that names the closest known word, or else all of them."""
    from difflib import get_close_matches

    names = sorted(known)
    if close := get_close_matches(given.strip().lower(), names, n=1, cutoff=0.7):
        return f"Did you mean `{close[0]}`?"
    return f"Use one of: {', '.join(names)}." if names else "None are defined."
