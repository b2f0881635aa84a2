import itertools
import json

from commandline import evaltap as command
from commandline import write
from monitoring import append_log, http_post, lines, monitoring, stored_bytes, wait_for, watch, write_suite
from scripted_server import Answer

import evaltap

HEALTHY = "+++++++++-"


def open_alerts(status):
    return [alert.kind for alert in status.alerts if alert.is_open]


def test_a_drop_is_caught_across_restarts_posted_once_and_closed_on_recovery(server):
    write_suite(monitor={"warm_up": 500})
    status = watch(lines(HEALTHY * 100))
    assert (status.exit_code, status.usual_pass_rate, status.alerts) == (0, 0.9, [])

    hook = f"{server.url}/hooks/T0PSECRETPATH"
    server.script = lambda _: Answer(raw="down", status=503)
    append_log([{"input": "q", "error": "HTTP 500"}] * 30)
    done = command("monitor", "--log", "log.jsonl", "--webhook", hook)
    assert done.code == 1 and "dropped from 90.0%" in done.text and "answered HTTP 503" in done.text, done
    assert "T0PSECRETPATH" not in done.text and b"T0PSECRETPATH" not in stored_bytes()

    # Slow, so that the monitor reaches the log's end while the post is on its way.
    server.script, server.requests[:] = (lambda _: Answer(raw="ok", delay=1)), []
    assert watch(lines("--"), webhook=hook).exit_code == 1
    status = watch(lines(HEALTHY * 20), webhook=hook)
    assert [(each.body["kind"], each.body["suite"]) for each in server.requests] == [("drop", "shop")]
    assert (status.exit_code, len(status.alerts), open_alerts(status)) == (0, 1, [])


def test_the_gate_is_a_floor_from_the_first_trace_and_reset_closes_alerts():
    write_suite(gate={"min_pass_rate": 0.9})
    append_log(lines("+-" * 40))
    status = evaltap.monitor_suite("suite.yaml", logs="log.jsonl", follow=True, exit_on_alert=True)
    assert (open_alerts(status), status.exit_code) == (["floor"], 1)
    status = watch(lines("+"), reset=True)
    assert (status.alerts, status.traces) == ([], 81)


def test_too_little_evidence_or_an_unreadable_log_is_no_verdict():
    write_suite(monitor={"min_pass_rate": 0.9})
    assert watch(lines("---")).exit_code == 3
    assert watch(lines("+" * 40)).exit_code == 0
    assert watch(["the format has changed"]).exit_code == 3


def test_new_checks_begin_a_new_warm_up():
    write_suite(monitor={"warm_up": 20})
    assert watch(lines("+" * 20)).usual_pass_rate == 1
    write_suite(["json"], monitor={"warm_up": 20, "min_pass_rate": 0.5})
    status = watch(lines("+"))
    assert (status.usual_pass_rate, status.traffic.pass_rate, status.exit_code) == (None, 0, 3)


def test_a_worse_canary_is_blamed_and_a_shared_outage_is_not():
    write_suite(monitor={"warm_up": 100})
    pairs = lambda rest, canary: [*lines(rest), *lines(canary, canary="terse")]  # noqa: E731
    assert open_alerts(watch(pairs("+++", "+") * 40 + pairs("---", "-") * 60)) == ["drop"]
    status = watch(pairs("+++", "-") * 60)
    assert open_alerts(status) == ["canary"]
    assert (status.canary.name, status.canary.traffic.passed, status.canary.difference) == ("terse", 40, -0.375)
    assert status.canary.interval[0] < -0.375 < status.canary.interval[1] < 0
    assert open_alerts(watch(lines("+" * 1000))) == []


def test_each_of_two_canaries_is_compared_with_the_rest():
    write_suite(monitor={"warm_up": 20})
    status = watch([*lines("+"), *lines("-", canary="bad"), *lines("+", canary="good")] * 40)
    assert [(alert.canary, alert.is_open) for alert in status.alerts] == [("bad", True)]


def test_a_broken_check_is_not_learned_as_usual_and_denies_later_reports_a_verdict():
    write({"mine.py": "def fine(answer): return answer == 'Here.' or 1 / 0"})
    write_suite([{"python": "mine.py:fine"}], monitor={"warm_up": 20})
    assert watch(lines("-" * 10 + "+" * 20)).usual_pass_rate == 1
    assert evaltap.monitor_status("suite.yaml").problems == ["The check `fine` broke."]
    assert (watch().exit_code, watch(lines("+")).exit_code) == (3, 0)


