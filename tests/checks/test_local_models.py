import json
import os
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from commandline import evaltap, write
from grading import grade, passes
from tokenizers import Tokenizer, models, pre_tokenizers

from evaltap.checks import entailed, similar
from evaltap.core.case import Case
from evaltap.core.errors import InputError
from evaltap.encoders.encoder import Encoder

POOL = {"context": ["Dogs are banned from the Amberly pool.", "The pool has six lanes and opened in 1987."]}
FILLER = "The weather was mild and nothing else happened that day. " * 150
GRAPH = """<ir_version: 8, opset_import: ["" : 17]>
g (int64[b, t] input_ids, int64[b, t] attention_mask) => (float[b, 2] logits) {
    looked_up = Gather(table, input_ids)
    logits = ReduceMax<axes = [1], keepdims = 0>(looked_up)
}"""


def word_spotter(folder, window=40, strength=9):
    """A model that finds entailment wherever it is shown the word "proof", so a test knows what it was shown."""
    Path(folder).mkdir(parents=True)
    model = onnx.parser.parse_model(GRAPH)
    table = np.array([[0, -9], [0, strength]], np.float32)
    model.graph.initializer.append(onnx.numpy_helper.from_array(table, "table"))
    onnx.save(model, f"{folder}/model.onnx")
    tokenizer = Tokenizer(models.WordLevel({"other": 0, "proof": 1}, "other"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.enable_truncation(window)
    tokenizer.save(f"{folder}/tokenizer.json")
    config = {"id2label": {"0": "not_entailment", "1": "ENTAILMENT"}, "max_position_embeddings": window}
    Path(folder, "config.json").write_text(json.dumps(config))
    return folder


def downloaded(check):
    try:
        check.validate(Case("case", {}))
    except InputError as error:
        if "cannot be downloaded" not in str(error) and "no ONNX weights" not in str(error):
            raise
        pytest.skip(str(error))
    return check


@pytest.fixture(scope="module")
def near():
    return downloaded(similar(model="Xenova/all-MiniLM-L6-v2"))


@pytest.fixture(scope="module")
def follows():
    return downloaded(entailed(model=os.environ.get("EVALTAP_ENTAILMENT_MODEL", "cross-encoder/nli-deberta-v3-xsmall")))


def test_a_real_entailment_model_accepts_a_paraphrase_and_not_its_opposite(follows):
    assert passes(follows, "The Amberly pool does not let dogs in.", inputs=POOL)
    score = grade(follows, "The pool has six lanes. Dogs are welcome at the Amberly pool.", inputs=POOL)
    assert score.reason.startswith('1 of 2 claims unsupported: "Dogs are welcome')


def test_a_real_embedding_model(near):
    assert passes(near, "Dogs are not permitted at the Amberly pool.", inputs=POOL)
    assert not passes(near, "The pool has six lanes. Interest rates rose sharply.", inputs=POOL)
    assert passes(near, "Dogs are banned.", inputs={"context": FILLER + "Dogs are banned."})


def test_padding_in_a_batch_changes_no_score(near):
    alone = grade(near, "The pool is old.", inputs={"context": "The pool opened in the spring."})
    together = grade(
        near, "The pool is old.", inputs={"context": ["The pool opened in the spring.", "a b c d e f g h i"]}
    )
    assert alone.value == pytest.approx(together.value, abs=1e-4)


def test_a_model_of_the_wrong_kind(near):
    with pytest.raises(InputError, match="not an entailment model"):
        grade(entailed(model="Xenova/all-MiniLM-L6-v2"))
    with pytest.raises(InputError, match="not an embedding model"):
        grade(similar(model=word_spotter("model")))


def test_long_text_is_read_whole_and_in_pieces_that_fit(monkeypatch):
    check, widths, outputs = entailed(model=word_spotter("model")), [], Encoder._outputs
    monkeypatch.setattr(Encoder, "_outputs", lambda self, batch: widths.append(len(batch[0])) or outputs(self, batch))
    for before in range(0, 101, 7):
        assert passes(check, "it rains", inputs={"context": f"{'word ' * before}proof{' word' * (100 - before)}"})
    assert not passes(check, "it rains", inputs={"context": "word " * 100})
    assert not passes(check, "proof " + "word " * 100, inputs={"context": "word"})
    assert max(widths) <= 40


def test_claims_are_run_together(monkeypatch):
    check, batches, outputs = entailed(model=word_spotter("model")), [], Encoder._outputs
    monkeypatch.setattr(Encoder, "_outputs", lambda self, batch: batches.append(len(batch)) or outputs(self, batch))
    score = grade(check, "A proof. A guess. A proof.", inputs={"context": "word"})
    assert (batches, score.reason) == ([3], '1 of 3 claims unsupported: "A guess." (entailment 0.00)')


def test_the_model_cannot_pass_a_new_number_or_name_or_an_empty_context():
    check, inputs = entailed(model=word_spotter("model")), {"context": "proof that Ann Lee has six cats"}
    assert passes(check, "Ann Lee has 6 cats.", inputs=inputs)
    assert not passes(check, "Ann Lee has 7 cats.", inputs=inputs)
    assert not passes(check, "Bo Kimura has six cats.", inputs=inputs)
    assert not passes(check, "A proof.", inputs={"context": []})


def test_only_the_cited_source_counts():
    check, inputs = entailed(model=word_spotter("model"), cited=True), {"context": ["word", "proof"]}
    assert passes(check, "It rains [2].", inputs=inputs)
    assert not passes(check, "It rains [1].", inputs=inputs)


def test_a_folder_counts_by_its_content():
    one, copy, other = word_spotter("one"), word_spotter("copy"), word_spotter("other", strength=8)
    assert entailed(model=one).version == entailed(model=copy).version != entailed(model=other).version


def test_a_suite_with_a_model_in_a_folder_beside_it():
    word_spotter("suite/nli")
    cases = [{"context": context, "out": "It rains."} for context in ("proof", "word")]
    write(
        {
            "suite/suite.yaml": {
                "target": {"recorded": "out"},
                "cases": cases,
                "checks": [{"entailed": {"model": "nli"}}],
            }
        }
    )
    done = evaltap("run", "suite/suite.yaml", "--json")
    assert (done.json["passed"], done.json["failed"]) == (1, 1), done


@pytest.mark.parametrize("file", ["model.onnx", "tokenizer.json", "config.json"])
def test_a_broken_file_is_named(file):
    Path(word_spotter("model"), file).write_text("broken")
    with pytest.raises(InputError, match=file):
        grade(entailed(model="model"))


def test_a_missing_extra_names_its_install_command_before_the_app_is_called(monkeypatch):
    from evaltap import evaluate

    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    calls = []
    with pytest.raises(InputError, match=r"pip install 'evaltap\[models\]'"):
        evaluate(calls.append, data=[{"context": "word"}], evaluators=[entailed()])
    assert calls == []
