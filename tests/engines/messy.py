"""Seeded streams of JSON messages, most of them good, and the others odd or bad in every way that comes to mind."""

import json
import random

from stream_cp.transports.base import Record

SPACES = [chr(code) for code in range(0x3100) if chr(code).isspace()] + ["\u200b", "\ufeff", "\u180e"]
ODD_VALUES = [
    *("null", "true", "false", "0", "-0", "-0.0", "1.0", "17", "-3"),
    *("1e2", "1E-400", "1e38", "3.5e38", "1e39", "1e400", "01", "1.", ".5", "+1", "-", "NaN", "Infinity"),
    *("0.12345678", "12345678", "-1234.567", "123456789", "9007199254740993", "18446744073709551616"),
    *("[]", "{}", "[1]", "[1,2]", "[1,2,3]", "[null,true]", "[[1,2]]", "[1,2,]", "tru"),
    *(
        json.dumps(text)
        for text in ("", "NA", " n/a ", "-999", "1.5", "1,5", "$3", "é", "😀", 'a"b\\', "\0", "\x7f")
    ),
    *(json.dumps(f"{space}short{space}") for space in SPACES),
    *('"\\ud800"', '"\\ud83d\\ude00"', '"\\x"', '"\t"', '{"a":{"b":[1,{"c":null}]}}'),
    *(json.dumps(letter * length, ensure_ascii=False) for letter in "xé" for length in (255, 256, 257, 2001)),
    "1" * 70,
    "1" * 5000,
    "[" * 20 + "]" * 20,
    "[" * 2000 + "]" * 2000,
]
HEADERS = [("traceparent", b"00-1"), ("TraceState", None), ("other", b"x"), ("X-B3-TraceId", b"7")]


class Fields(list):
    """An object's pairs of key and value, which may repeat a key. A value is JSON text, or another of these."""

    @classmethod
    def of(cls, value):
        if isinstance(value, dict):
            return cls((json.dumps(key), cls.of(each)) for key, each in value.items())
        return json.dumps(value, ensure_ascii=False)

    def text(self, gap):
        pairs = (f"{key}:{gap}{each.text(gap) if isinstance(each, Fields) else each}" for key, each in self)
        return "{" + f",{gap}".join(pairs) + "}"


def records(topic, messages, seed):
    rng = random.Random(seed)
    return [
        Record(
            topic,
            _spoilt(message, rng) if rng.random() < 0.4 else Fields.of(message).text("").encode(),
            rng.choice([None, b"", b"%d" % offset]),
            rng.sample(HEADERS, 2) if rng.random() < 0.1 else (),
            rng.choice([None, 1000.0 + offset / 1000]),
            0,
            offset,
        )
        for offset, message in enumerate(messages)
    ]


def _spoilt(message, rng):
    whole = Fields.of(message)
    fields = rng.choice([whole, *(each for _, each in whole if isinstance(each, Fields))])
    at, odd = rng.randrange(len(fields)), rng.choice(ODD_VALUES)
    key, value = fields[at]
    match rng.randrange(12):
        case 0:
            del fields[at]
        case 1:
            fields.insert(
                rng.randrange(len(fields)), (rng.choice([key, '"extra"', '"features"', '"\\u0069d"']), odd)
            )
        case 2:
            rng.shuffle(fields)
        case 3:
            fields[at] = rng.choice([key.upper(), f'"\\u{ord(key[1]):04x}{key[2:]}']), value
        case 4:
            data = bytearray(whole.text("").encode())
            data[rng.randrange(len(data))] = rng.randrange(256)
            return bytes(data)
        case 5:
            data = whole.text("").encode()
            return rng.choice(
                [None, b"", data[: rng.randrange(len(data))], data + b"x", b"\xef\xbb\xbf" + data]
            )
        case _:
            fields[at] = key, odd
    return whole.text(rng.choice(["", "", " ", "\n\t"])).encode()
