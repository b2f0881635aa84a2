import os
import signal
from pathlib import Path

import pytest
from hypothesis import settings
from scripted_server import ScriptedServer

from evaltap.usercode.loading import forget_imports

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")

# A shell starts a background job with Ctrl-C ignored, and the tests that send one would wait for ever.
signal.signal(signal.SIGINT, signal.default_int_handler)

# Set before any framework is imported: none of them may phone home.
os.environ.update(
    DO_NOT_TRACK="1",
    LANGSMITH_TRACING="false",
    LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS="True",
    LITELLM_LOCAL_MODEL_COST_MAP="True",
    OPENAI_AGENTS_DISABLE_TRACING="1",
    PYDANTIC_AI_NO_BANNER="1",
    PYDANTIC_AI_NO_VERSION_CHECK="1",
)


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    """Each test works in its own folder, with its own store and none of the developer's keys or servers."""
    monkeypatch.chdir(tmp_path)
    for name in list(os.environ):
        if name.startswith(("OPENAI_API", "OPENAI_BASE", "ANTHROPIC_", "OLLAMA_", "GEMINI_", "EVALTAP_HOME")):
            monkeypatch.delenv(name)
    yield
    forget_imports()


@pytest.fixture(scope="session")
def reference_data():
    folder = os.environ.get("EVALTAP_REFERENCE_DATA")
    if not folder:
        pytest.skip("EVALTAP_REFERENCE_DATA does not name the folder of public reference data")
    return Path(folder)


@pytest.fixture
def server():
    """A model server that echoes the user's text until the test assigns `server.script`."""
    with ScriptedServer() as running:
        yield running
