"""Personal data and keys in normalised text, found by their form."""

import re
from collections.abc import Callable, Iterator

# The look-ahead spares most places every other test.
_START, _END = r"(?=[\d(+])(?<![A-Za-z\d_])(?<!\d[-.])", r"(?![A-Za-z\d]|[-.]\d)"
_MONTH_AND_DAY = r"(?:0[1-9]|1[0-2])(?:0[1-9]|[12]\d|3[01])"
_GAP = r"(?: ?[-.·] ?| )?"
_LETTERS = "A-Za-zÀ-ÖØ-öø-ɏ"
_PHONES = (
    r"\+[1-9]\d{0,2}[ .-]?\(?\d{1,4}\)?(?:[ .-]?\d){6,10}",
    rf"(?:01[016789]\)?|82[ -]?0?10){_GAP}\d{{3,4}}{_GAP}\d{{4}}|0[789]0\d{{8}}",  # Korean and Japanese mobiles.
    r"\(?0[1-9]\d{0,2}(?:\) ?|[ .-])\d{3,4}[ .-]\d{4}",
    r"(?:1[ .-])?(?:\([2-9]\d\d\) ?|[2-9]\d\d[ .-])\d{3}[ .-]\d{4}",
    r"1[3-9]\d[ -]?\d{4}[ -]?\d{4}",  # Chinese mobiles.
)
_PATTERNS = {
    "email": rf"(?<![{_LETTERS}\d._%+-])[{_LETTERS}\d._%+-]++@(?:[{_LETTERS}\d-]{{1,63}}+\.){{1,8}}[A-Za-z]{{2,}}",
    "national_id": rf"{_START}(?:\d\d{_MONTH_AND_DAY}(?: ?- ?| )?[1-8]\d{{6}}"  # Korea.
    rf"|[1-8]\d{{5}}(?:19|20)\d\d{_MONTH_AND_DAY}\d{{3}}[\dXx]"  # China.
    rf"|(?!000|666|9)\d{{3}}-(?!00)\d\d-(?!0000)\d{{4}}){_END}",  # United States.
    "card": rf"{_START}(?:[2-69]\d{{3}}(?:[ -]?\d{{4}}){{3}}|3[47]\d\d[ -]?\d{{6}}[ -]?\d{{5}}){_END}",
    "phone": rf"{_START}(?:{'|'.join(_PHONES)}){_END}",
    # The store puts a marker in place of the keys that it knows.
    "api_key": r"(?=[-\[srgxAh])(?:\[redacted:[^\]\s]{1,40}\]|-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----|(?<![A-Za-z\d_-])"
    r"(?:sk-(?=[\w-]{0,200}\d)|[sr]k_live_|gh[pousr]_|github_pat_|xox[abpr]-|AIza|hf_|gsk_)[A-Za-z\d_-]{20,}"
    r"|(?<![A-Z\d])AKIA[A-Z\d]{16})",
}


def passes_luhn(number: str) -> bool:
    digits = [int(digit) for digit in reversed(number) if digit.isdecimal()]
    return (sum(digits[::2]) + sum(sum(divmod(2 * digit, 10)) for digit in digits[1::2])) % 10 == 0


_CONFIRMATIONS: dict[str, Callable[[str], bool]] = {"card": passes_luhn}
KINDS = tuple(_PATTERNS)


def personal_data(text: str, kind: str) -> Iterator[str]:
    return (found[0] for found in find_personal(text, kind))


def find_personal(text: str, kind: str) -> Iterator[re.Match[str]]:
    """Each match has its place in `text`."""
    if kind == "email" and "@" not in text:
        return
    text = re.sub(r"[‒–—―ー](?= ?\d)", "-", text)
    if "\\" in text:
        # In JSON text, the letters of an escape would seem to be joined to what follows.
        text = re.sub(r"\\(?:u[\da-fA-F]{4}|[nrt])", lambda escape: "\n" * len(escape[0]), text)
    confirm = _CONFIRMATIONS.get(kind, bool)
    pattern, start = re.compile(_PATTERNS[kind]), 0
    while found := pattern.search(text, start):
        if confirm(found[0]):
            yield found
            start = found.end()
        else:  # A number just before a card's must not hide it.
            start = found.start() + 1
