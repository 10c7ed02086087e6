from stream_cp.messages.dead_letters import dead_letter, described, original, size
from stream_cp.transports.base import MAX_RECORD_BYTES, Record


def test_a_dead_letter_keeps_the_bytes_and_names_the_cause_and_source():
    event = Record("events", b"\xff{", b"k", [("traceparent", b"t")], partition=2, offset=7)
    letter = dead_letter(event, "not JSON", "dead")
    assert described(letter) == {
        "cause": "not JSON",
        "topic": "events",
        "partition": "2",
        "offset": "7",
        "key": "k",
        "value": "\\xff{",
    }
    assert original(letter) == Record("events", b"\xff{", b"k", [("traceparent", b"t")])


def test_a_letter_too_large_to_send_is_cut_says_so_and_is_not_sent_again():
    letter = dead_letter(Record("events", b"x" * 2_000_000, partition=0, offset=1), "too large", "dead")
    assert size(letter) <= MAX_RECORD_BYTES
    assert (described(letter)["truncated"], described(letter)["offset"]) == ("2000000", "1")
    assert original(letter) is None
