"""What a run must reach."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

Rate = Annotated[float, Meta(ge=0, le=1)]
Positive = Annotated[float, Meta(gt=0)]


class Gate(Struct, frozen=True, omit_defaults=True):
    min_pass_rate: Annotated[Rate | None, Meta(description="The least share of executions that pass.")] = None
    checks: Annotated[dict[str, Rate], Meta(description="The least pass rate of each named score.")] = {}
    tags: Annotated[dict[str, Rate], Meta(description="The least pass rate of each named tag.")] = {}
    max_p95_seconds: Annotated[Positive | None, Meta(description="The 95th percentile of latency.")] = None
    max_cost: Annotated[Positive | None, Meta(description="The whole run's cost in US dollars.")] = None
    allow_broken: Annotated[int, Meta(ge=0, description="With --against, how many cases may break.")] = 0
    tolerance: Annotated[Rate, Meta(description="With --against, the change in pass rate that is `same`.")] = 0.05


class Decision(Struct, frozen=True):
    """The gate's verdict. `invalid` means that the run did not test what was asked."""

    verdict: Literal["passed", "failed", "invalid", "no verdict"]
    reasons: list[str] = []

    @property
    def exit_code(self) -> int:
        return {"passed": 0, "failed": 1, "invalid": 2, "no verdict": 3}[self.verdict]
