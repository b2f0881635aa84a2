"""Rounds of candidates, each built on the best so far. It is never given a test case."""

from collections.abc import Sequence
from contextlib import suppress
from random import Random

from msgspec import structs

from evaltap.compare.prompts import prompts_of
from evaltap.core.case import Case
from evaltap.core.errors import InputError
from evaltap.core.jsondata import content_hash
from evaltap.core.run import Run
from evaltap.core.variant import Variant
from evaltap.models import ModelSpec
from evaltap.optimize import rewrites
from evaltap.optimize.candidates import Candidate, Editable
from evaltap.optimize.contracts import contract_for
from evaltap.optimize.examples import draw, shots_from
from evaltap.optimize.journal import Tried
from evaltap.optimize.racing import Race
from evaltap.optimize.trials import OutOfCalls, Seen, Trials
from evaltap.wire import FORMATS

# In the order in which a small budget takes them.
_OPENING = ("turns", "contract", "rewrite", "turns", "text")
_LATER_ENTRANTS = 3
_MOST_ROUNDS, _MOST_IDLE_ROUNDS = 8, 3
# A race on fewer cases than this for each candidate is a lottery.
_FEWEST_CASES = 8
_FEWEST_SHOTS, _MOST_SHOTS = 4, 48
_FAILURES_SHOWN, _ASKINGS, _MOST_REFUSALS_IN_A_ROW = 4, 2, 4
# Few, so that the estimate of a prompt's tokens errs on the large side.
_BYTES_A_TOKEN = 3


