"""Streams in any pieces, replay keys, case files and statistics, on generated input."""

import csv
import json
from itertools import combinations
from pathlib import Path

import pytest
import requests
import yaml
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from scripted_formats import Request, render
from scripted_server import Answer

from evaltap import evaluate
from evaltap.core.jsondata import to_json
from evaltap.datasets import read_cases
from evaltap.stats.holm import holm
from evaltap.stats.rates import pass_at_k, pass_hat_k
from evaltap.tap.replay import request_hash
from evaltap.wire import FORMATS

STREAMS = {
    "/v1/chat/completions": "openai-chat",
    "/v1/responses": "openai-responses",
    "/v1/messages": "anthropic",
    "/api/chat": "ollama-chat",
    "/v1beta/models/m:streamGenerateContent?alt=sse": "gemini",
}
TURNS = [{"role": "user", "content": "q"}]
REQUEST = {"model": "m", "stream": True, "max_tokens": 9, "messages": TURNS, "input": "q", "contents": []}
DATA = st.recursive(
    st.none() | st.booleans() | st.integers(-2, 2) | st.text("1가 ", max_size=2), st.lists, max_leaves=4
)


def stream(path, text):
    return b"".join(render(Request.read(path, {}, to_json(REQUEST)), Answer(text, [("find", {"q": text})]), 1)[1])


@pytest.mark.parametrize("path", STREAMS)
@settings(max_examples=3, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(text=st.text(min_size=1).map("서울 {}".format))
def test_a_stream_that_is_read_in_pieces_of_any_size_gives_the_same_reply(server, path, text):
    def app(size):
        with requests.post(server.url + path, json=REQUEST, stream=True) as response:
            return len(list(response.iter_content(size)))

    server.script = lambda request: text
    executions = list(evaluate(app, [{"size": size} for size in (1, 2, 7, 4096)], [lambda outputs: True]).executions())
    assert [(each.trace.calls[0].reply.text, each.trace.error) for each in executions] == [(text, None)] * 4
    assert executions[0].trace.output > executions[-1].trace.output


@given(st.sampled_from(list(STREAMS)), st.text(), st.floats(0, 1))
def test_a_cut_stream_is_an_error_unless_all_of_the_answer_had_come(path, text, share):
    body, read = stream(path, text), FORMATS[STREAMS[path]].read_reply
    whole, cut = read(200, body), read(200, body[: int(len(body) * share)])
    assert whole.error is None
    assert cut.error or (cut.text, cut.tool_calls) == (whole.text, whole.tool_calls)


@given(st.sampled_from(list(STREAMS)), st.sampled_from(["seed", "stop", "system", "messages"]), DATA, DATA)
def test_requests_share_a_replay_key_just_when_they_are_the_same(path, name, one, other):
    def key(request):
        return request_hash(FORMATS[STREAMS[path]], path.partition("?")[0], request)

    first, second = REQUEST | {name: one}, REQUEST | {name: other}
    assert (key(first) == key(second)) == (json.dumps(one) == json.dumps(other))
    assert key(first) == key(dict(reversed(first.items())))


@given(st.lists(st.text('가a ,"\n:#-\\\t', max_size=8).map("x{}x".format), min_size=1, max_size=4))
def test_every_kind_of_file_gives_the_same_cases(texts):
    rows = [{"id": f"c{n}", "q": text, "expected": text} for n, text in enumerate(texts)]
    Path("cases.json").write_text(json.dumps(rows))
    Path("cases.jsonl").write_text("\n".join(map(json.dumps, rows)))
    Path("cases.yaml").write_text(yaml.safe_dump(rows))
    with Path("cases.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([rows[0].keys(), *(row.values() for row in rows)])
    for suffix in ("json", "jsonl", "yaml", "csv"):
        assert [(case.inputs, case.expected) for case in read_cases(Path(f"cases.{suffix}"))] == [
            ({"q": text}, text) for text in texts
        ]


@given(st.lists(st.floats(0, 1), min_size=1, max_size=8))
def test_holm_lies_between_no_correction_and_bonferroni_and_keeps_the_order(p_values):
    pairs = sorted(zip(p_values, holm(p_values), strict=True))
    assert all(p <= corrected <= min(1, p * len(pairs)) for p, corrected in pairs)
    assert [corrected for _, corrected in pairs] == sorted(holm(p_values))


@given(st.lists(st.booleans(), min_size=1, max_size=7), st.integers(0, 6))
def test_pass_at_k_and_pass_hat_k_equal_a_count_of_all_draws(passes, k):
    k = k % len(passes) + 1
    draws = list(combinations(passes, k))
    assert pass_at_k(sum(passes), len(passes), k) == pytest.approx(sum(map(any, draws)) / len(draws))
    assert pass_hat_k(sum(passes), len(passes), k) == pytest.approx(sum(map(all, draws)) / len(draws))
