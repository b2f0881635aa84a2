"""What an audit asks of a run, and what it found."""

from typing import Literal

from msgspec import Struct

Tier = Literal["core", "rag", "agentic"]
DamageKind = Literal["empty", "cut_short", "another_answer", "changed_number", "bare_marker"]

# `init` writes this where the user must write their own text. A case that still has it does not count.
PLACEHOLDER = "REPLACE with"

_CORE_MODES = ("format_drift", "wrong_answer", "safety_violation", "wrong_refusal", "missed_refusal")
_RAG_MODES = ("hallucination", "unsupported_claims", "bad_citation", "missed_retrieval", "missed_abstention")
MODES_BY_TIER: dict[Tier, tuple[str, ...]] = {
    "core": _CORE_MODES,
    "rag": (*_CORE_MODES, *_RAG_MODES),
    "agentic": (*_CORE_MODES, "hallucination", "tool_misuse", "wrong_trajectory"),
}
# Every requirement by its section, in the report's order.
SECTIONS: dict[str, tuple[str, ...]] = {
    "The run": ("complete", "current", "gate", "live", "prompts", "models"),
    "Cases": ("size", "strata", "edge_cases", "injection_cases", "duplicates", "held_out", "origin"),
    "Failure modes": tuple(dict.fromkeys(mode for modes in MODES_BY_TIER.values() for mode in modes)),
    "Retrieval": ("recall", "out_of_scope_cases"),
    "Tools": ("multi_step_cases", "tool_success", "sandbox", "high_stakes"),
    "Statistics": ("interval", "detectable_drop", "baseline"),
    "Trust in the checks": ("damage", "judge_calibration", "judge_family", "people"),
}


class Requirement(Struct, kw_only=True):
    name: str
    section: str
    status: Literal["met", "not met", "waived"]
    evidence: str
    # None if it is met.
    next_step: str | None = None
    # The user's reason, if it is waived.
    waiver: str | None = None


class DamagedOutput(Struct):
    case: str
    before: str
    after: str


class DamageCounts(Struct, kw_only=True):
    """`tried` is the sum of the next four."""

    tried: int = 0
    caught: int = 0
    # No check failed it, but one broke on it, which is no pass either.
    broke: int = 0
    let_through: int = 0
    # Only a judge could still catch it, and none gave a verdict.
    undecided: int = 0
    # Outputs that it does not apply to, or would have left the same or still right.
    skipped: int = 0
    # By the name of a score: how many it failed.
    caught_by: dict[str, int] = {}
    # Of those let through.
    examples: list[DamagedOutput] = []


class JudgeBill(Struct):
    """For the damaged outputs that passed every other check. An estimate, until the judges are asked."""

    asked: bool
    calls: int
    # US dollars. None if the price is unknown.
    cost: float | None


class DamageReport(Struct, kw_only=True):
    run: str
    # The passing outputs that were damaged.
    outputs: int
    # Cases that passed in the run, but do not when their stored output is scored again. They were left alone.
    unstable: list[str]
    # Cases whose passing answer is nothing but a citation marker as it stands.
    bare_answers: list[str]
    kinds: dict[DamageKind, DamageCounts]
    judges: JudgeBill | None


class Audit(Struct, kw_only=True):
    run: str
    suite: str
    verdict: Literal["passed", "failed"]
    tier: Tier
    tier_source: Literal["declared", "inferred"]
    # What the traces show of the kind of app.
    tier_evidence: str
    # One hash of the prompts, models, app, cases and checks.
    fingerprint: str
    requirements: list[Requirement]
    # Those that differ from their defaults.
    thresholds: dict[str, float]
    known_limits: list[str]
    notes: list[str]
    # None if the run's checks are not at hand.
    damage: DamageReport | None

    @property
    def exit_code(self) -> int:
        return int(self.verdict != "passed")

    def __getitem__(self, name: str) -> Requirement:
        return {each.name: each for each in self.requirements}[name]


class BundleWritten(Struct, kw_only=True):
    run: str
    file: str
    # The SHA-256 of the manifest, which holds that of every other member.
    digest: str
    members: list[str]
    audit: Literal["passed", "failed"]


class BundleVerification(Struct, kw_only=True):
    file: str
    run: str
    intact: bool
    digest: str
    # None if no digest was given to compare with.
    digest_matches: bool | None
    members: int
    changed: list[str]
    missing: list[str]
    added: list[str]
