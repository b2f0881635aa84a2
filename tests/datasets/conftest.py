from pathlib import Path

import pytest

from evaltap.core.errors import InputError
from evaltap.datasets import read_cases


@pytest.fixture
def read():
    """Save text as a file and read its cases."""

    def read(name, text, encoding="utf-8", **options):
        Path(name).write_bytes(text.encode(encoding))
        return read_cases(Path(name), **options)

    return read


@pytest.fixture
def refusal(read):
    def refusal(*arguments, **options):
        with pytest.raises(InputError) as caught:
            read(*arguments, **options)
        return str(caught.value)

    return refusal
