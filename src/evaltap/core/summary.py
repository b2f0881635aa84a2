"""A run in numbers. Rates are fractions and intervals are 95%."""

from msgspec import Struct, field

Interval = tuple[float, float]


class Counts(Struct, kw_only=True):
    passed: int = 0
    failed: int = 0
    errors: int = 0
    # None if nothing was there to pass or fail.
    pass_rate: float | None = None
    interval: Interval | None = None


class CheckCounts(Counts):
    skipped: int = 0
    measured: int = 0
    # The app or the evidence function failed first. These stay in the pass rate's denominator.
    not_run: int = 0
    # Of the numeric values that there are.
    mean: float | None = None
    labels: dict[str, int] = {}


class Calls(Struct):
    live: int = 0
    replayed: int = 0


class Latency(Struct):
    mean: float
    p50: float
    p95: float
    max: float


class Failure(Struct):
    """Failures that differ only in their numbers and quotations, with one example."""

    check: str
    count: int
    reason: str
    case: str


class Summary(Struct, kw_only=True):
    cases: int
    repeats: int
    # These three add up to cases x repeats.
    passed: int
    failed: int
    errors: int
    # The parts of `errors`.
    app_errors: int
    check_errors: int
    unfinished: int
    # The part of `failed` that no check passed or failed.
    unscored: int
    pass_rate: float
    interval: Interval
    # The share of single checks that passed.
    check_pass_rate: float | None
    check_interval: Interval | None
    pass_hat_k: dict[int, float]
    pass_at_k: dict[int, float]
    pass_hat_k_intervals: dict[int, Interval]
    pass_at_k_intervals: dict[int, Interval]
    flaky: list[str]
    checks: dict[str, CheckCounts]
    tags: dict[str, Counts]
    tools: dict[str, Counts]
    calls: Calls
    judge_calls: Calls = field(default_factory=Calls)
    # Of the live ones.
    judge_cost: float | None = None
    tokens: int | None
    cost: float | None
    latency: Latency | None
    failures: list[Failure]
    flags: dict[str, int]
