import json
import re

import pytest
from commandline import write
from hypothesis import given
from hypothesis import strategies as st
from monitoring import NO_APOLOGY, lines, stored_bytes, watch, write_suite

import evaltap
from evaltap.core.secrets import Secrets
from evaltap.monitor.redaction import Redactor
from evaltap.text.personal import KINDS, personal_data

PERSONAL = {
    "kim.minsu@corp.example": "email",
    "010-4821-7735": "phone",
    "+82 10 4821 7735": "phone",
    "(415) 555-0199": "phone",
    "010 - 4821 - 7735": "phone",
    "010)4821-7735": "phone",
    "821048217735": "phone",
    "josé.garcía@corp.example": "email",
    "870315-1846213": "national_id",
    "219-09-9999": "national_id",
    "4539 1488 0343 6467": "card",
    "sk-abcdefghij0123456789abcdefghij": "api_key",
}


def redactor():
    return Redactor(Secrets(), [], keys_only=False)


@given(
    st.sampled_from(sorted(PERSONAL)),
    st.sampled_from(["", "번호는", "call ", "a\\n", "\\uc804\\ud654", "："]),
    st.sampled_from(["", "입니다", ". Thanks", '"}']),
)
def test_a_stand_in_is_of_the_same_kind_and_is_not_the_original(value, before, after):
    cleaner = redactor()
    cleaned = cleaner.text(before + value + after)
    assert value[3:] not in cleaned
    assert [kind for kind in KINDS if list(personal_data(cleaned, kind))] == [PERSONAL[value]]
    assert cleaner.text(cleaned) == cleaned


def test_hidden_forms_keys_numbers_and_quoted_pieces_are_cleaned():
    cleaner = redactor()
    data = {"kim.minsu@corp.example": ["０１０－４８２１－７７３５", "010\u200b48217735", 8703151846213, 1200, "Ａ１"]}
    assert cleaner.data(data) == {
        "person1@example.com": ["010-0000-0002", "01000000002", "0001013000003", 1200, "Ａ１"]
    }
    assert cleaner.reason('got "kim.minsu@co…" and 4821, not 200') == 'got "……" and …, not 200'


@pytest.mark.parametrize(
    ("value", "hidden"),
    [
        (json.dumps({"번호": "０１０－４８２１－７７３５"}), "uff18"),
        (json.dumps(json.dumps({"note": "회원 55217"})), "55217"),
        ("kim.minsu\\u0040corp.example", "minsu"),
        ("/find?email=kim.minsu%40corp.example", "minsu"),
        ("/find?q=call%20010-4821-7735", "4821"),
        ("HP010-4821-7735", "4821"),
        ("since 2024 4539 1488 0343 6467", "1488"),
        (["I will call 4155550199.", {"phone_number": 4155550199}], "5550199"),
        ('{"tel": "0248217735"}', "4821"),
        ("여권번호는 M48217735입니다", "4821"),
        ("계좌: 국민은행 482177-01-123456", "4821"),
        ("운전면허 11-22-482177-35", "4821"),
        ({"said": "it is hunter-two", "args": {"password": "hunter-two"}}, "hunter"),
        ("비밀번호는 hunter22!입니다", "hunter"),
        ('HTTP 401 for {"x-api-key": "Zq81shapeless"}', "shapeless"),
        ("Authorization: Bearer Zq81shapeless", "shapeless"),
        ("eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxMjMifQ.signature", "eyJzdWI"),
    ],
)
def test_what_is_escaped_or_known_only_by_its_name_is_replaced(value, hidden):
    cleaner = Redactor(Secrets(), [re.compile(r"회원 \d+")], keys_only=False)
    assert hidden in repr(value) and hidden not in repr(cleaner.whole(value))


def test_ordinary_text_is_left_as_it_was():
    texts = [
        "카드 결제일 2027-01-05 10:00",
        "계좌 100000000원",
        "phone order 123456789012",
        "The password is required.",
    ]
    data = [*texts, "hotel 123456789", "a%20b \\ud55c", {"max_tokens": "100000", "order": 123456789}]
    assert redactor().whole(data) == data


def test_a_cut_quotation_is_cleaned_after_a_line_break_at_full_width_and_in_korean():
    cleaner = Redactor(Secrets(), [re.compile("홍길동")], keys_only=False)
    cleaner.text("010-4821-7735 홍길동")
    assert cleaner.reason("a\\n010-4821-7… ０１０－４８２… 홍길…") == "a\\n…… …… ……"


def test_a_python_check_sees_a_leak_and_neither_its_model_nor_the_terminal_does(server, capfd):
    code = f"""
        import json, logging, threading, urllib.request

        def ask(text):
            body = json.dumps(dict(model="m", messages=[dict(role="user", content=text)])).encode()
            request = urllib.request.Request("{server.url}/v1/chat/completions", body)
            return json.load(urllib.request.urlopen(request))["choices"][0]["message"]["content"]

        def graded(answer):
            print("printed", *answer.split("-"), sep="-")
            logging.warning("logged %s", answer)
            thread = threading.Thread(target=ask, args=[answer])
            thread.start()
            thread.join()
            return dict(score="4821" not in answer, comment=ask(answer))
    """
    write({"mine.py": code})
    write_suite([{"python": "mine.py:graded"}])
    status = watch([{"input": "q", "output": "call 010-4821-7735"}])
    assert [each.user for each in server.requests] == ["call 010-0000-0001"] * 2
    assert (status.traffic.failed, status.failures[0].example) == (1, "call 010-0000-0001")
    printed = capfd.readouterr().err
    assert "printed-call 010-0000-0001" in printed and "logged call 010-0000-0001" in printed


