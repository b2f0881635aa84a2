"""Drawing a sample to label, and working out later which labels can stand for the whole run."""

from collections import Counter
from collections.abc import Collection, Sequence
from random import Random

from msgspec import Struct

from evaltap.calibrate.outputs import Outputs
from evaltap.core.calibration import LabelSample, Selection
from evaltap.stats.correction import labelling_order

# Labels that were chosen some other way can fall on a sample's first few rows by chance.
_FEWEST_ROWS = 10


class Basis(Struct):
    """The executions that the figures rest on."""

    selection: Selection
    # By index in `Outputs.judged`: how many executions each stands for. Some may have no label.
    weights: dict[int, float]
    # Executions in strata that the labeller has not reached.
    unreached: int = 0


def draw_sample(outputs: Outputs, size: int, seed: int) -> LabelSample:
    """`size` different outputs. With the same seed, a larger sample holds a smaller one."""
    judged, random = outputs.judged, Random(seed)
    drawn: dict[str, list[int]] = {}
    for index in labelling_order([each.verdict for each in judged], [each.tags for each in judged], random):
        if len(drawn) == size and judged[index].output_id not in drawn:
            break
        drawn.setdefault(judged[index].output_id, []).append(index)
    # In the order of drawing, verdicts take turns, which would give them away.
    rows = random.sample(list(drawn.values()), len(drawn))
    return LabelSample(
        check=outputs.check,
        seed=seed,
        population=outputs.population(),
        strata=dict(Counter(each.verdict for each in judged)),
        drawn=[(index, judged[index].verdict) for row in rows for index in row],
    )


def basis_of(outputs: Outputs, labelled: Collection[str], samples: Sequence[LabelSample], at_random: bool) -> Basis:
    """`labelled` holds output ids. `at_random` is the user's word on how they were chosen."""
    done = {index for index, each in enumerate(outputs.judged) if each.output_id in labelled}
    evenly = dict.fromkeys(sorted(done), 1.0)
    if len(done) == len(outputs.judged):
        return Basis("all", evenly)

    def lead(basis: Basis) -> int:
        """Rows labelled, less rows passed over."""
        return 2 * len(done & basis.weights.keys()) - len(basis.weights)

    usable = [basis for sample in samples if (basis := _as_far_as_labelled(sample, done)) and lead(basis) > 0]
    best = max(usable, key=lead, default=None)
    if best and not (at_random and 2 * lead(best) < len(done)):
        return best
    return Basis("random" if at_random else "unknown", evenly)


def _as_far_as_labelled(sample: LabelSample, done: set[int]) -> Basis | None:
    """The rows are shuffled, so stopping early leaves a smaller sample that is just as random."""
    end = max((row for row, (index, _) in enumerate(sample.drawn, 1) if index in done), default=0)
    if end < min(_FEWEST_ROWS, len(sample.drawn)):
        return None
    counts = Counter(stratum for _, stratum in sample.drawn[:end])
    weights = {index: sample.strata[stratum] / counts[stratum] for index, stratum in sample.drawn[:end]}
    return Basis("sample", weights, sum(size for stratum, size in sample.strata.items() if not counts[stratum]))
