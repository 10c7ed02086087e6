//! Runs the fuzz targets' checks on their seeds, and on every input that is one byte away from a seed.
//!
//! An input on which the fuzzer fails belongs among the seeds.

mod checks {
    pub mod json;
    pub mod record_format;
    pub mod words;
}

use std::fs;
use std::path::Path;

#[test]
fn the_json_decoder_agrees_with_serde_json() {
    check_seeds("json", checks::json::check);
}

#[test]
fn records_are_read_and_written_again_unchanged() {
    check_seeds("record_format", checks::record_format::check);
}

#[test]
fn ascii_text_is_split_into_words() {
    check_seeds("words", checks::words::check);
}

#[test]
fn every_short_string_of_number_characters_is_read_as_serde_json_reads_it() {
    const CHARACTERS: &[u8] = b"-.019e/:";
    for length in 1..=5 {
        for choice in 0..CHARACTERS.len().pow(length) {
            let character =
                |place| CHARACTERS[choice / CHARACTERS.len().pow(place) % CHARACTERS.len()] as char;
            let number: String = (0..length).map(character).collect();
            let message = format!(r#"{{"a":{number},"id":"some name"}}"#);
            let is_feature = serde_json::from_str(&number).is_ok_and(|value: f64| (value as f32).is_finite());
            assert_eq!(checks::json::check(message.as_bytes()) > 0, is_feature, "{number}");
        }
    }
}

#[test]
fn a_number_is_read_as_serde_json_reads_it_with_any_length_and_any_place_for_its_point() {
    for length in 1..=10 {
        for (sign, point) in ["", "-"].into_iter().flat_map(|sign| (0..=length + 1).map(move |at| (sign, at)))
        {
            let mut number = "9817263549"[..length].to_owned();
            if point <= length {
                number.insert(point, '.');
            }
            let message = format!(r#"{{"a":{sign}{number},"id":"some name"}}"#);
            let is_valid = point != 0 && point != length;
            assert_eq!(checks::json::check(message.as_bytes()) > 0, is_valid, "{sign}{number}");
        }
    }
}

fn check_seeds(target: &str, check: fn(&[u8]) -> usize) {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("fuzz/seeds").join(target);
    let mut accepted = 0;
    for entry in fs::read_dir(folder).unwrap() {
        let seed = fs::read(entry.unwrap().path()).unwrap();
        accepted += check(&seed);
        for at in 0..seed.len() {
            check(&seed[..at]);
            for byte in *b"\x00\x01\x7f\x80\xff\"0.-,}" {
                check(&[&seed[..at], &[byte], &seed[at + 1..]].concat());
            }
        }
    }
    assert!(accepted > 0, "no seed is valid, so little was checked");
}