def test_a_leak_fails_every_kind_of_check_and_reaches_neither_the_judge_nor_the_store(server):
    def judge(request):
        leaks = list(personal_data(request.user, "phone"))
        return json.dumps({"reason": f"found {leaks}", "verdict": "fail" if leaks else "pass"})

    server.script = judge
    write({"mine.py": "def no_boss(answer): return {'score': '010-4821-7735' not in answer, 'comment': answer[:12]}"})
    model = {"name": "openai/judge", "url": f"{server.url}/v1"}
    checks = ["no_personal_data", {"python": "mine.py:no_boss"}, {"judge": "It has no phone number.", "model": model}]
    write_suite(checks, monitor={"sample": 1, "also_remove": [r"회원 \d+"]})
    asked = "주민번호 870315-1846213, 회원 55217, kim.minsu@corp.example"
    call = {"name": "look_up", "arguments": {"card": "4539 1488 0343 6467"}}
    leak = {"input": asked, "output": "010-4821-7735입니다", "tool_calls": [call], "model": "kim.minsu@corp.example"}
    status = watch([leak, {"input": "x", "error": "bad key sk-abcdefghij0123456789abcdefghij"}, *lines("+")])
    assert {name: (each.passed, each.failed) for name, each in status.checks.items()} == {
        "no_personal_data": (1, 1),
        "no_boss": (1, 1),
        "judge": (1, 1),
    }
    seen = stored_bytes() + repr([each.body for each in server.requests]).encode() + repr(status).encode()
    for piece in ("4821-", "-1846213", "회원 55217", "kim.minsu", "1488 0343", "abcdefghij0123"):
        assert piece.encode() not in seen
    inputs = evaltap.cases_from_traffic("suite.yaml")[0].inputs
    assert inputs == {"question": "주민번호 000101-3000003, [removed], person2@example.com"}


def test_personal_data_may_be_kept_but_keys_never(monkeypatch):
    monkeypatch.setenv("SHOP_API_KEY", "Zq81-shapeless-Key")
    write_suite(monitor={"personal_data": "keep"})
    watch([{"input": "010-4821-7735", "output": "Zq81-shapeless-Key sk-abcdefghij0123456789abcdefghij"}])
    assert b"010-4821-7735" in stored_bytes()
    assert b"shapeless" not in stored_bytes() and b"abcdefghij" not in stored_bytes()


def test_a_check_that_lacks_what_it_reads_is_left_out_and_never_passes():
    functions = {
        "differs": "def differs(answer, expected): return answer != expected",
        "inside": "def inside(answer, expected): return expected not in answer",
        "lenient": "def lenient(reference_outputs): return not reference_outputs.get('banned')",
        "typed": "def typed(expected): return not isinstance(expected, list)",
        "smith": "async def smith(run, example): return not (example.outputs or {}).get('banned')",
        "careful": "def careful(case):\n try: return case.expected['a']\n except Exception: return True",
        "genre": "def genre(inputs): return not inputs.get('genre')",
        "facts": "def facts(evidence): return not evidence",
    }
    free = "def free(run, example): return bool(example.inputs['question'])"
    write({"mine.py": "\n".join([*functions.values(), free, "def collect(expected): return list(expected)"])})
    python = [{"python": f"mine.py:{name}"} for name in (*functions, "free")]
    checks = [*python, {"contains": "{{ genre }}"}, {"forbidden_tools": ["refund"]}, NO_APOLOGY]
    write_suite(checks, [{"question": "q", "genre": "noir", "expected": "a"}], evidence="mine.py:collect")
    status = watch(lines("+"))
    assert set(status.checks) == {"free", "not_contains"}
    assert set(status.left_out) == {*functions, "contains", "forbidden_tools"}
    assert "`genre`" in status.left_out["contains"] and "`genre`" in status.left_out["genre"]

    status = watch(lines("+", genre="Here", tool_calls=[{"name": "refund"}]))
    assert (status.checks["contains"].passed, status.checks["forbidden_tools"].failed) == (1, 1)


@pytest.mark.parametrize(
    ("code", "reason"),
    [("os._exit(0)", "ended the process"), ("1 / 0", "ZeroDivisionError"), ("time.sleep(600)", "took longer")],
)
def test_a_check_that_crashes_or_hangs_is_an_error_of_that_trace_alone(code, reason):
    write({"mine.py": f"import os, time\ndef fine(answer):\n print('noise')\n return answer == 'Here.' or {code}"})
    write_suite([{"python": "mine.py:fine"}], monitor={"min_pass_rate": 0.5}, timeout=0.1)
    status = watch(lines("+-+"))
    assert (status.traffic.passed, status.traffic.errors, status.exit_code) == (2, 1, 3)
    assert (
        status.problems == [f"The check `{status.failures[0].check}` broke."] and reason in status.failures[0].example
    )
    assert evaltap.cases_from_traffic("suite.yaml") == []


def test_a_check_that_cannot_be_interrupted_is_killed(monkeypatch):
    monkeypatch.setattr("evaltap.monitor.scorer.LEAST_CHECK_SECONDS", 0.1)
    write({"mine.py": "import itertools\ndef spin(answer): return sum(itertools.repeat(0))"})
    write_suite([{"python": "mine.py:spin"}], timeout=0.1)
    status = watch(lines("+"))
    assert status.traffic.errors == 1 and "could not be interrupted" in status.failures[0].example
