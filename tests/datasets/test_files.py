from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from evaltap.core.errors import InputError
from evaltap.datasets import read_text


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        *[("질문,정답\n수도,서울\n", encoding) for encoding in ("utf-8", "utf-8-sig", "utf-16", "utf-32", "cp949")],
        ("q\n네\n", "cp949"),
        ("q\n미스터빈\n", "cp949"),
        ("q;a\nGröße?;Müller\n", "cp1252"),
        ("質問,答え\n日本の首都は?,東京\n", "cp932"),
        ("问题,答案\n中国的首都是哪里,北京\n", "gbk"),
        ("q\nДопи Подаве\n", "utf-8"),
        ("# coding: cp1252\né", "utf-8"),
    ],
)
def test_encodings(text, encoding):
    Path("a").write_bytes(text.replace("\n", "\r\n").encode(encoding))
    assert read_text(Path("a")) == text


@given(st.text(st.characters(codec="utf-8", exclude_characters="\r\ufeff")))
def test_valid_utf8_is_never_taken_for_another_encoding(text):
    Path("a").write_bytes(text.encode())
    assert read_text(Path("a")) == text


def test_an_encoding_we_do_not_read_is_refused():
    Path("a").write_bytes("q\nПривет как дела\n".encode("cp1251"))
    with pytest.raises(InputError, match="Save it as UTF-8"):
        read_text(Path("a"))


def test_files_that_cannot_be_read():
    Path("big").write_text("abc")
    for name, cause in [("gone", "gone: There is no such file"), (".", "cannot be read"), ("big", "larger than")]:
        with pytest.raises(InputError, match=cause):
            read_text(Path(name), 2 if name == "big" else 10**6)
