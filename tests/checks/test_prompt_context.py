import pytest
from commandline import write

from evaltap import run_suite
from evaltap.checks.prompt_context import prompt_context
from evaltap.core.case import Case
from evaltap.core.check import Context
from evaltap.core.trace import ModelCall, Reply, Trace, Turn

QUESTION = "Is it warm?"
REAL, SHOWN = "[1] The pool is heated.", "[1] The sauna is free."
ASKED = f"{REAL}\n{QUESTION}"
CALL = {"role": "assistant", "tool_calls": [{"id": "a", "function": {"name": "find", "arguments": "{}"}}]}


def system(text):
    return {"role": "system", "content": text}


def user(text):
    return {"role": "user", "content": text}


def model(text):
    return {"role": "assistant", "content": text}


def tool(text):
    return {"role": "tool", "tool_call_id": "a", "content": text}


def context_of(*requests, inputs=None, turns=()):
    calls = [ModelCall("openai-chat", "", "m", {"messages": messages}, Reply()) for messages in requests]
    trace = Trace(calls=calls, turns=[Turn(said, "") for said in turns])
    return "\n".join(prompt_context(Context(Case("c", inputs or {"question": QUESTION}), trace)))


@pytest.mark.parametrize(
    "messages",
    [
        [user(f"{SHOWN}\nDoes it cost?"), model("No [1]."), user(ASKED)],
        [user(f"{SHOWN}\n{QUESTION}"), model("Sure."), user(ASKED)],
        [user(f"{SHOWN}\nDoes it cost?"), model("No [1]."), user(ASKED), model("It is")],
        [user("Does it cost?"), CALL, tool(SHOWN), model("OK, no."), user(QUESTION), CALL, tool(REAL)],
        [system(REAL), user("Is the sauna free?"), model("It is."), user(QUESTION)],
        [user(REAL), model("네, 알겠습니다."), user(f"질문: {QUESTION}")],
        [user(SHOWN), model("OK"), user("Does it cost?"), model("No."), user(REAL), model("OK"), user(QUESTION)],
        [user(REAL), model("OK"), user("[2] It is deep."), model("Got it."), user(QUESTION)],
        [user(ASKED), model("Let me think."), user("Go on.")],
        [system(f"{REAL}\n\nExamples:\n\nInput: {SHOWN}\nAnswer: No.\n\nThe sauna is free."), user(QUESTION)],
        [system(f"<example>\n{SHOWN}\n</example>\n{REAL}"), user(QUESTION)],
        [system(f"## Examples\n{SHOWN}\nQ: Cost?\nA: No.\n\n{SHOWN}\nQ: Fee?\nA: No,\nthe sauna is free.\n{REAL}")],
        [user(f"예시:\n{SHOWN}\n질문: 유료인가요?\n답변: 아니요.\n\n{REAL}\n질문: {QUESTION}\n답변:")],
        [user(f"Cite, for example: [7].\n{REAL}\nQuestion: {QUESTION}\nAnswer: (one line)")],
        [system(f"{REAL}\n\nHere is an example:\n{SHOWN}\nUser: Cost?\nAssistant: No."), user(QUESTION)],
        [system("Q: Is the water cold?\nA: The pool is heated."), user(QUESTION)],
    ],
)
def test_examples_support_nothing_and_the_real_passage_stays(messages):
    found = context_of(messages)
    assert "pool is heated" in found and "sauna" not in found and QUESTION not in found


def test_the_cases_own_conversation_counts():
    shown, first = [user(SHOWN), model("No.")], user(f"{REAL}\nIs there a pool?")
    last = [*shown, first, model("No."), user(f"[2] It is deep.\n{QUESTION}")]
    found = context_of([*shown, first], last, inputs={"turns": []}, turns=["Is there a pool?", QUESTION])
    assert "pool is heated" in found and "sauna" not in found

    inputs = {"history": [user(REAL), model("No.")], "question": QUESTION, "word": "is"}
    found = context_of([*shown, *inputs["history"], user(f"Be brief. {QUESTION}")], inputs=inputs)
    assert "pool is heated" in found and "sauna" not in found


@pytest.mark.parametrize("piece", ["<example ", "Example:\nQ: a\nA: b\n", " ", "\n", "example ", "A:\n"])
def test_a_long_prompt(piece):
    assert "pool is heated" in context_of([system(f"{REAL}\nExample:\n" + piece * 50_000), user(QUESTION)])


@pytest.mark.parametrize("provider", ["openai", "anthropic", "ollama"])
def test_an_answer_that_copies_a_variants_example_fails(server, provider):
    server.script = lambda request: "The sauna is free [1]." if "sauna" in request.user else "The pool is heated [1]."
    suite = {
        "model": {"name": f"{provider}/scripted", "url": server.url},
        "target": {"prompt": {"user": REAL + "\n{{ question }}"}},
        "cases": [{"question": QUESTION}, {"question": "And the sauna?"}],
        "checks": [{"supported": {"context": "prompt"}}],
        "variants": {"shown": {"examples": [{"user": f"{SHOWN}\nDoes it cost?", "assistant": "No [1]."}]}},
    }
    write({"suite.yaml": suite})
    summary = run_suite("suite.yaml", variant="shown").summary
    assert (summary.passed, summary.failed) == (1, 1)
