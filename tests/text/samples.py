"""Made-up support messages, as frames and as rows."""

import numpy as np
import pandas as pd

from examples.support_messages import tickets
from stream_cp.settings.tables import Columns
from stream_cp.tables.inference import labelled
from stream_cp.tables.table import Table

ODD_TEXTS = [
    "",
    "   ",
    None,
    "my parcel is late " * 20_000,
    "x" * 100_000,
    "😀🎉 👩‍👩‍👧",
    "my parcel 荷物が届かない посылка الطرد पार्सल",
    "<script>alert(1)</script> **my card** &amp; [x](y)",
    "\x00\x1b[31m\u202e",
    12345,
]


def frame(count, seed=0, vouchers=0.0):
    return pd.DataFrame(tickets(count, seed, vouchers))


def rows(table, schema=None, **columns):
    return labelled(Table.from_frame(table), Columns(label="intent", **columns), schema)


def in_han(text):
    """The same message as if in a language without spaces: each word becomes two Han characters."""
    codes = (sum(at * ord(letter) for at, letter in enumerate(word, 1)) for word in text.lower().split())
    return "".join(chr(0x4E00 + code % 5000) + chr(0x6200 + code % 701) for code in codes)


def tolerance(delta, *counts):
    """Three standard errors of a coverage that was calibrated and measured on so many rows."""
    return 3 * np.sqrt(delta * (1 - delta) * sum(1 / count for count in counts))
