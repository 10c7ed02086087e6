//! Single JSON values. Each function reads one from the start of some bytes and gives its length, or declines it.

use jiter::{Jiter, Peek};

use super::StringRule;
use crate::is_python_space;

/// The Python engine has its own limits on depth and on digits. These are well within them.
const MOST_DEPTH: usize = 16;
const MOST_NUMBER_BYTES: usize = 64;

const EACH_BYTE: u64 = u64::MAX / 0xFF;
const TOP_BITS: u64 = EACH_BYTE * 0x80;

/// A feature's number. True and false are 1 and 0, and null is NaN.
#[inline(always)]
pub fn number(bytes: &[u8], into: &mut f64) -> Option<usize> {
    let (value, length) = short_number(bytes).or_else(|| any_number(bytes))?;
    *into = value;
    Some(length)
}

/// A number of up to eight characters after its sign, with no exponent.
///
/// All eight are handled at once as one word, because branches on the sign and the length cannot be predicted.
#[inline(always)]
fn short_number(bytes: &[u8]) -> Option<(f64, usize)> {
    const POWERS_OF_TEN: [f64; 8] = [1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7];
    let window: &[u8; 10] = bytes.first_chunk()?;
    // The next value cannot be started on until this one's length is known, so that comes first, in few steps. It is
    // only a guess until the checks below have passed: the number ends at the first byte outside '.' to '9'. That
    // range also holds '/', which those checks refuse.
    let after_first = u64::from_le_bytes(*window[1..].first_chunk()?);
    let length = 1 + first_marked(at_least(after_first, b':') | !at_least(after_first, b'.'));
    let sign = usize::from(window[0] == b'-');
    let (unsigned, characters) = (&window[sign..], length - sign);
    if (characters == 0) | (characters > 8) | matches!(window[length], b'0'..=b'9' | b'.' | b'e' | b'E') {
        return None;
    }
    // A digit becomes its value, and the bytes after the number become 0.
    let word = u64::from_le_bytes(*unsigned.first_chunk()?) ^ (EACH_BYTE * u64::from(b'0'));
    let word = word & u64::MAX >> (8 * (8 - characters));
    let others = (at_least(word, 10) | word) & TOP_BITS;
    let whole = first_marked(others).min(characters);
    if (whole == 0) | (whole > 1) & (unsigned[0] == b'0') {
        return None;
    }
    let (digits, decimals) = if others == 0 {
        (word, 0)
    } else if others.is_power_of_two() & (unsigned[whole] == b'.') & (whole + 1 < characters) {
        let before_point = (1 << (8 * whole)) - 1;
        (word & before_point | word >> 8 & !before_point, characters - whole - 1)
    } else {
        return None;
    };
    // With zeros shifted in before them, neighbouring digits are joined into twos, fours and then all eight.
    let mut value = digits << (8 * (8 - whole - decimals));
    value = (value * 10 + (value >> 8)) & 0x00FF_00FF_00FF_00FF;
    value = (value * 100 + (value >> 16)) & 0x0000_FFFF_0000_FFFF;
    value = (value * 10_000 + (value >> 32)) & 0xFFFF_FFFF;
    // Both operands are exact, so the quotient is the nearest double, as any correct parser would give.
    let magnitude = f64::from(value as u32) / POWERS_OF_TEN[decimals];
    Some((f64::from_bits(magnitude.to_bits() | (sign as u64) << 63), length))
}

/// Sets the top bit of each ASCII byte that is at least `least`. The other bits mean nothing.
fn at_least(word: u64, least: u8) -> u64 {
    word.wrapping_add(EACH_BYTE * u64::from(0x80 - least))
}

/// The place of the first byte whose top bit is set, or 8.
fn first_marked(word: u64) -> usize {
    ((word & TOP_BITS).trailing_zeros() / 8) as usize
}

#[inline(never)]
fn any_number(bytes: &[u8]) -> Option<(f64, usize)> {
    let mut json = Jiter::new(bytes);
    let value = match json.peek().ok()? {
        Peek::Null => json.known_null().ok().map(|()| f64::NAN)?,
        kind @ (Peek::True | Peek::False) => json.known_bool(kind).ok()?.into(),
        kind => float(&mut json, kind).filter(|value| value.abs() <= f32::MAX.into())?,
    };
    Some((value, json.current_index()))
}

fn float(json: &mut Jiter, kind: Peek) -> Option<f64> {
    let start = json.current_index();
    let value = json.known_float(kind).ok()?;
    (value.is_finite() && json.current_index() - start <= MOST_NUMBER_BYTES).then_some(value)
}

/// Appends a string to `text`, or nothing if it is missing. A whole number counts as its digits.
pub fn string(bytes: &[u8], rule: &StringRule, text: &mut String) -> Option<usize> {
    let mut json = Jiter::new(bytes);
    let is_feature = matches!(rule, StringRule::Feature { .. });
    let written = match json.peek().ok()? {
        Peek::String => json.known_str().ok()?,
        Peek::Null if is_feature => json.known_null().ok().map(|()| "")?,
        Peek::True if is_feature => json.known_bool(Peek::True).ok().map(|_| "true")?,
        Peek::False if is_feature => json.known_bool(Peek::False).ok().map(|_| "false")?,
        kind => {
            let digits = str::from_utf8(json.known_number_bytes(kind).ok()?).ok()?;
            // Python would spell a fraction, or minus zero, in its own way.
            (digits.parse::<i64>().is_ok() && digits != "-0").then_some(digits)?
        }
    };
    let stripped = written.trim_matches(is_python_space);
    match rule {
        StringRule::Name { most_bytes } if stripped.is_empty() || written.len() > *most_bytes => return None,
        StringRule::Name { .. } => text.push_str(stripped),
        StringRule::Feature { missing, .. } if missing.iter().any(|each| each == stripped) => {}
        StringRule::Feature { most_characters, .. } if stripped.len() > *most_characters => {
            text.extend(stripped.chars().take(*most_characters));
        }
        StringRule::Feature { .. } => text.push_str(stripped),
    }
    Some(json.current_index())
}

/// Any valid value.
pub fn unused(bytes: &[u8]) -> Option<usize> {
    let mut json = Jiter::new(bytes);
    let kind = json.peek().ok()?;
    skip(&mut json, kind, 0)?;
    Some(json.current_index())
}

/// Unlike the parser's own skipping, it checks that strings are UTF-8 and that numbers are finite.
pub fn skip(json: &mut Jiter, kind: Peek, depth: usize) -> Option<()> {
    match kind {
        Peek::Null | Peek::True | Peek::False => json.known_skip(kind).ok()?,
        Peek::String => _ = json.known_str().ok()?,
        Peek::Array | Peek::Object if depth == MOST_DEPTH => return None,
        Peek::Array => {
            let mut next = json.known_array().ok()?;
            while let Some(kind) = next {
                skip(json, kind, depth + 1)?;
                next = json.array_step().ok()?;
            }
        }
        Peek::Object => {
            let mut has_field = json.known_object().ok()?.is_some();
            while has_field {
                let kind = json.peek().ok()?;
                skip(json, kind, depth + 1)?;
                has_field = json.next_key().ok()?.is_some();
            }
        }
        _ => _ = float(json, kind)?,
    }
    Some(())
}
