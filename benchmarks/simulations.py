"""Seeded simulations of evaltap's statistics, run through the real functions.

python benchmarks/simulations.py [coverage] [gate] [stopping] [speed] [calibration]
"""

import sys
import time
from collections import Counter
from random import Random
from typing import NamedTuple

import numpy as np
from scipy import stats

from evaltap.stats.agreement import Unit, agreement, kappa
from evaltap.stats.confirmation import Confirmation
from evaltap.stats.correction import corrected_rate, labelling_order
from evaltap.stats.holm import SLICE_ALPHA, holm
from evaltap.stats.numeric import compare_means
from evaltap.stats.paired import compare_rates
from evaltap.stats.rates import rate_interval
from evaltap.stats.stopping import EarlyStop

SIZES = (30, 200, 1000)
CHANGES = (0.10, 0.0, -0.03, -0.10, -0.57)


class Design(NamedTuple):
    """The trials in each cluster, and the correlation between two trials of one cluster."""

    sizes: list[int]
    correlation: float


DESIGNS = {
    "30 cases": Design([1] * 30, 0.5),
    "200 cases": Design([1] * 200, 0.5),
    "30 cases × 5, nearly independent": Design([5] * 30, 0.02),
    "30 cases × 5": Design([5] * 30, 0.5),
    "30 cases × 5, nearly identical": Design([5] * 30, 0.9),
    "200 cases × 3": Design([3] * 200, 0.5),
    "8 groups of 10": Design([10] * 8, 0.3),
    "12 groups of 1 to 30": Design([1, 1, 2, 2, 3, 4, 5, 6, 8, 12, 20, 30], 0.3),
    "40 groups of 1 to 20": Design([*range(1, 21)] * 2, 0.3),
}


def cluster_rates(random, design, rate, runs):
    strength = 1 / design.correlation - 1
    return random.beta(rate * strength, (1 - rate) * strength, (runs, len(design.sizes)))


def robust_interval(totals, sizes):
    """The textbook interval for clusters: the cluster-robust t interval for sum(totals) / sum(sizes)."""
    clusters = len(sizes)
    means = totals.sum(1) / sizes.sum()
    errors = np.sqrt(((totals - np.outer(means, sizes)) ** 2).sum(1) * clusters / (clusters - 1)) / sizes.sum()
    half = stats.t.ppf(0.975, clusters - 1) * errors
    return np.c_[means - half, means + half]


class Coverage(NamedTuple):
    ours: float
    textbook: float
    # Our mean width as a multiple of the textbook interval's.
    width: float


def summarise(intervals, truth, textbook):
    both = np.array([intervals, textbook])
    low, high = both[..., 0], both[..., 1]
    widths = (high - low).mean(1)
    return Coverage(*((low <= truth) & (truth <= high)).mean(1), widths[0] / widths[1])


def rate_coverage(design, rate, runs, seed=1):
    random = np.random.default_rng(seed)
    sizes = np.array(design.sizes)
    passed = random.binomial(sizes, cluster_rates(random, design, rate, runs))
    intervals = [rate_interval(Counter(zip(row, design.sizes, strict=True))) for row in passed.tolist()]
    return summarise(intervals, rate, robust_interval(passed, sizes))


def difference_coverage(design, rate, broken_share, runs, seed=2):
    """In the new run, each cluster has this chance of failing outright."""
    random = np.random.default_rng(seed)
    sizes = np.array(design.sizes)
    rates = cluster_rates(random, design, rate, runs)
    base = random.binomial(sizes, rates)
    new = random.binomial(sizes, rates * (random.random(rates.shape) >= broken_share))
    intervals = [
        compare_rates(Counter(zip(before, design.sizes, after, design.sizes, strict=True))).interval
        for before, after in zip(base.tolist(), new.tolist(), strict=True)
    ]
    return summarise(intervals, -rate * broken_share, robust_interval(new - base, sizes))