def test_a_few_good_lines_or_a_warm_up_with_no_pass_is_no_verdict():
    write_suite(monitor={"warm_up": 20})
    assert watch(lines("-" * 20)).problems == ["No trace has passed, so the pass rate cannot drop."]
    watch(lines("+" * 5) + ["the format has changed"] * 50)
    assert evaltap.monitor_status("suite.yaml").problems == ["Most of the latest traffic could not be read or scored."]


def test_an_alert_that_the_webhook_has_not_taken_outlasts_recovery_and_a_reset(server):
    write_suite(monitor={"min_pass_rate": 0.5})
    server.script = lambda _: Answer(raw="down", status=503)
    watch(lines("-" * 40 + "+" * 80), webhook=server.url)
    status = watch(lines("+"), webhook=server.url, reset=True)
    assert (status.exit_code, status.problems) == (3, ["The webhook has yet to take 1 alert."])
    server.script = lambda _: Answer(raw="ok")
    assert watch(webhook=server.url).exit_code == 0 and server.requests[-1].body["kind"] == "floor"


def test_korean_inputs_drift_when_the_topic_changes_and_not_when_the_wording_does():
    things, asks = (
        ["주문한 상품", "택배", "반품 접수", "환불 금액", "교환 신청", "배송지 변경", "결제 취소", "쿠폰 적용"],
        ["언제 되나요", "어떻게 하나요", "확인해 주세요", "가능한가요", "문의합니다"],
    )
    write_suite(cases=[{"question": f"{thing} {ask}?"} for thing, ask in itertools.product(things, asks)])
    alike = [f"{thing}은 {ask}" for thing, ask in itertools.product(things, ["언제 확인되나요", "어떻게 신청하나요"])]
    assert open_alerts(watch([{"input": text, "output": "네"} for text in alike * 10])) == []
    other = ["오늘 서울 날씨 알려줘", "김치찌개 끓이는 법", "파이썬으로 정렬 코드 짜줘", "What is a prime number?"]
    assert open_alerts(watch([{"input": text, "output": "네"} for text in other * 15])) == ["drift"]


def test_a_model_that_is_new_after_the_warm_up_is_an_alert():
    write_suite(monitor={"warm_up": 20})
    assert watch(lines("+" * 15, model="small") + lines("+" * 15, model="large")).alerts == []
    [alert] = watch(lines("++", model="small") + lines("++", model="large-2")).alerts
    assert alert.kind == "model" and "`large-2`" in alert.message
    assert evaltap.monitor_status("suite.yaml").exit_code == 1


def test_probes_notice_a_changed_answer_but_not_one_slip_or_a_varying_answer(server):
    probes = {"model": {"name": "openai/m", "url": f"{server.url}/v1"}, "prompts": ["Capital?", "A poem"]}
    write_suite(monitor={"probes": probes})
    numbers, answers = itertools.count(), []
    server.script = lambda request: f"poem {next(numbers)}" if "poem" in request.user else (answers or ["Seoul"]).pop()
    status = watch()
    assert "1 of the probes vary" in status.unwatched["probe"]
    assert {each.body["temperature"] for each in server.requests} == {0}
    answers[:] = ["Busan"]
    assert watch().alerts == []
    server.script = lambda _: "Sejong"
    [alert] = watch().alerts
    assert alert.kind == "probe" and '"Capital?"' in alert.message and '"Sejong"' in alert.message
    server.script = lambda _: Answer("no such key", status=401)
    assert "The last round of probes failed." in watch(lines("+")).problems


def test_a_name_that_now_means_another_model_or_other_weights_is_an_alert(server):

    def ask(path):
        with monitoring(upstream=server.url) as live:
            body = {"model": "m", "messages": [{"role": "user", "content": "hi"}], "stream": False}
            http_post(live.ready["proxy"] + path, json=body)
            wait_for(lambda: server.lookups)
        return [alert.message for alert in live.result.alerts if alert.is_open]

    write_suite()
    assert ask("/api/chat") == []
    server.digest = "7e" * 32
    assert ask("/api/chat") == ["The weights or template of `m` changed: 5c5c5c5c5c5c to 7e7e7e7e7e7e."]
    reply = {"model": "m-2027", "choices": [{"message": {"role": "assistant", "content": "hi"}}]}
    server.script = lambda _: Answer(raw=json.dumps(reply))
    assert ask("/v1/chat/completions") == ["The model `m` now answers as `m-2027`. It was `m`."]
