"""Rounds of candidates, each built on the best so far. It is never given a test case."""

from collections.abc import Sequence
from contextlib import suppress
from inspect import cleandoc
from random import Random
from statistics import fmean

from msgspec import structs

from evaltap.core.case import Case
from evaltap.core.errors import InputError
from evaltap.core.jsondata import content_hash
from evaltap.core.variant import Variant
from evaltap.models import ModelSpec
from evaltap.optimize import rewrites
from evaltap.optimize.candidates import Candidate, Shot
from evaltap.optimize.examples import draw
from evaltap.optimize.material import BYTES_A_TOKEN, Material
from evaltap.optimize.outcome import Tried
from evaltap.optimize.prompts import Editable
from evaltap.optimize.racing import Race
from evaltap.optimize.trials import OutOfBudget, Seen, Trials

# In the order in which a small budget takes them. Small models gain most from examples as turns.
_OPENING = ("turns", "many examples", "contract", "rewrite", "text")
_LATER = ("more examples", "combination", "turns", "rewrite", "contract", "text", "shortening")
_LATER_ENTRANTS = 3
_MOST_ROUNDS, _MOST_IDLE_ROUNDS = 8, 3
# A race on fewer cases than this for each candidate is a lottery.
_FEWEST_CASES = 8
_CASES_AN_ENTRANT = 40
_FEWEST_SHOTS = 4
# About 3,000 tokens. Small models gain nothing from more, and every call pays for them.
_MOST_EXAMPLE_BYTES = 10_000
_FAILURES_SHOWN, _ASKINGS, _MOST_REFUSALS_IN_A_ROW = 4, 2, 4


