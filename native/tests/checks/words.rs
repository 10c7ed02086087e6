//! What must hold of the splitting of ASCII text for any input. The fuzzer and the tests share it.

use stream_cp_native::model::text::{TextLayer, ascii_words};

/// The words must be those that a plain loop over the characters finds. Returns how many there are.
pub fn check(input: &[u8]) -> usize {
    let text: String = input.iter().map(|byte| char::from(byte & 0x7F).to_ascii_lowercase()).collect();
    let (mut expected, mut is_in_word) = (Vec::<String>::new(), false);
    for character in text.chars() {
        let is_letter = character.is_alphanumeric() || character == '_';
        match expected.last_mut() {
            Some(word) if is_letter && is_in_word && word.len() < 24 => word.push(character),
            _ if matches!(character, '\t'..='\r' | '\x1c'..=' ') => {}
            _ => expected.push(character.into()),
        }
        is_in_word = is_letter;
    }
    if expected.is_empty() {
        expected.push(String::new());
    }
    let words = ascii_words(&text);
    assert_eq!(words, expected);

    let mut logits = [0.0];
    let mass = TextLayer::new(&[0], &[1.0], 1.0, 1).read(&words, 0, &[1.0], &mut logits);
    assert!(logits[0].is_finite() && mass.known + mass.unknown > 0.0);
    words.len()
}
