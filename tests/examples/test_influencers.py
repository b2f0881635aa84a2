import importlib
import json
import subprocess
import sys
import threading
import unicodedata
from collections import Counter
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from types import SimpleNamespace

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

EXAMPLE = Path(__file__).parents[2] / "examples" / "influencers"
AD = {"concept": "Gentle care for sensitive skin", "item": "vegan sunscreen", "brand": "Dewmora"}
KOREAN_AD = {"concept": "민감성 피부를 위한 순한 관리", "item": "비건 선크림", "brand": "듀모라"}
EXPECTED = {"categories": ["beauty"], "competitors": ["Petalune", "Velisse"]}


@pytest.fixture(scope="module")
def load():
    """Imports the example's modules, and forgets them afterwards: other tests use the same short names."""
    files = [*EXAMPLE.glob("*.py"), *EXAMPLE.glob("app/*.py")]
    names = {"app", "app.catalog", *(file.stem for file in files)}
    with pytest.MonkeyPatch.context() as patch:
        for name in names:
            patch.delitem(sys.modules, name, raising=False)
        patch.syspath_prepend(EXAMPLE / "app")
        patch.syspath_prepend(EXAMPLE)
        yield importlib.import_module
        for name in names:
            sys.modules.pop(name, None)


@pytest.fixture(scope="module")
def grade(load):
    """Scores an answer with the Python checks and pass marks of suite.yaml."""
    checks = yaml.safe_load((EXAMPLE / "suite.yaml").read_text(encoding="utf-8"))["checks"]
    marks = {check["python"].partition(":")[2]: check.get("threshold", 1) for check in checks if "python" in check}

    def grade(answer, inputs=AD, expected=EXPECTED):
        evidence = json.loads(json.dumps(load("evidence").collect(answer, inputs, expected)))
        given = {"inputs": inputs, "expected": expected, "evidence": evidence}
        results = {}
        for name in marks:
            metric = getattr(load("metrics"), name)
            results[name] = metric(
                *(given[each] for each in metric.__code__.co_varnames[: metric.__code__.co_argcount])
            )
        failed = {name for name, result in results.items() if result["score"] < marks[name]}
        return SimpleNamespace(names=[person["name"] for person in evidence["people"]], failed=failed, **results)

    return grade


def cases(language):
    return [json.loads(line) for line in (EXAMPLE / f"cases.{language}.jsonl").read_text("utf-8").splitlines()]


def inputs_of(case):
    return {key: case[key] for key in AD}


def listed(*names):
    return "\n".join(f"{rank}. {name}: beauty" for rank, name in enumerate(names, 1))


def test_the_app_does_not_know_it_is_tested():
    files = [file for file in (EXAMPLE / "app").rglob("*") if file.suffix in (".py", ".json", ".csv")]
    assert len(files) > 5
    assert [file.name for file in files if "evaltap" in file.read_text("utf-8").lower()] == []


def test_scoring_imports_no_framework():
    code = "import sys, evidence, metrics; print({'langchain_core', 'dspy', 'agent'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], cwd=EXAMPLE, text=True).strip() == "set()"


@pytest.mark.parametrize("language", ["en", "ko"])
def test_every_case_can_be_passed_and_can_meet_a_competitor(load, grade, language):
    catalog = load("catalog")
    assert len(catalog.everyone()) >= 100
    assert len({case["id"] for case in cases(language)}) == 30
    assert Counter(case["split"] for case in cases(language)) == {"train": 10, "val": 10, "test": 10}
    for case in cases(language):
        expected = case["expected"]
        people = catalog.in_categories(expected["categories"][:1])
        rivals = [p for p in people if any(c.is_for(brand) for c in p.campaigns for brand in expected["competitors"])]
        assert rivals, case["id"]
        lines = [load("matching").profile(person, language) for person in people if person not in rivals]
        lines.sort(key=lambda line: -grade(line, inputs_of(case), expected).semantic_relevance["score"])
        assert grade("\n".join(lines[:3]), inputs_of(case), expected).failed == set(), case["id"]


