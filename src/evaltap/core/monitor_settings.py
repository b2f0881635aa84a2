"""A suite's `monitor` section."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from evaltap.core.gate import Positive, Rate

Share = Annotated[float, Meta(gt=0, le=1)]


class Probes(Struct, frozen=True):
    model: Annotated[str | dict[str, Any], Meta(description="Written like a judge's model.")]
    prompts: Annotated[list[str], Meta(min_length=1, description="Each should have one short answer.")]
    every: Annotated[Positive, Meta(description="Seconds between rounds.")] = 3600


class MonitorSettings(Struct, frozen=True):
    sample: Annotated[Share | None, Meta(description="The share to score. By default all, or 0.1 with a judge.")] = None
    warm_up: Annotated[int, Meta(ge=20, description="Scored traces to learn the usual pass rate from.")] = 2000
    min_pass_rate: Annotated[Rate | None, Meta(description="Alert below this. By default the gate's.")] = None
    drift: Annotated[bool, Meta(description="Alert when inputs are unlike the suite's cases.")] = True
    probes: Probes | None = None
    user_message: Annotated[str | None, Meta(description="How the app makes its user message of the inputs.")] = None
    answer_tool: Annotated[str | None, Meta(description="A tool whose arguments are the app's answer.")] = None
    trace_gap: Annotated[Positive, Meta(description="Quiet seconds after which a trace is taken as whole.")] = 10
    personal_data: Annotated[Literal["remove", "keep"], Meta(description="Before storing or judging.")] = "remove"
    also_remove: Annotated[list[str], Meta(description="Patterns of other text to remove.")] = []
    keep_days: Annotated[Positive, Meta(description="How long a trace is stored.")] = 14
