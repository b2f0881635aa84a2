import pytest

from evaltap.core.urls import is_local, ollama_url, public_url


@pytest.mark.parametrize(
    ("host", "url"),
    [
        ("0.0.0.0", "http://127.0.0.1:11434"),
        (":1234", "http://127.0.0.1:1234"),
        ("[::1]", "http://[::1]:11434"),
        ("https://example.com/ollama/", "https://example.com/ollama"),
    ],
)
def test_ollama_host_is_read_as_ollama_s_clients_read_it(host, url):
    assert ollama_url(host) == url


def test_local_servers_are_told_from_hosted_ones():
    assert all(is_local(f"http://{host}/") for host in ("localhost:1", "192.168.0.2", "[::1]", "gpu-box", "a.local"))
    assert not is_local("https://example.com/v1")


def test_a_public_url_has_no_credentials():
    assert public_url("https://me:p@ss@example.com/v1?key=1#x") == "https://example.com/v1"
