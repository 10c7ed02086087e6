"""Which columns are text, and how a text becomes words and n-grams."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stream_cp.errors import UserError
from stream_cp.messages.features import FeatureReader
from stream_cp.model.schema import MAX_TEXT_LENGTH, Rows
from stream_cp.model.text import layer
from stream_cp.model.text.layer import TextLayer
from stream_cp.model.text.ngrams import Terms
from stream_cp.model.text.words import words
from stream_cp.tables.suspicions import suspicions
from tests.text.samples import frame, in_han, rows

ROWS = 300
TICKETS = frame(ROWS)
FIRST, LAST = (
    ["Anna", "Ben", "Carla", "Dev", "Elif", "Femi", "Goran", "Hana"],
    ["Ito", "Khan", "Lopez", "Meyer", "Novak", "Okafor", "Park"],
)
NAMES = [f"{LAST[n % 7]}, Mrs. {FIRST[n % 8]} {FIRST[n // 8 % 8]}" for n in range(ROWS)]


def kind_of(values, **columns):
    return rows(TICKETS[["intent"]].assign(column=values), **columns).schema.features[0].kind


def as_rows(*texts):
    return Rows(np.empty((len(texts), 0)), np.array(texts, object)[:, None])


@pytest.mark.parametrize(
    "values",
    [
        TICKETS.message,
        TICKETS.message.str.upper(),
        TICKETS.message.str.title(),
        TICKETS.message.map(in_han),
        TICKETS.message.where(TICKETS.index % 10 == 0),
        TICKETS.message.map(lambda text: f"<p>{text}</p>"),
        TICKETS.message.map(lambda text: " ".join(text.lower().split()[:4])),
    ],
    ids=["plain", "upper case", "title case", "no spaces", "mostly empty", "markup", "short"],
)
def test_sentences_are_text(values):
    assert kind_of(values) == "text"


@pytest.mark.parametrize(
    "values",
    [
        ["Neither agree nor disagree with the statement above", "I do not agree with this at all"] * 150,
        [f"head of department {chr(97 + n % 25)}" for n in range(ROWS)],
        [f"{FIRST[n % 8]} {LAST[n % 7]}" for n in range(ROWS)],
        NAMES,
        [f"{n} North {LAST[n % 7]} Street, Springfield" for n in range(ROWS)],
        [f"{n:08x}-ab12-cd34-ef56" for n in range(ROWS)],
        [f"https://shop.example/help/my-late-parcel/{n}" for n in range(ROWS)],
        [chr(0x4E00 + n) + "小明" for n in range(ROWS)],
    ],
    ids=["few answers", "job titles", "names", "long names", "addresses", "ids", "links", "Han names"],
)
def test_categories_names_and_ids_are_not(values):
    assert kind_of(values) == "category"


def test_flags_overrule_the_guess_and_a_warning_points_to_them():
    assert kind_of(NAMES, text=("Column",)) == "text"
    assert kind_of(TICKETS.message, category=("column",)) == "category"
    with pytest.raises(UserError, match="both --category and --text"):
        kind_of(NAMES, text=("column",), category=("column",))
    [warning] = suspicions(rows(TICKETS.assign(name=[f"{name} {n}" for n, name in enumerate(NAMES)])))
    assert warning.endswith("give --text name")


def test_a_file_and_an_event_cut_a_long_text_at_the_same_place():
    long = " é😀 word" * 1000
    data = rows(pd.concat([TICKETS, TICKETS[:1].assign(message=long)]))
    reader = FeatureReader(data.schema)
    from_event = reader.rows([reader.values({"message": long, "channel": "chat"})]).categories[0, 0]
    assert from_event == data.rows.categories[-1, 0] == long.strip()[:MAX_TEXT_LENGTH]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Can't PAY!", ["can", "'", "t", "pay", "!"]),
        ("Straße ＡＢ cafe\u0301😀", ["strasse", "ab", "café", "😀"]),
        ("荷物が届かab 私", ["荷物", "物が", "が届", "届か", "ab", "私"]),
        ("मेरा पार्सल", ["मेरा", "पार्सल"]),
        ("a\ud800é", ["a", "?", "é"]),
        (None, [""]),
    ],
)
def test_words(text, expected):
    assert words(text) == expected


@given(st.text(st.characters(codec="ascii")))
def test_the_fast_path_for_ascii_splits_as_the_general_one_does(text):
    assert [*filter(None, words(text)), "é"] == words(f"{text} é")


def test_the_keys_that_stored_models_hold_never_change():
    terms = Terms.of(["to be"], 0)
    # Two words, a pair, and the runs " t", "to", "o ", " to", "to " and " to " with their like in "be".
    assert len(terms.keys) == 2 + 1 + 2 * 6
    assert int(terms.keys.sum()) == -8020116701583158580
    assert not set(terms.keys) & set(Terms.of(["to be"], 1).keys)


def test_a_full_layer_makes_room_for_new_words_by_dropping_those_that_weigh_least(monkeypatch):
    monkeypatch.setattr(layer, "_MOST_NGRAMS", 500)
    full = TextLayer.blank(as_rows(*TICKETS.message), (0,), 2)
    full.weights[:400, 0] = 1
    grown = full.grown(as_rows("zqzq", "zqzq", "once"))

    assert len(full.keys) == len(grown.keys) == 500
    assert set(full.keys[:400]) == set(grown.keys[grown.weights[:, 0] == 1])
    [bags] = grown.bags(as_rows("zqzq", "once"))
    assert bags.unknown[0] == 0 < bags.unknown[1]