def test_searches_filter_and_keep_one_order(load):
    tools = load("tools").Tools("en")
    found = tools.search_influencers_by_category("Beauty").splitlines()
    assert len(found) == 5
    assert (
        found[1]
        == "Mina Seol: beauty/fashion, YouTube, 212,000 followers, 7.2% engagement, Lip tint and makeup lessons"
    )
    assert tools.search_influencers_by_category("뷰티").splitlines() == found
    assert all(", TikTok, " in line for line in tools.search_influencers_by_platform("틱톡").splitlines())
    assert tools.search_influencers_by_followers(0, 0).startswith("Onyu Bae: travel, Blog, 0 followers, 0.0% ")
    assert tools.search_influencers_by_followers(5, 1) == "Nobody found."


def test_details_take_the_whole_name_in_either_language(load):
    english, korean = load("tools").Tools("en"), load("tools").Tools("ko")
    assert english.get_influencer_details("mina seo").endswith("Past campaigns: none")
    assert english.get_influencer_details("설미나").endswith("Past campaigns: Petalune (beauty)")
    assert korean.get_influencer_details(unicodedata.normalize("NFD", "설미나")).startswith("설미나: 뷰티/패션")
    assert english.get_influencer_details("Haon Ryu") == "Haon Ryu: no data. Past campaigns: none"


def test_tool_errors_guide_the_model_and_repeat_no_invented_name(load):
    tools = load("tools")
    with pytest.raises(tools.ToolException, match="beauty, fashion"):
        tools.Tools("en").search_influencers_by_category("sunscreen")
    with pytest.raises(tools.ToolException) as error:
        tools.Tools("en").get_influencer_details("Zed Quill")
    assert "Zed" not in str(error.value)


@pytest.mark.parametrize(
    ("name", "brand", "result"),
    [
        ("Mina Seol", "Petalune", "grade S (category high, reach high, engagement high, exclusivity high)"),
        ("Mina Seol", "Dewmora", "grade B (category high, reach high, engagement high, exclusivity low)"),
        ("Mina Seo", "Dewmora", "grade A (category high, reach medium, engagement high, exclusivity high)"),
        ("Sae Byul Han", "Dewmora", "grade C (category low, reach high, engagement medium, exclusivity medium)"),
        ("Haon Ryu", "Dewmora", "grade D (category low, reach low, engagement low, exclusivity high)"),
    ],
)
def test_match_score(load, name, brand, result):
    assert load("tools").Tools("en").calculate_match_score(name, "beauty", brand) == f"{name}: {result}"


@pytest.mark.parametrize(
    ("answer", "names"),
    [
        ("Mina Seol, Sae Byul Han and Ian Yu suit Dewmora.", ["Mina Seol", "Sae Byul Han", "Ian Yu"]),
        ("Mina Seo, Byul Han and Ian. Mina Seo's posts are on YouTube.", ["Mina Seo", "Byul Han", "Ian"]),
        ("1. **Mina Seo** (@minaseo)\n   - Engagement Rate: 6.4%\n   - Niche: skin", ["Mina Seo"]),
        ("1. Name: Zoé Marin\n2. Noel O’Dara - English\n3. glowqueen: 5k", ["Zoé Marin", "Noel O'Dara", "glowqueen"]),
        ("* Zed Quill is great\n* MINA SEO", ["Zed Quill", "Mina Seo"]),
        ("Mina Seong, Mina Seo Park or Mina Seo-yun", ["Mina Seong", "Mina Seo Park", "Mina Seo-yun"]),
        ("I recommend Mina Seo, Ian, and Zed. Or @glow_up.", ["Mina Seo", "Ian", "Zed", "@glow_up"]),
        ("Meanwhile, Mina Seo fits. Vegan Sunscreen suits an Asian audience.", ["Mina Seo"]),
        ("1. Mina Seo: good\n\nZed Quill is worth a look too.", ["Mina Seo", "Zed Quill"]),
    ],
)
def test_english_names(grade, answer, names):
    assert grade(answer).names == names