def latency_coverage(design, runs, seed=3):
    """Log-normal latencies with an effect of the cluster in each run. The new run is a fifth slower."""
    random = np.random.default_rng(seed)
    sizes = np.array(design.sizes)
    shape = (2, runs, len(sizes))
    variances = 0.25 * (design.correlation + (1 - design.correlation) / sizes)
    base, new = random.lognormal(-variances / 2, np.sqrt(variances), shape) * random.lognormal(-0.125, 0.5, shape[1:])
    new *= 1.2
    intervals = [compare_means(b, n, design.sizes).interval for b, n in zip(base.tolist(), new.tolist(), strict=True)]
    return summarise(intervals, 0.2, robust_interval((new - base) * sizes, sizes))


def app(cases):
    """Pass probabilities: a fifth flaky, spread evenly from 0 to 1; 65% that always pass; the rest always fail."""
    flaky, passing = cases // 5, round(cases * 0.65)
    return np.r_[(np.arange(flaky) + 0.5) / flaky, np.ones(passing), np.zeros(cases - flaky - passing)]


def changed(random, chances, broken, fixed):
    """The app with some steady cases broken and others fixed. A fractional count is rounded at random."""
    result = chances.copy()
    for steady, count in (1, broken), (0, fixed):
        result[random.permutation(np.flatnonzero(chances == steady))[: int(count + random.random())]] = 1 - steady
    return result


def pairs_of(base, new, repeats):
    return [(before, repeats[0], after, repeats[1]) for before, after in zip(base.tolist(), new.tolist(), strict=True)]


def gate(random, before, after, repeats):
    """Why the gate failed, if it did, and its extra calls. The suite has two checks and five tags."""
    pairs = pairs_of(random.binomial(repeats[0], before), random.binomial(repeats[1], after), repeats)
    if compare_rates(Counter(pairs)).verdict == "worse":
        return "overall", 0
    tags = [pairs[tag::5] for tag in range(5)]
    # Each case can fail only one of the checks, so a check's changes are those of half the cases.
    checks = [pairs[check::2] for check in range(2)]
    if min(holm([compare_rates(Counter(part)).p_worse for part in tags + checks])) <= SLICE_ALPHA:
        return "slice", 0
    confirmation = Confirmation({str(index): pair for index, pair in enumerate(pairs)})
    calls = 0
    while batch := confirmation.pending():
        calls += len(batch)
        for case in batch:
            confirmation.record(case, passed=random.random() < after[int(case)])
    return "confirmed" if confirmation.failed else None, calls


def gate_rates(cases, broken, runs, repeats=(1, 1), seed=4):
    """The share of runs failed for each reason, and extra calls as a share of the plain run's."""
    random = np.random.default_rng(seed)
    before = app(cases)
    results = [gate(random, before, changed(random, before, broken, 0), repeats) for _ in range(runs)]
    reasons = Counter(reason for reason, _ in results)
    shares = {reason: reasons[reason] / runs for reason in ("overall", "slice", "confirmed")}
    return shares, sum(calls for _, calls in results) / (runs * cases * repeats[1])


def stopping(cases, change, runs, churn=0.02, repeats=(1, 1), group=1, seed=5):
    """The share of calls used, and of answers equal to the full run's.

    Beyond the net `change`, a share `churn` of the cases breaks and as many are fixed.
    """
    random = np.random.default_rng(seed)
    used = agreed = 0
    trials = repeats[0] * group, repeats[1] * group
    for run in range(runs):
        before = random.permutation(app(cases))
        after = changed(random, before, cases * (churn + max(0, -change)), cases * (churn + max(0, change)))
        base = random.binomial(repeats[0], before).reshape(-1, group).sum(1)
        pairs = pairs_of(base, random.binomial(repeats[1], after).reshape(-1, group).sum(1), trials)
        stop = EarlyStop([pair[:2] for pair in pairs], seed=run)
        for index in stop.order:
            used += group
            stop.record(index, *pairs[index][2:])
            if stop.worse is not None:
                break
        agreed += stop.worse == (compare_rates(Counter(pairs)).verdict == "worse")
    return used / (runs * cases), agreed / runs


class Corrected(NamedTuple):
    """How often each interval holds the truth."""

    corrected: float
    judge_alone: float
    agreement: float
    kappa: float
    # The corrected interval's mean width, as a multiple of that from as many random labels and no judge.
    width: float


