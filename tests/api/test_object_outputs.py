from dataclasses import dataclass

import dspy
import pytest

from evaltap import evaluate


@dataclass
class Reply:
    city: str
    leaked: bool


@pytest.mark.parametrize("kind", [Reply, dspy.Prediction])
def test_an_objects_fields_read_the_same_live_and_stored(kind):
    def field(outputs):
        return outputs["city"] == outputs["output"].city == "Paris"

    def no_leak(outputs):
        return not outputs.get("leaked")

    live = evaluate(lambda question: kind(city="Paris", leaked=True), [{"question": "?"}], [field, no_leak])
    for results in (live, evaluate(live, evaluators=[field, no_leak])):
        [row] = results.rows()
        assert [score["status"] for score in row["scores"].values()] == ["passed", "failed"]
