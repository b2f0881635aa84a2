import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from evaltap.core.jsondata import to_json
from evaltap.core.secrets import Secrets

KEY = "sk-test-4fA9+x/Qm27LpZr81"
KEYS = st.text('ab1-/+"\\암호', min_size=8, max_size=30).map(lambda tail: f"K{tail}")


def knowing(key):
    secrets = Secrets()
    secrets.add(key)
    return secrets


@given(KEYS, st.text("xy \n"), st.text("xy \n"))
def test_a_masked_key_is_gone_and_its_holder_gets_it_back(key, before, after):
    data = to_json(before + key + after)
    masked = knowing(key).mask(data)
    assert key not in json.loads(masked)
    assert (knowing(key).unmask(masked), Secrets().unmask(masked)) == (data, masked)


@given(KEYS, st.integers(0, 30), st.sampled_from(["", "\n", '"', "앎"]))
def test_masking_a_clipped_key_leaves_valid_json(key, length, after):
    masked = json.loads(knowing(key).mask(to_json([key[:length] + after, 1])))
    assert masked[1] == 1
    assert length < 16 or key[:16] not in masked[0]


@pytest.mark.parametrize(
    ("url", "headers"),
    [
        ("http://m/", {"Authorization": f"Bearer {KEY}"}),
        ("http://m/", {"x-api-key": KEY}),
        ("http://m/?key=sk-test-4fA9%2Bx%2FQm27LpZr81", {}),
        ("http://me:sk-test-4fA9%2Bx%2FQm27LpZr81@m/", {}),
    ],
)
def test_keys_are_learned_from_headers_and_urls(url, headers):
    secrets = Secrets()
    secrets.add_request(url, headers)
    assert "4fA9" not in secrets.mask_text(f"{KEY} {url}")


def test_stand_ins_and_paths_are_not_keys():
    secrets = Secrets()
    secrets.add_environment({"A_API_KEY": "placeholder", "B_TOKEN": "12345678", "C_SECRET": "/run/c", "D_TOKEN": KEY})
    assert secrets.mask_text(f"placeholder 12345678 /run/c {KEY}").startswith("placeholder 12345678 /run/c [redacted:")
