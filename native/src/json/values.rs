//! Single JSON values. Each function reads one from the start of some bytes and gives its length, or declines it.

use jiter::{Jiter, Peek};

use super::StringRule;
use crate::is_python_space;

/// The Python engine has its own limits on depth and on digits. These are well within them.
const MOST_DEPTH: usize = 16;
const MOST_NUMBER_BYTES: usize = 64;

const EACH_BYTE: u64 = u64::MAX / 0xFF;
const TOP_BITS: u64 = EACH_BYTE * 0x80;

/// A number that has been checked, and is yet to be converted.
#[derive(Clone, Copy, Default)]
pub struct ShortNumber {
    /// The value of a digit in each byte, with the first digit in the lowest.
    digits: u64,
    /// A power of ten, with the number's sign.
    divisor: f64,
}

impl ShortNumber {
    pub fn value(self) -> f64 {
        // Neighbouring digits are joined into twos, fours and then all eight.
        let twos = self.digits.wrapping_mul(1 + (10 << 8)) >> 8 & 0x00FF_00FF_00FF_00FF;
        let fours = twos.wrapping_mul(1 + (100 << 16)) >> 16 & 0x0000_FFFF_0000_FFFF;
        let all = (fours.wrapping_mul(1 + (10_000 << 32)) >> 32) as u32;
        // Both operands are exact, so the quotient is the nearest double, as any correct parser would give.
        f64::from(all) / self.divisor
    }
}

/// A number of up to eight characters after its sign, with no exponent. `None` leaves the value to `any_number`.
///
/// All eight are handled at once as one word, because branches on the sign and the length cannot be predicted.
#[inline(always)]
pub fn short_number(bytes: &[u8]) -> Option<(ShortNumber, usize)> {
    /// By the sign, and by the byte that the point is in once the number ends the word. 8 stands for no point.
    const DIVISORS: [[f64; 9]; 2] = [
        [1e7, 1e6, 1e5, 1e4, 1e3, 1e2, 1e1, 1e0, 1e0],
        [-1e7, -1e6, -1e5, -1e4, -1e3, -1e2, -1e1, -1e0, -1e0],
    ];
    let window: &[u8; 10] = bytes.first_chunk()?;
    // The next value cannot be started on until this one's length is known, so that comes first, in few steps. It is
    // only a guess until the checks below have passed: the number ends at the first byte outside '.' to '9'. That
    // range also holds '/', which those checks refuse.
    let after_first = u64::from_le_bytes(*window[1..].first_chunk()?);
    let length = 1 + first_marked(at_least(after_first, b':') | !at_least(after_first, b'.'));
    let sign = usize::from(window[0] == b'-');
    let (unsigned, characters) = (u64::from_le_bytes(*window[sign..].first_chunk()?), length - sign);
    // Only white space, a comma or a closing bracket can follow a value, and of those only the brackets come after the
    // comma in ASCII.
    let goes_on = window[length] > b',' && !matches!(window[length], b'}' | b']');
    // JSON has no number that starts with a point, or with a zero and another digit. Digits are 0x30 to 0x39.
    let starts_badly = unsigned as u8 == b'.' || unsigned & 0xF0FF == u64::from_le_bytes(*b"00\0\0\0\0\0\0");
    if !(1..=8).contains(&characters) || goes_on || starts_badly {
        return None;
    }
    // A digit becomes its value. The number is moved to the end of the word, with zeros before it.
    let word = (unsigned ^ (EACH_BYTE * u64::from(b'0'))) << (8 * (8 - characters));
    // At most one byte may be no digit. It must be a point, and must not be the last.
    let point = (at_least(word, 10) | word) & TOP_BITS;
    let unlike_a_point = (word ^ (EACH_BYTE * u64::from(b'.' ^ b'0'))) & ((point >> 7) * 0xFF);
    let (second_point, last_is_point) = (point & point.wrapping_sub(1), point >> 63);
    if (second_point | unlike_a_point | last_is_point) != 0 {
        return None;
    }
    // The digits before the point move up into its place.
    let up_to_point = (point << 1).saturating_sub(1);
    let digits = word & !up_to_point | word << 8 & up_to_point;
    Some((ShortNumber { digits, divisor: DIVISORS[sign][first_marked(point)] }, length))
}

/// Sets the top bit of each ASCII byte that is at least `least`. The other bits mean nothing.
fn at_least(word: u64, least: u8) -> u64 {
    word.wrapping_add(EACH_BYTE * u64::from(0x80 - least))
}

/// The place of the first byte whose top bit is set, or 8.
fn first_marked(word: u64) -> usize {
    ((word & TOP_BITS).trailing_zeros() / 8) as usize
}

/// A feature's number. True and false are 1 and 0, and null is NaN.
#[inline(never)]
pub fn any_number(bytes: &[u8]) -> Option<(f64, usize)> {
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
#[inline(never)]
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
#[inline(never)]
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
