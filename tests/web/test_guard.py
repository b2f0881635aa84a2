import pytest
import requests
from dashboards import serving

from evaltap.web.guard import is_loopback


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({}, 200),
        ({"Host": "localhost:1"}, 200),
        ({"Host": "other.example"}, 403),
        ({"Host": "127.0.0.1.other.example"}, 403),
        ({"Origin": "http://other.example"}, 403),
    ],
)
def test_reading_needs_our_host(dashboard, headers, status):
    reply = requests.get(dashboard, headers=headers)
    assert reply.status_code == status
    assert reply.headers["Content-Security-Policy"].startswith("default-src 'none'")


@pytest.mark.parametrize("origin", [None, "null", "http://other.example", "http://127.0.0.1:1"])
def test_writing_needs_our_origin(dashboard, stored, origin):
    address = f"{dashboard}/runs/{stored.before.id}/label?check=equals&by=x&case=0"
    assert requests.post(address, {"verdict": "pass"}, headers={"Origin": origin}).status_code == 403


def test_a_token_is_asked_for_and_then_kept_in_a_cookie():
    with serving("--token") as link:
        address = link.partition("?")[0]
        for wrong in (address, f"{address}?token=틀림", f"{address}static/style.css"):
            assert requests.get(wrong).status_code == 403
        session = requests.Session()
        entered = session.get(link)
        assert (entered.status_code, entered.url) == (200, address)
        assert session.get(f"{address}compare").status_code == 200


def test_every_other_address_needs_a_token():
    assert all(map(is_loopback, ["127.0.0.1", "127.8.0.1", "::1", "localhost"]))
    assert not any(map(is_loopback, ["0.0.0.0", "::", "", "192.0.2.1", "laptop", "localhost.example"]))