class Search:
    def __init__(
        self, trials: Trials, train: Sequence[Case], validation: Sequence[Case], probe: Run, seed: int
    ) -> None:
        """`probe` is a run of the starting prompt on the first training cases."""
        self._trials, self._train, self._dice = trials, train, Random(seed)
        self._seen = trials.observe(probe, train)
        self.race = Race(validation, lambda candidate, cases: trials.shares(candidate.variant(), cases))
        calls = [call for each in self._seen for call in each.trace.app_calls if not FORMATS[call.format].is_embedding]
        sent = [message.text for call in calls for message in FORMATS[call.format].messages(call.request)]
        self.prompts = [Editable.of(prompt, sent) for prompt in prompts_of(trials.store, probe)]
        if not any(prompt.role == "system" for prompt in self.prompts):
            self.prompts.append(Editable("system", "", ""))
        self._rewritable = self.prompts
        self._pool = shots_from(train, self._seen)
        self._contract = contract_for(trials.suite, train, self._seen)
        self._room = _room_in_context(probe, self._seen)
        self.proposer: ModelSpec | None = rewrites.own_model(calls[0]) if calls else None
        self._failures = {Candidate(): [each for each in self._seen if each.result.outcome != "passed"]}
        self._kinds = {Candidate(): "start"}
        self._sent = {content_hash(Variant())}
        # By candidate: how far it was ahead of the leader that it was built on.
        self._gains: dict[Candidate, float] = {}
        self._rejected: list[Tried] = []
        self._asked = self._refusals_in_a_row = 0

    def rewrite_only(self, names: Sequence[str]) -> None:
        def is_named(prompt: Editable, name: str) -> bool:
            return name in prompt.text or (prompt.role, prompt.owner) == ("tool", name)

        for name in names:
            if not any(is_named(prompt, name) for prompt in self.prompts):
                fix = "Give a tool's name, or a few words of a prompt as `evaltap prompts` shows it."
                raise InputError(f"The app sent no prompt with `{name}`.", fix)
        self._rewritable = [prompt for prompt in self.prompts if any(is_named(prompt, name) for name in names)]

    def run(self, calls_a_case: float) -> None:
        def executions_left() -> int:
            return int((self._trials.budget.limit - self._trials.spent) / calls_a_case)

        idle = 0
        with suppress(OutOfCalls):
            for number in range(_MOST_ROUNDS):
                leader, places = self.race.leader, executions_left() // (2 * _FEWEST_CASES)
                if idle >= _MOST_IDLE_ROUNDS or (number and not places) or self._is_perfect(leader):
                    return
                kinds = self._paying_kinds() if number else [kind for kind in _OPENING if self._can_make(kind)]
                challengers = [made for kind in kinds[: max(2, places)] if (made := self._enter(kind))]
                if challengers:
                    left = executions_left()
                    self.race.run(challengers, left if left < 12 * _FEWEST_CASES else left * 3 // 5)
                    self._gains |= {each: self.race.gain(each, leader) for each in challengers}
                idle = idle + 1 if self.race.leader == leader else 0

    def tried(self) -> list[Tried]:
        raced = [
            Tried(self._kinds[candidate], candidate.describe(), len(shares), sum(shares.values()) / len(shares))
            for candidate, shares in self.race.shares.items()
            if shares
        ]
        return raced + self._rejected

    def notes(self) -> list[str]:
        if self.proposer is None:
            return ["No rewrite was tried, since the app's model cannot be asked directly. Name one with --proposer."]
        if self._asked and "rewrite" not in self._kinds.values():
            return ["The proposer gave nothing usable, so no valid rewrite was tried."]
        return []

    def _is_perfect(self, leader: Candidate) -> bool:
        shares = self.race.shares[leader]
        return len(shares) == len(self.race.cases) and min(shares.values()) == 1

    def _can_make(self, kind: str) -> bool:
        leader = self.race.leader
        possible = {
            "turns": any(not shot.steps for shot in self._pool),
            "text": self._pool,
            "contract": self._contract and sum(each == "contract" for each in self._kinds.values()) < 3,
            "rewrite": self.proposer and self._refusals_in_a_row < _MOST_REFUSALS_IN_A_ROW,
            "more examples": 0 < len(leader.shots) < min(len(self._pool), _MOST_SHOTS),
            "combination": self._combination() != leader,
            "shortening": self._shortening() != leader,
        }
        return bool(possible[kind])

    def _paying_kinds(self) -> list[str]:
        """By mean gain so far, with a bonus for those that have had few chances."""

        def promise(kind: str) -> float:
            gains = [gain for each, gain in self._gains.items() if self._kinds[each] == kind]
            return sum(gains) / (len(gains) + 1) + 0.15 / (len(gains) + 1)

        kinds = ("more examples", "combination", "turns", "rewrite", "contract", "text", "shortening")
        return sorted(filter(self._can_make, kinds), key=lambda kind: -promise(kind))[:_LATER_ENTRANTS]

    def _enter(self, kind: str) -> Candidate | None:
        if kind == "rewrite":
            return self._rewrite()
        candidate = self._make(kind)
        return None if self._admit(kind, candidate) else candidate

    def _admit(self, kind: str, candidate: Candidate, refusal: str | None = None) -> str | None:
        """Returns why not, if it may not race."""
        if not refusal and content_hash(candidate.variant()) in self._sent:
            refusal = "it repeats an earlier prompt"
        if not refusal and self._room is not None and candidate.growth() > max(0, self._room) * _BYTES_A_TOKEN:
            refusal = "it would overflow the model's context"
        if refusal:
            self._rejected.append(Tried(kind, candidate.describe(), rejected=refusal))
        else:
            self._sent.add(content_hash(candidate.variant()))
            self._kinds[candidate] = kind
        return refusal

    def _make(self, kind: str) -> Candidate:
        leader, made = self.race.leader, list(self._kinds.values()).count(kind)
        if kind == "contract":
            last = not leader.contract_last if leader.contract else made % 2 == 1
            return structs.replace(leader, contract=self._contract, contract_last=last)
        if kind in ("combination", "shortening"):
            return self._combination() if kind == "combination" else self._shortening()
        as_turns = leader.as_turns if kind == "more examples" else kind == "turns"
        pool = [shot for shot in self._pool if not (as_turns and shot.steps)]
        if kind == "more examples":
            # What the leader still gets wrong teaches more than another random draw.
            missed = {each.case.id for each in self._leaders_failures()}
            first, size = [*leader.shots, *(shot for shot in pool if shot.case in missed)], 2 * len(leader.shots)
        else:
            labels = max(_FEWEST_SHOTS, len({shot.label for shot in pool}))
            first, size = [], max(len(leader.shots), labels * (1 + made % 2))
        return structs.replace(leader, shots=draw(pool, min(size, _MOST_SHOTS), self._dice, first), as_turns=as_turns)

    def _combination(self) -> Candidate:
        """The leader, with what it lacks from the other candidates that gained."""
        both = self.race.leader
        for other in sorted((each for each, gain in self._gains.items() if gain > 0), key=lambda c: -self._gains[c]):
            if other.contract and not both.contract:
                both = structs.replace(both, contract=other.contract, contract_last=other.contract_last)
            if other.shots and not both.shots:
                both = structs.replace(both, shots=other.shots, as_turns=other.as_turns)
            both = structs.replace(both, rewrites=both.rewrites or other.rewrites)
        return self.race.leader if both in self._kinds else both

    def _shortening(self) -> Candidate:
        leader = self.race.leader
        fewer = draw(leader.shots, len(leader.shots) // 2, Random(0))
        shorter = (
            structs.replace(leader, contract="", contract_last=False),
            structs.replace(leader, rewrites=()),
            structs.replace(leader, shots=fewer, as_turns=leader.as_turns or not fewer),
        )
        return next((each for each in shorter if each not in self._kinds), leader)

    def _leaders_failures(self) -> list[Seen]:
        leader = self.race.leader
        if leader not in self._failures:
            shown = {shot.case for shot in leader.shots}
            others = [case for case in self._train if case.id not in shown]
            cases, seen = self._dice.sample(others, min(len(others), _FEWEST_CASES)), []
            with suppress(InputError):  # None of these cases has the text that the leader replaces.
                seen = self._trials.observe(self._trials.run(leader.variant(), cases), cases) if cases else []
            self._failures[leader] = [each for each in seen if each.result.outcome != "passed"]
        return self._failures[leader]

    def _rewrite(self) -> Candidate | None:
        assert self.proposer is not None
        leader, refusal = self.race.leader, None
        failures = self._leaders_failures() or self._failures[Candidate()]
        prompt = self._rewritable[list(self._kinds.values()).count("rewrite") % len(self._rewritable)]
        for _ in range(_ASKINGS if failures else 0):
            self._asked += 1
            shown = self._dice.sample(failures, min(len(failures), _FAILURES_SHOWN))
            question = rewrites.question(prompt, leader.text_of(prompt), shown, self._asked, refusal or "")
            reply = self._trials.ask(self.proposer, question)
            new = rewrites.proposal_in(reply.value, prompt)
            candidate = structs.replace(leader, rewrites=tuple((dict(leader.rewrites) | {prompt: new}).items()))
            refusal = reply.problem or rewrites.refusal_of(new, prompt, self._train, self._seen)
            if not (refusal := self._admit("rewrite", candidate, refusal)):
                self._refusals_in_a_row = 0
                return candidate
            self._refusals_in_a_row += 1
        return None


def _room_in_context(probe: Run, seen: Sequence[Seen]) -> int | None:
    """The tokens that the longest exchange left free, if the context's size is known."""
    sizes = [model.params.get("num_ctx") or model.context_tokens for model in probe.models]
    replies = [call.reply for each in seen for call in each.trace.app_calls]
    used = max(((reply.input_tokens or 0) + (reply.output_tokens or 0) for reply in replies), default=0)
    return min((size - used for size in sizes if isinstance(size, int)), default=None)