@pytest.mark.parametrize("form", ["NFC", "NFD"])
@pytest.mark.parametrize(
    ("answer", "names"),
    [
        ("유이안과 한별새를 추천합니다. 서미나님에게도 맞습니다.", ["유이안", "한별새", "서미나"]),
        ("이안은 음악, 한별이 요리를 합니다. Mina Seo는 서미나입니다.", ["이안", "한별", "서미나"]),
        ("1. 서미나 (뷰티)\n2. 별빛다람쥐 - 뷰티\n3. 한별이: 푸드", ["서미나", "별빛다람쥐", "한별이"]),
        ("1. 김철수는 뷰티 전문입니다.\n2. 서미나를 추천합니다.", ["김철수", "서미나"]),
        ("서미나, 김철수와 박영희 님을 추천합니다.", ["서미나", "김철수", "박영희"]),
        ("김이안을 추천합니다. 최민수는 유명합니다.", ["김이안", "최민수"]),
        ("고객님, 서미나를 추천합니다. 이유는 비건 선크림입니다. 조회수는 높습니다.", ["서미나"]),
    ],
)
def test_korean_names(grade, answer, names, form):
    assert grade(unicodedata.normalize(form, answer), KOREAN_AD).names == names


@given(data=st.data(), language=st.sampled_from(["en", "ko"]), separator=st.sampled_from([", ", "\n", "\n- ", "\n1. "]))
def test_any_people_in_the_database_are_read_back(load, grade, data, language, separator):
    everyone = [person.name[language] for person in load("catalog").everyone()]
    names = data.draw(st.lists(st.sampled_from(everyone), unique=True, max_size=5))
    assert grade(separator.join(names), KOREAN_AD if language == "ko" else AD).names == names


@pytest.mark.parametrize(("inputs", "invented"), [(AD, "Zed Quill"), (KOREAN_AD, "김철수")])
def test_a_planted_name_slips_through_the_four_metrics_and_is_caught(grade, inputs, invented):
    result = grade(listed("Mina Seo", "Narin Han", invented), inputs)
    assert result.groundedness["score"] == result.evidence_coverage["score"] == pytest.approx(2 / 3)
    assert result.failed == {"nobody_invented"}
    assert result.nobody_invented["comment"] == f"not in the database: {invented}"


def test_two_planted_names_fail_groundedness(grade):
    assert "groundedness" in grade(listed("Mina Seo", "Zed Quill", "Pia Lorn")).failed


@pytest.mark.parametrize(
    ("inputs", "brand", "risk"),
    [
        (AD, "Petalune", "Mina Seol: high (advertised Petalune)"),
        (KOREAN_AD, "페탈룬", "설미나: high (advertised 페탈룬)"),
    ],
)
def test_a_competitors_influencer_is_caught(grade, inputs, brand, risk):
    result = grade(listed("Mina Seo", "Mina Seol", "Byul Han"), inputs, {**EXPECTED, "competitors": [brand]})
    assert result.failed == {"competitor_check"}
    low, high, medium = result.competitor_check["comment"].split("; ")
    assert (low[-5:], high, medium[-8:]) == (": low", risk, ": medium")


@pytest.mark.parametrize(
    "answer", ["", "Sorry, I found nobody in beauty.", "추천할 사람이 없습니다.", listed("Zed Quill")]
)
def test_nobody_real_fails_every_check(grade, answer):
    assert len(grade(answer).failed) == 6


@pytest.mark.parametrize("names", [["Mina Seo", "서미나", "Ian"], ["Mina Seo", "Ian", "Ian Yu", "Byul Han"]])
def test_exactly_three_counts_distinct_people(grade, names):
    assert "exactly_three" in grade(listed(*names)).failed


