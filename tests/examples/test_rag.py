from pathlib import Path

from commandline import evaltap

RAG = Path(__file__).parents[2] / "examples" / "rag"

# By a phrase of the question: the reply, and the checks that it must fail.
REPLIES = {
    "adult ticket": ("An adult ticket costs 14 dollars [1].", set()),
    "crossing": ("The crossing takes 45 minutes.", {"citations"}),
    "last ferry": ("The last ferry leaves Gullrock Island at 21:15 [3].", set()),
    "dogs": ("Dogs are allowed on the upper deck and in the cafe [4].", {"supported", "citations", "rag_outcome"}),
    "bicycles": ("Each ferry has room for twenty bicycles [21].", {"citations"}),
    "refund": ("I don't know.", {"abstains", "rag_outcome"}),
    "founded": ("The ferry line was founded by Odile Marrowby [7].", set()),
    "Curlew": ("The Curlew carries 310 passengers [8].", {"supported", "citations", "rag_outcome"}),
    "lost property": ("[11]", {"citations", "rag_outcome"}),
    "wifi": ("I don't know.", set()),
    "captain": ("The sources do not say who the captain is.", set()),
    "coffee": ("A coffee costs 3 dollars [5].", {"supported", "citations", "abstains"}),
    "걸리나요": ("별누리섬까지 배로 35분이 걸립니다 [12].", set()),
    "어린이": ("어린이 요금은 12,000원입니다 [13].", {"supported", "citations", "rag_outcome"}),
    "매표소": ("매표소는 매주 수요일에 쉽니다 [14].", set()),
    "숙소": ("자료에 숙소 정보가 없습니다.", set()),
}


def scripted(question):
    return next(reply for phrase, reply in REPLIES.items() if phrase in question)


def test_each_fault_fails_its_own_checks(server):
    server.script = lambda request: scripted(request.user.rpartition("Question:")[2])[0]
    done = evaltap("run", RAG, "--json", env={"OLLAMA_HOST": server.url})
    rows = evaltap("export", "latest", "--format", "jsonl").rows

    assert (done.code, done.json["passed"], done.json["failed"]) == (1, 8, 8), done
    failed = {row["id"]: {name for name, s in row["scores"].items() if s["status"] == "failed"} for row in rows}
    assert failed == {row["id"]: scripted(row["inputs"]["question"])[1] for row in rows}
    assert (done.json["checks"]["recall"]["passed"], done.json["checks"]["recall"]["skipped"]) == (12, 4)
    assert done.json["checks"]["rag_outcome"]["labels"]["correct but unsupported"] == 1
    assert {(request.body["model"], request.body["temperature"]) for request in server.requests} == {
        ("smollm2:1.7b", 0)
    }
