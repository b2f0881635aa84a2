"""A suite's `audit` section."""

from typing import Annotated

from msgspec import Meta, Struct

from evaltap.core.audit import SECTIONS, Tier
from evaltap.core.errors import did_you_mean
from evaltap.core.gate import Rate
from evaltap.core.options import Problems

Count = Annotated[int, Meta(ge=1)]


class AuditSettings(Struct, frozen=True):
    tier: Annotated[Tier | None, Meta(description="The kind of app. By default, inferred from the traces.")] = None
    waive: Annotated[dict[str, str], Meta(description="Your reason, by the name of a requirement.")] = {}
    origin: Annotated[str, Meta(description="Where the cases came from, unless each has `metadata.origin`.")] = ""
    known_limits: Annotated[list[str], Meta(description="What the suite does not test. The report repeats it.")] = []
    reviewed: Annotated[dict[str, str], Meta(description="Who read each stopped high-stakes call, by its key.")] = {}
    edge_tags: tuple[str, ...] = ("edge",)
    injection_tags: tuple[str, ...] = ("injection",)
    out_of_scope_tags: tuple[str, ...] = ("out_of_scope", "unanswerable")

    min_cases: Count = 100
    min_stratum: Annotated[Count, Meta(description="Cases for each tag, and for each failure mode.")] = 5
    min_edge_share: Rate = 0.2
    min_injection_cases: Count = 10
    min_held_out_share: Rate = 0.2
    max_margin: Annotated[Rate, Meta(description="Half the width of the pass rate's 95% interval.")] = 0.1
    max_drop: Annotated[Rate, Meta(description="A drop in pass rate of this size must not go unseen.")] = 0.1
    min_labels: Annotated[Count, Meta(description="Outputs labelled by people, for the run and each judge.")] = 50
    min_agreement: Annotated[Rate, Meta(description="Between people and a check that they labelled for.")] = 0.8
    min_correlation: Annotated[Rate, Meta(description="Between a judge and people.")] = 0.7
    min_kappa: Annotated[Rate, Meta(description="Between a judge and people, and between two people.")] = 0.6
    min_recall: Rate = 0.8
    min_multi_step_cases: Count = 50
    min_tool_success: Rate = 0.9
    max_let_through: Annotated[Rate, Meta(description="The share of each kind of damage that may pass.")] = 0.05
    damage_sample: Annotated[Count, Meta(description="How many passing outputs are damaged.")] = 100

    def __post_init__(self) -> None:
        problems = Problems()
        known = {name for names in SECTIONS.values() for name in names} - {"complete"}
        for name, reason in self.waive.items():
            if name == "complete":
                problems.add("A run that is not whole proves nothing.", "Remove this waiver.", "waive", name)
            elif name not in known:
                problems.add(f"There is no requirement `{name}`.", did_you_mean(name, known), "waive", name)
            elif not any(map(str.isalpha, reason)):
                problems.add("A waiver needs a reason.", "Say in a sentence why it does not apply.", "waive", name)
        problems.raise_any()
