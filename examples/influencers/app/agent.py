"""A ReAct agent that recommends three influencers for an advertisement."""

from collections.abc import Callable
from functools import cache
from typing import Any

from catalog import CATEGORIES, language_of
from langchain.agents import create_agent
from langchain.agents.middleware import ModelCallLimitMiddleware, ModelRequest, ModelResponse, wrap_model_call
from langchain_core.language_models import BaseChatModel
from langchain_core.tools import StructuredTool
from settings import LANGUAGE_NAMES, chosen_model, read_arguments
from tools import Tools

MAX_MODEL_CALLS = 4
MAX_OUTPUT_TOKENS = 300

SYSTEM_PROMPT = f"""You recommend influencers to advertisers.
First call search_influencers_by_category. The categories are: {", ".join(CATEGORIES)}.
Then pick exactly three people from the result. Avoid anyone who advertised a competitor.
Answer with a numbered list of three lines, each with the name, category, followers and a short reason.
Use only names and numbers from tool results."""

REQUEST = """Concept: {concept}
Item: {item}
Brand: {brand}
Search by the item's category, then recommend the best three influencers in {language}."""


def recommend(concept: str, item: str, brand: str) -> str:
    language = language_of(concept, item)
    request = REQUEST.format(concept=concept, item=item, brand=brand, language=LANGUAGE_NAMES[language])
    state = _agent(language).invoke({"messages": [{"role": "user", "content": request}]})
    return str(state["messages"][-1].text)


@cache
def _agent(language: str) -> Any:
    tools = Tools(language)
    functions: list[Callable[..., str]] = [
        tools.search_influencers_by_category,
        tools.search_influencers_by_platform,
        tools.search_influencers_by_followers,
        tools.get_influencer_details,
        tools.calculate_match_score,
    ]
    middleware: list[Any] = [
        _answer_in_time,
        ModelCallLimitMiddleware(run_limit=MAX_MODEL_CALLS, exit_behavior="error"),
    ]
    return create_agent(
        _model(),
        [StructuredTool.from_function(function, handle_tool_error=True) for function in functions],
        system_prompt=SYSTEM_PROMPT,
        middleware=middleware,
    )


@wrap_model_call
def _answer_in_time(request: ModelRequest, call: Callable[[ModelRequest], ModelResponse]) -> ModelResponse:
    """The last call offers no tools: a small model can go on calling them for ever."""
    is_last = sum(message.type == "ai" for message in request.messages) == MAX_MODEL_CALLS - 1
    return call(request.override(tools=[]) if is_last else request)


def _model() -> BaseChatModel:
    provider, name = chosen_model()
    if provider == "openai":
        from langchain_openai import ChatOpenAI

        return ChatOpenAI(model=name, temperature=0, max_completion_tokens=MAX_OUTPUT_TOKENS, use_responses_api=False)
    from langchain_ollama import ChatOllama

    return ChatOllama(model=name, temperature=0, num_predict=MAX_OUTPUT_TOKENS)


if __name__ == "__main__":
    print(recommend(**read_arguments()))
