"""Seeded damage to valid files: to their bytes, and to the values of the JSON in them."""

import json

PIECES = [
    *(bytes([each]) for each in b"\0\r\n\t \"',;:[]{}\\#&*!|>-?%@`=<\xff\xc3\x1b"),
    *(
        each.encode()
        for each in ("\ufeff", "\u2028", "\x85", "한", "²", "٣", "😀", "```", "---\n", "<<: ", "*a", "&a ")
    ),
    *(b"\xff\xfe", b"\xed\xa0\x80", b"\\ud800", b"\\u0000", b"\\U99999999", b"1e999", b"NaN", b"null", b"data: "),
    *(b"!!binary ", b"!!set ", b"!!int ", b"!!float ", b"0x", b"0o9", b"1_0", b"1:2:3", b"2024-13-45", b"sep=;\n"),
    *(b"9" * 5_000, b"[" * 3_000, b'{"a":' * 3_000, b'"' * 3_001, b" " * 20_000, b"x" * 140_000),
]
VALUES = [
    *(None, True, False, 0, -1, 1, 0.5, 2**31, 2**63, -(2**63) - 1, 10**400, 1e308, -1e308, float("nan"), float("inf")),
    *("", " ", "x", "\0", "\ud800", "한", "²", "9" * 5_000, "{", "pass", "error"),
    *([], [[]], [None], [1, "a"], [{}], {}, {"": None}, {"$list": 1}, {"$value": []}, {"type": []}),
    json.loads("[" * 150 + "]" * 150),
]


def mutant(data, random):
    for _ in range(random.choice([1, 1, 1, 2, 4])):
        data = random.choice([_with_other_value, _with_other_bytes])(data, random)
    return data


def _with_other_bytes(data, random):
    start = random.randint(0, len(data))
    end = start + random.choice([0, 0, 1, 1, 4, 40, len(data)])
    elsewhere = random.randint(0, len(data))
    middle = random.choice([b"", random.randbytes(1), data[elsewhere : elsewhere + 60], *random.sample(PIECES, 4)])
    return data[:start] + middle + data[end:]


def _with_other_value(data, random):
    """In the whole file if that is JSON, or else in one of its lines."""
    for lines in ([data], data.split(b"\n")):
        for at in random.sample(range(len(lines)), len(lines)):
            prefix = b"data: " if lines[at].startswith(b"data: ") else b""
            try:
                root = [json.loads(lines[at].removeprefix(prefix))]
                holder, key = random.choice(list(_places(root)))
                if holder is not root and random.random() < 0.2:
                    del holder[key]
                else:
                    holder[key] = random.choice(VALUES)
                lines[at] = prefix + json.dumps(root[0]).encode()
            except (ValueError, RecursionError):
                continue
            return b"\n".join(lines)
    return _with_other_bytes(data, random)


def _places(holder):
    for key, value in holder.items() if isinstance(holder, dict) else enumerate(holder):
        yield holder, key
        if isinstance(value, dict | list):
            yield from _places(value)
