"""Labels, and how well a check agrees with them. Rates are fractions and intervals are 95%."""

from typing import Literal

from msgspec import Struct

from evaltap.core.summary import Interval

# Only "person" counts as a person's label.
LabellerKind = Literal["person", "model", "unknown"]
# How the labelled outputs were chosen: every one, by our sample, at random on the user's word, or in an unknown way.
Selection = Literal["all", "sample", "random", "unknown"]


class Label(Struct, frozen=True, kw_only=True):
    """One labeller's answer to the question that a check asks of one output."""

    # The score's name, without a version: labels outlive a reworded rubric.
    check: str
    # A hash of the case's content and of what the app did.
    output_id: str
    by: str
    kind: LabellerKind
    passed: bool
    # The number, for a label on a scale.
    value: float | None = None
    note: str = ""


class LabelSample(Struct, kw_only=True):
    check: str
    seed: int
    # A hash of the outputs that it was drawn from. It serves every run that has just those.
    population: str
    # How many executions had each verdict then.
    strata: dict[str, int]
    # Each drawn execution's index in the population and its stratum, in the file's order.
    drawn: list[tuple[int, str]]


class SampleWritten(Struct, kw_only=True):
    run: str
    check: str
    file: str
    seed: int
    rows: int
    # In the sample, but left out of the file.
    already_labelled: int
    # The different outputs that it was drawn from.
    outputs: int


class LabelsImported(Struct, kw_only=True):
    run: str
    check: str
    added: int
    changed: int
    unchanged: int
    blank: int
    labellers: dict[str, LabellerKind]


class Estimate(Struct):
    value: float
    interval: Interval


class Share(Estimate):
    """Under a stratified sample `value` is weighted, and so differs from `count / total`."""

    count: int
    total: int


class LabellerPair(Struct):
    first: str
    second: str
    agreement: Share
    kappa: Estimate | None


class Threshold(Struct, kw_only=True):
    value: float
    interval: Interval
    passes: Literal["at least", "at most"]
    # Cross-validated: each output is judged by a threshold that was chosen without it or its group.
    agreement: Share
    kappa: Estimate | None


class LabelCounts(Struct, kw_only=True):
    """Labelled outputs, by who decided their label."""

    total: int
    people: int
    models: int
    unknown: int


class Calibration(Struct, kw_only=True):
    run: str
    suite: str
    check: str
    # None if cases have different versions of the check. Nothing is stored then.
    identity: str | None
    selection: Selection
    # Those that the figures rest on.
    labels: LabelCounts
    # Labelled, but no part of the sample.
    outside_sample: int
    # Outputs of the sample that were passed over, or on which the labellers are evenly split.
    undecided: int
    # Labelled executions for which the check gave no verdict. They never agree, and are a class of their own in kappa.
    errors: int
    agreement: Share | None
    kappa: Estimate | None
    # Secondary, and only if there are errors.
    agreement_without_errors: Share | None
    # Of what the labels fail, the share that the check passes, and the reverse.
    wrong_passes: Share | None
    wrong_fails: Share | None
    # Executions by the check's verdict, then by label. Not weighted.
    confusion: dict[str, dict[str, int]]
    pearson: Estimate | None
    spearman: Estimate | None
    # The correlation of passing with length, among outputs that have the same label.
    length_bias: Estimate | None
    labellers: list[LabellerPair]
    threshold: Threshold | None
    pass_rate: Estimate | None
    # None if `selection` is unknown.
    corrected_pass_rate: Estimate | None
    # The ids of the cases where the verdict and any labelled output's label differ.
    disagreements: list[str]


class JudgeStanding(Struct, kw_only=True):
    check: str
    identity: str
    state: Literal["calibrated", "lapsed", "never"]
    # These describe the present version only, so a lapsed judge has none.
    run: str | None = None
    kappa: Estimate | None = None
    labels: LabelCounts | None = None
    selection: Selection | None = None


class Accuracy(Struct):
    accuracy: Share
    kappa: Estimate | None


class PairwiseCalibration(Struct, kw_only=True):
    pairs: int
    # Verdicts with no label, labels with no verdict, and pairs on which the labellers are evenly split.
    unlabelled: int
    unjudged: int
    undecided: int
    # Verdicts, of two for each pair. They are never right, and are a class of their own in kappa.
    unreadable: int
    # With the base shown first, and with the new one shown first.
    first: Accuracy
    swapped: Accuracy
    # Over the verdicts of both orders.
    overall: Accuracy
    # One verdict for each pair, where a flip is a tie.
    combined: Accuracy
    right_in_both: Share
    order_agreement: Share
    # Two unreadable verdicts count as the same here, as in some published figures.
    order_agreement_with_unreadable: Share
    # The share of choices that went to the output shown first. No bias is 0.5.
    position_bias: Share | None
    # Accuracy where the longer output is the better one, minus that where the shorter is. No bias is 0.
    length_bias: Estimate | None
    # Pairs by combined verdict, then by label.
    confusion: dict[str, dict[str, int]]
    labellers: list[LabellerPair]