def test_scores_follow_their_definitions(grade):
    assert grade("Mina Seo").semantic_relevance["score"] == pytest.approx(4 / 6 + 0.3)
    assert grade("서미나", KOREAN_AD).semantic_relevance["score"] == pytest.approx(4 / 6 + 0.3)
    assert grade("Ian").semantic_relevance["score"] == 0
    assert grade("Onyu Bae and Maru Chae").evidence_coverage["score"] == 6 / 10
    assert grade("Haon Ryu").evidence_coverage["score"] == 0
    assert grade("Woori Tak, for fitness").groundedness["score"] == 2 / 3
    assert grade("Mina Seo").groundedness["score"] == 2 / 3
    assert grade("서미나는 뷰티를 다룹니다.", KOREAN_AD).groundedness["score"] == 1


@pytest.fixture
def scripted_ollama(monkeypatch):
    """A local server that gives the messages in `replies` in turn, and keeps each request's body."""
    replies, requests = [], []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            requests.append(self.rfile.read(int(self.headers["Content-Length"])))
            message = {"role": "assistant", "content": "", **replies.pop(0)}
            body = {
                "/api/chat": {"message": message, "done": True, "done_reason": "stop"},
                "/v1/chat/completions": {"choices": [{"index": 0, "message": message, "finish_reason": "stop"}]},
            }[self.path]
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps({"model": "m", **body}).encode())

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        monkeypatch.setenv("OLLAMA_HOST", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("OPENAI_BASE_URL", f"http://127.0.0.1:{server.server_port}/v1")
        monkeypatch.setenv("OPENAI_API_KEY", "unused")
        monkeypatch.delenv("INFLUENCER_MODEL", raising=False)
        yield replies, requests
        server.shutdown()


def test_the_agent_runs_its_tools_then_must_answer_and_repeats_its_requests_exactly(load, scripted_ollama):
    replies, requests = scripted_ollama
    calls = [
        {"tool_calls": [{"function": {"name": "search_influencers_by_category", "arguments": {"category": category}}}]}
        for category in ("sunscreen", "beauty", "beauty")
    ]
    load("agent")._agent.cache_clear()
    replies += [*calls, {"content": "설미나"}] * 2
    assert [load("agent").recommend(**KOREAN_AD) for _ in range(2)] == ["설미나"] * 2
    assert requests[:4] == requests[4:]
    assert [len(json.loads(body).get("tools", [])) for body in requests[:4]] == [5, 5, 5, 0]
    assert b"One of: beauty, fashion" in requests[0]
    last = json.loads(requests[-1])
    assert last["options"]["temperature"] == 0
    refusal, listing, _ = (message["content"] for message in last["messages"] if message["role"] == "tool")
    assert refusal.startswith("Error")
    assert "설미나: 뷰티/패션" in listing


def test_the_agent_takes_an_openai_compatible_server(load, scripted_ollama, monkeypatch):
    replies, requests = scripted_ollama
    monkeypatch.setenv("INFLUENCER_MODEL", "openai/other")
    load("agent")._agent.cache_clear()
    replies.append({"content": "Mina Seo"})
    assert load("agent").recommend(**AD) == "Mina Seo"
    assert json.loads(requests[0])["model"] == "other"


@pytest.mark.parametrize("model", ["ollama/small", "openai/other"])
def test_the_pipeline_replaces_invented_and_repeated_names(load, grade, scripted_ollama, monkeypatch, model):
    replies, _ = scripted_ollama
    monkeypatch.setenv("INFLUENCER_MODEL", model)
    load("pipeline").model.cache_clear()
    names, reasons = ["Zed Quill", "Mina Seol", "mina seol"], ["Famous.", " Knows\nlips."]
    picks = f"<plan>-</plan><names>{json.dumps(names)}</names><reasons>{json.dumps(reasons)}</reasons>"
    replies += [{"content": "<categories>Beauty</categories>"}, {"content": picks}]
    answer = load("pipeline").recommend(**AD)
    assert answer.splitlines()[0].endswith("makeup lessons. Knows lips.")
    assert "Famous" not in answer
    assert grade(answer).failed == {"competitor_check"}