def correction(rate, runs, *, stratified=True, wrong=(0.2, 0.2), cases=2000, group=1, rejudged=False, seed=7):
    """100 labels of a judge that is wrong on these shares of the true passes and of the true failures.

    A group's cases have related truths and related mistakes. If `rejudged`, another judge's verdicts drew the sample.
    """
    random, dice = np.random.default_rng(seed), Random(seed)
    clusters = (np.arange(cases) // group).tolist()
    judged_rate = rate * (1 - wrong[0]) + (1 - rate) * wrong[1]
    agreeing = 1 - rate * wrong[0] - (1 - rate) * wrong[1]
    chance = rate * judged_rate + (1 - rate) * (1 - judged_rate)
    truths = rate, rate, agreeing, (agreeing - chance) / (1 - chance)

    def draws():
        return np.where(random.random(cases) < 0.8, random.random(cases)[clusters], random.random(cases))

    def judge(truth):
        return np.where(truth ^ (draws() < np.where(truth, *wrong)), "passed", "failed").tolist()

    def plain_interval(passed, indices):
        passes, sizes = (np.bincount(indices // group, weights) for weights in (passed[indices], None))
        return rate_interval(Counter(zip(passes[sizes > 0].tolist(), sizes[sizes > 0].tolist(), strict=True)))

    covered, widths = np.zeros(4), np.zeros(2)
    for _ in range(runs):
        truth = draws() < rate
        verdicts, at_random = judge(truth), random.choice(cases, 100, replace=False)
        weights = dict.fromkeys(at_random.tolist(), 1.0)
        if stratified:
            strata = judge(truth) if rejudged else verdicts
            drawn = labelling_order(strata, [index % 5 for index in range(cases)], dice)[:100]
            sizes, counts = Counter(strata), Counter(strata[index] for index in drawn)
            weights = {index: sizes[strata[index]] / counts[strata[index]] for index in drawn}
        labels = {index: (weight, bool(truth[index])) for index, weight in weights.items()}
        units = [Unit(clusters[index], weight) for index, weight in weights.items()]
        raters = [verdicts[index] == "passed" for index in labels], [label for _, label in labels.values()]
        intervals = [
            corrected_rate(verdicts, clusters, labels).interval,
            plain_interval(np.array(verdicts) == "passed", np.arange(cases)),
            agreement(units, *raters).interval,
            kappa(units, *raters).interval,
        ]
        covered += [low <= value <= high for (low, high), value in zip(intervals, truths, strict=True)]
        widths += np.ptp(intervals[0]), np.ptp(plain_interval(truth, at_random))
    return Corrected(*covered / runs, widths[0] / widths[1])


def print_table(title, header, rows):
    print(f"\n{title}\n\n| {' | '.join(header)} |\n|{'---|' * len(header)}")
    for row in rows:
        print(f"| {' | '.join(row)} |", flush=True)


def print_coverage(runs=2000):
    def cell(results):
        ours, textbook, widths = zip(*results, strict=True)
        return f"{min(ours):.1%} ({min(textbook):.0%}), {max(widths):.2f}×"

    def one_run(design):
        columns = (0.2, 0.5, 0.8), (0.03, 0.97)
        return [cell(rate_coverage(design, rate, 2 * runs) for rate in rates) for rates in columns]

    def two_runs(design):
        columns = [(0.5, 0), (0.8, 0)], [(0.5, 0.2), (0.8, 0.1), (0.8, 0.2)], [(0.97, 0), (0.97, 0.05)]
        rates = [cell(difference_coverage(design, *setting, runs) for setting in column) for column in columns]
        return [*rates, cell([latency_coverage(design, runs)])]

    for title, header, cells in (
        ("One run", ["Rate 20 to 80%", "Rate 3 or 97%"], one_run),
        ("Two runs", ["No change", "10 to 20% break", "Rate 97%", "Latency"], two_runs),
    ):
        rows = ([name, *cells(design)] for name, design in DESIGNS.items())
        print_table(f"{title}: lowest coverage (the textbook's), greatest width", ["Design", *header], rows)


def print_gate(runs=2000):
    def row(cases, repeats):
        alarms, extra = gate_rates(cases, 0, runs, repeats)
        caught, _ = gate_rates(cases, 3, runs // 10, repeats)
        shares = [sum(alarms.values()), *alarms.values(), extra, sum(caught.values())]
        return [f"{cases:,}", f"{repeats[0]}, {repeats[1]}", *(f"{share:.1%}" for share in shares)]

    designs = [(cases, (1, 1)) for cases in sorted((*SIZES, 15, 60))] + [(200, (3, 3)), (200, (1, 3))]
    header = ["Cases", "Repeats", "False alarms", "Overall", "Check or tag", "Confirmed", "Extra calls", "Caught"]
    print_table("The gate", header, (row(*design) for design in designs))


def print_stopping(runs=2000):
    used = []

    def row(name, cases, runs, **options):
        cells = [stopping(cases, change, runs, **options) for change in CHANGES]
        used.extend(calls for calls, _ in cells)
        return [name, *(f"{calls:.0%}, {agreed:.1%}" for calls, agreed in cells)]

    header = ["Cases", *(f"{change * 100:+.0f}" for change in CHANGES)]
    print_table("Early stopping: calls used, and agreement", header, (row(f"{n:,}", n, runs) for n in SIZES))
    print(f"\nMean share of calls: {np.mean(used):.1%}")
    others = {
        "200, no churn": {"churn": 0},
        "200, 5% churn": {"churn": 0.05},
        "200 × 3 repeats": {"repeats": (3, 3)},
        "200, 1 then 3 repeats": {"repeats": (1, 3)},
        "200 in groups of 5": {"group": 5},
    }
    borderline = (
        [f"{cases:,}", f"{change * 100:+.0f}", "{:.0%}, {:.1%}".format(*stopping(cases, change, runs // 2))]
        for cases, change in ((30, -0.2), (200, -0.06), (1000, -0.02))
    )
    print_table("Drops near the edge of significance", ["Cases", "Change", "Calls, agreement"], borderline)
    print_table("Other designs", header, (row(name, 200, runs // 2, **options) for name, options in others.items()))


def print_speed(cases=100_000):
    random = np.random.default_rng(6)
    chances = app(cases)
    single, repeated = (pairs_of(*random.binomial(k, chances, (2, cases)), (k, k)) for k in (1, 5))
    latencies = random.lognormal(size=(2, cases)).tolist()

    def stop_early():
        stop = EarlyStop([pair[:2] for pair in single])
        for index in stop.order:
            stop.record(index, *single[index][2:])

    def seconds(job):
        start = time.process_time()
        job()
        return f"{time.process_time() - start:.2f}"

    jobs = {
        "Pass rates": lambda: compare_rates(Counter(single)),
        "Pass rates, 5 repeats": lambda: compare_rates(Counter(repeated)),
        "Latencies": lambda: compare_means(*latencies),
        "Early stopping, fed every case": stop_early,
    }
    print_table(f"{cases:,} cases", ["Job", "CPU seconds"], ([name, seconds(job)] for name, job in jobs.items()))


def print_calibration(runs=1000):
    designs = {
        "Stratified sample": {},
        "Random sample": {"stratified": False},
        "200 judged cases": {"cases": 200},
        "Groups of 20": {"group": 20},
        "Drawn for an earlier judge": {"rejudged": True},
        "Judge wrong 3% of the time": {"wrong": (0.03, 0.03)},
        "Judge passes half of the failures": {"wrong": (0.02, 0.5)},
    }

    def row(name, options):
        *coverages, widths = zip(*(correction(rate, runs, **options) for rate in (0.5, 0.75, 0.9)), strict=True)
        return [name, *(f"{min(each):.1%}" for each in coverages), f"{min(widths):.2f} to {max(widths):.2f}×"]

    header = ["Design", "Corrected rate", "Judge's own rate", "Agreement", "Kappa", "Width against labels alone"]
    print_table("Calibration: lowest coverage", header, (row(*design) for design in designs.items()))


if __name__ == "__main__":
    parts = {"coverage": print_coverage, "gate": print_gate, "stopping": print_stopping, "speed": print_speed}
    parts["calibration"] = print_calibration
    if unknown := set(sys.argv[1:]) - set(parts):
        sys.exit(f"No simulation is named {min(unknown)}. Use any of: {', '.join(parts)}.")
    for name in sys.argv[1:] or parts:
        parts[name]()
