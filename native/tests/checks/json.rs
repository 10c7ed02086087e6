//! What must hold of the JSON decoder for any input. The fuzzer and the tests share it.

use serde_json::Value;
use stream_cp_native::json::{Columns, Decoder, Layout, StringRule, Target};

const NAME_BYTES: usize = 12;
const CHARACTERS: usize = 5;

/// Each line is a message. Whatever a decoder accepts must be what serde_json reads. Returns how many were accepted.
pub fn check(input: &[u8]) -> usize {
    let mut accepted = 0;
    for layout in [layout(false, true), layout(true, true), layout(false, false)] {
        let mut decoder = Decoder::new(layout.clone());
        for message in input.split(|byte| *byte == b'\n') {
            let mut columns = Columns::default();
            let is_accepted = decoder.decode(message, &mut columns);
            // The template of an earlier message must make no difference.
            assert_eq!(is_accepted, Decoder::new(layout.clone()).decode(message, &mut Columns::default()));
            assert_eq!(columns.numbers.len(), usize::from(is_accepted) * layout.width);
            if is_accepted {
                compare(&serde_json::from_slice(message).expect("it is not JSON"), &layout, &columns);
                accepted += 1;
            }
        }
    }
    accepted
}

fn layout(flat: bool, has_category: bool) -> Layout {
    let numbers = [
        ("a", Target::Number { column: 0 }),
        ("a_name_past_one_word", Target::Number { column: 1 }),
        ("v", Target::Vector { column: 2, width: 2 }),
    ];
    let features = numbers.into_iter().chain(has_category.then_some(("c", Target::String { column: 1 })));
    let category = StringRule::Feature { missing: vec!["NA".into()], most_characters: CHARACTERS };
    Layout {
        names: [("id".into(), Target::String { column: 0 })].into_iter().collect(),
        features: features.map(|(name, target)| (name.into(), target)).collect(),
        flat,
        allows_array: !has_category,
        allows_absent: has_category,
        width: 4,
        strings: vec![StringRule::Name { most_bytes: NAME_BYTES }, category],
        most_bytes: 10_000,
    }
}

fn compare(message: &Value, layout: &Layout, columns: &Columns) {
    let features = if layout.flat { message } else { &message["features"] };
    let numbers = match features {
        Value::Array(numbers) => numbers.iter().collect(),
        _ => vec![&features["a"], &features["a_name_past_one_word"], &features["v"][0], &features["v"][1]],
    };
    let found: Vec<_> = columns.numbers.iter().map(|number| (!number.is_nan()).then_some(*number)).collect();
    assert_eq!(found, numbers.into_iter().map(number).collect::<Vec<_>>());

    let string = |column| columns.strings(column, 2).next().unwrap().map(String::from);
    assert_eq!(string(0), Some(text(&message["id"]).expect("it has no id")));
    let category = text(&features["c"]).filter(|text| layout.features.contains_key("c") && text != "NA");
    assert_eq!(string(1), category.map(|text| text.chars().take(CHARACTERS).collect()));
}

fn number(value: &Value) -> Option<f64> {
    match value {
        Value::Null => None,
        Value::Bool(truth) => Some(f64::from(*truth)),
        _ => Some(value.as_f64().expect("it is not a number")),
    }
}

fn text(value: &Value) -> Option<String> {
    let written = match value {
        Value::Null => return None,
        Value::String(text) => text.clone(),
        _ => value.to_string(),
    };
    let stripped = written.trim_matches(|each: char| each.is_whitespace() || matches!(each, '\x1c'..='\x1f'));
    (!stripped.is_empty()).then(|| stripped.into())
}