class Search:
    def __init__(
        self, trials: Trials, material: Material, validation: Sequence[Case], proposer: ModelSpec | None, seed: int
    ) -> None:
        self._trials, self._material, self._dice = trials, material, Random(seed)
        self.race = Race(validation, self._measure)
        model = trials.suite.target and trials.suite.target.model
        self._proposer = proposer or rewrites.own_model(material.seen, material.prompts, model.price if model else None)
        self._rewritable = material.prompts
        self._failures = {Candidate(): [each for each in material.seen if each.result.outcome != "passed"]}
        self._kinds = {Candidate(): "start"}
        self._sent = {content_hash(Variant())}
        # By candidate: how far it was ahead of the leader that it was built on.
        self._gains: dict[Candidate, float] = {}
        self._rejected: list[Tried] = []
        self._most_example_bytes = self._affordable_bytes()
        self._asked = self._refusals_in_a_row = 0

    def rewrite_only(self, names: Sequence[str]) -> None:
        def is_named(prompt: Editable, name: str) -> bool:
            return name in prompt.text or (prompt.role, prompt.owner) == ("tool", name)

        for name in names:
            if not any(is_named(prompt, name) for prompt in self._rewritable):
                fix = "Give a tool's name, or a few words of a prompt as `evaltap prompts` shows it."
                raise InputError(f"The app sent no prompt with `{name}`.", fix)
        self._rewritable = [prompt for prompt in self._rewritable if any(is_named(prompt, name) for name in names)]

    def run(self) -> None:
        idle = 0
        try:
            for number in range(_MOST_ROUNDS):
                leader = self.race.leader
                kinds = self._paying_kinds() if number else self._opening_kinds()
                if idle >= _MOST_IDLE_ROUNDS or not kinds or self._is_perfect(leader):
                    return
                if challengers := [made for kind in kinds if (made := self._enter(kind))]:
                    left = self._executions_left()
                    self.race.run(
                        challengers, left if left < 12 * _FEWEST_CASES else max(left * 3 // 5, self.race.proven_on)
                    )
                    self._gains |= {each: self.race.gain(each, leader) for each in challengers}
                idle = idle + 1 if self.race.leader == leader else 0
        except OutOfBudget:
            self.race.settle()

    def tried(self) -> list[Tried]:
        raced = [
            Tried(self._kinds[each], each.describe(), len(met), fmean(met.values()), is_winner=each == self.race.leader)
            for each, met in self.race.shares.items()
            if met
        ]
        return raced + self._rejected

    def notes(self) -> list[str]:
        if self._proposer is None:
            return ["No rewrite was tried, since the app's model cannot be asked directly. Name one with --proposer."]
        if self._asked and "rewrite" not in self._kinds.values():
            return ["The proposer gave nothing usable, so no valid rewrite was tried."]
        return []

    def _measure(self, candidate: Candidate, cases: Sequence[Case]) -> list[float]:
        return self._trials.shares(self._material.variant(candidate), cases)

    def _executions_left(self) -> int:
        return self._trials.executions_left(self._material.variant(self.race.leader))

    def _is_perfect(self, leader: Candidate) -> bool:
        shares = self.race.shares[leader]
        return len(shares) == len(self.race.cases) and min(shares.values()) == 1

    def _can_make(self, kind: str) -> bool:
        leader, material = self.race.leader, self._material
        possible = {
            "many examples": material.shots,
            "turns": material.shots,
            "text": material.shots and not material.program,
            "contract": material.contract and self._made("contract") < (1 if material.program else 3),
            "rewrite": self._proposer and self._refusals_in_a_row < _MOST_REFUSALS_IN_A_ROW,
            "more examples": 0 < len(leader.shots) < 0.8 * len(self._draw(len(material.shots), Random(0))),
            "combination": self._combination() != leader,
            "shortening": self._shortening() != leader,
        }
        return bool(possible[kind])

    def _made(self, kind: str) -> int:
        return list(self._kinds.values()).count(kind)

    def _opening_kinds(self) -> list[str]:
        places = self._executions_left() // min(_CASES_AN_ENTRANT, len(self.race.cases))
        return list(filter(self._can_make, _OPENING))[: max(2, places)]

    def _paying_kinds(self) -> list[str]:
        """By mean gain so far, with a bonus for those that have had few chances. None if nothing could win."""

        def promise(kind: str) -> float:
            alike = {kind, "many examples"} if kind == "turns" else {kind}
            gains = [gain for each, gain in self._gains.items() if self._kinds[each] in alike]
            return sum(gains) / (len(gains) + 1) + 0.15 / (len(gains) + 1)

        places = (self._executions_left() - self.race.proven_on) // (2 * _FEWEST_CASES) + 1
        return sorted(filter(self._can_make, _LATER), key=lambda kind: -promise(kind))[
            : max(0, min(places, _LATER_ENTRANTS))
        ]

    def _enter(self, kind: str) -> Candidate | None:
        if kind == "rewrite":
            return self._rewrite()
        candidate = self._make(kind)
        return None if self._admit(kind, candidate) else candidate

    def _admit(self, kind: str, candidate: Candidate, refusal: str | None = None) -> str | None:
        """Returns why not, if it may not race."""
        sent, room = "" if refusal else content_hash(self._material.variant(candidate)), self._material.room
        if not refusal and sent in self._sent:
            refusal = "it repeats an earlier prompt"
        if not refusal and room is not None and candidate.growth() > room:
            refusal = "it would overflow the model's context"
        if refusal:
            self._rejected.append(Tried(kind, candidate.describe(), rejected=refusal))
        else:
            self._sent.add(sent)
            self._kinds[candidate] = kind
        return refusal

    def _make(self, kind: str) -> Candidate:
        leader, pool = self.race.leader, self._material.shots
        if kind == "contract":
            return self._with_contract()
        if kind in ("combination", "shortening"):
            return self._combination() if kind == "combination" else self._shortening()
        if kind == "more examples":
            # What the leader still gets wrong teaches more than another random draw.
            missed = {each.case.id for each in self._leaders_failures()}
            first = [*leader.shots, *(shot for shot in pool if shot.case in missed)]
            return structs.replace(leader, shots=self._draw(2 * len(leader.shots), self._dice, first))
        most = len(self._draw(len(pool), Random(0)))
        few = max(len({shot.label for shot in pool}), min(_FEWEST_SHOTS, most // 2), most // 3)
        size = most if kind == "many examples" else len(leader.shots) or few
        return structs.replace(leader, shots=self._draw(size, self._dice), as_turns=kind != "text")

    def _draw(self, size: int, dice: Random, first: Sequence[Shot] = ()) -> tuple[Shot, ...]:
        room, most = self._material.room, self._most_example_bytes
        free = most if room is None else room - structs.replace(self.race.leader, shots=()).growth()
        return draw(self._material.shots, size, min(free, most), dice, first)

    def _affordable_bytes(self) -> int:
        """Examples multiply the price of a call. Under a limit in money, enough executions must be left to race on."""
        cost, left = self._trials.cost_of(Variant()), self._trials.budget.limit - self._trials.spent
        if not cost.dollars:
            return _MOST_EXAMPLE_BYTES
        tokens = fmean(each.trace.tokens or 0 for each in self._material.seen)
        growth = max(1, left.dollars / cost.dollars / (2 * _CASES_AN_ENTRANT) - 1)
        return int(min(_MOST_EXAMPLE_BYTES, growth * max(tokens, 1) * BYTES_A_TOKEN))

    def _with_contract(self) -> Candidate:
        leader, contract = self.race.leader, self._material.contract
        assert contract is not None
        if self._material.program:
            prompt = self._material.prompts[-1]
            return leader.rewritten(prompt, f"{leader.text_of(prompt)}\n\n{contract.text}")
        is_last = not leader.contract.is_last if leader.contract else self._made("contract") % 2 == 1
        # An app would add it to each of a conversation's messages, and the tap adds it only to the last.
        is_last = is_last and not self._trials.suite.conversation
        return structs.replace(leader, contract=structs.replace(contract, is_last=is_last))

    def _combination(self) -> Candidate:
        """The leader, with what it lacks from the other candidates that gained."""
        both = self.race.leader
        for other in sorted((each for each, gain in self._gains.items() if gain > 0), key=lambda c: -self._gains[c]):
            if other.shots and not both.shots:
                both = structs.replace(both, shots=other.shots, as_turns=other.as_turns)
            both = structs.replace(both, contract=both.contract or other.contract)
            both = structs.replace(both, rewrites=both.rewrites or other.rewrites)
        return self.race.leader if both in self._kinds else both

    def _shortening(self) -> Candidate:
        leader = self.race.leader
        fewer = draw(leader.shots, len(leader.shots) // 2, _MOST_EXAMPLE_BYTES, Random(0))
        shorter = (
            structs.replace(leader, contract=None),
            structs.replace(leader, rewrites=()),
            structs.replace(leader, shots=fewer, as_turns=leader.as_turns or not fewer),
        )
        return next((each for each in shorter if each not in self._kinds), leader)

    def _leaders_failures(self) -> list[Seen]:
        leader = self.race.leader
        if leader not in self._failures:
            shown = {shot.case for shot in leader.shots}
            others = [case for case in self._material.train if case.id not in shown]
            cases, seen = self._dice.sample(others, min(len(others), _FEWEST_CASES)), []
            variant = self._material.variant(leader)
            with suppress(InputError):  # None of these cases has the text that the leader changes.
                seen = self._trials.observe(self._trials.run(variant, cases), cases) if cases else []
            self._failures[leader] = [each for each in seen if each.result.outcome != "passed"]
        return self._failures[leader]

    def _rewrite(self) -> Candidate | None:
        assert self._proposer is not None
        leader, material, refusal = self.race.leader, self._material, None
        failures = self._leaders_failures() or self._failures[Candidate()]
        prompt = self._rewritable[self._made("rewrite") % len(self._rewritable)]
        for _ in range(_ASKINGS if failures else 0):
            self._asked += 1
            shown = self._dice.sample(failures, min(len(failures), _FAILURES_SHOWN))
            question = rewrites.question(prompt, leader.text_of(prompt), shown, self._asked, refusal or "")
            reply = self._trials.ask(self._proposer, question)
            new = rewrites.proposal_in(reply.value, prompt)
            new = cleandoc(new) if material.program else new  # As DSPy keeps instructions.
            candidate = leader.rewritten(prompt, new)
            refusal = reply.problem or rewrites.refusal_of(new, prompt, material.train, material.seen)
            refusal = refusal or rewrites.spills(new, prompt, material.prompts)
            if not (refusal := self._admit("rewrite", candidate, refusal)):
                self._refusals_in_a_row = 0
                return candidate
            self._refusals_in_a_row += 1
        return None
