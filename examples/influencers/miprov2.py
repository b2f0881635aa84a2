"""Runs DSPy's own optimiser on the pipeline, with the suite's cases and checks.

python miprov2.py app/pipeline.json
"""

import sys
from pathlib import Path

import dspy

from evaltap import dspy_examples, dspy_metric

HERE = Path(__file__).parent
SUITE = HERE / "suite.dspy.yaml"

if __name__ == "__main__":
    sys.path.insert(0, str(HERE / "app"))
    import pipeline

    dspy.configure(lm=pipeline.model())
    optimiser = dspy.MIPROv2(metric=dspy_metric(SUITE), auto="light", num_threads=1)
    train, validation = dspy_examples(SUITE, "train"), dspy_examples(SUITE, "validation")
    optimiser.compile(pipeline.Recommender(), trainset=train, valset=validation).save(sys.argv[1])
