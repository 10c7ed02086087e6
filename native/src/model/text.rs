//! `stream_cp.model.text`, for scoring: a text's words and n-grams, and the logits that they add up to.
//!
//! A word has some twenty n-grams, and words repeat. So the sum of each word's weights is kept for later texts.

use foldhash::{HashMap, HashMapExt};
use xxhash_rust::xxh3::xxh3_64;

use super::network::add_scaled;
use crate::is_python_space;

const MULTIPLIER: u64 = 0x9E37_79B9_7F4A_7C15;
const LONGEST_RUN: usize = 5;
const LONGEST_WORD: usize = 24;
/// The kept words are dropped once they take this much.
const MOST_KEPT_BYTES: usize = 16 << 20;

/// `words` for a text of ASCII characters, which must be in lower case already.
pub fn ascii_words(text: &str) -> Vec<&str> {
    let is_in_word = |byte: &u8| byte.is_ascii_alphanumeric() || *byte == b'_';
    let (mut words, mut rest) =
        (Vec::with_capacity(text.len() / 4), text.trim_start_matches(is_python_space));
    while let Some((word, after)) =
        rest.split_at_checked(rest.bytes().take(LONGEST_WORD).take_while(is_in_word).count().max(1))
    {
        words.push(word);
        rest = after.trim_start_matches(is_python_space);
    }
    if words.is_empty() { vec![""] } else { words }
}

/// The squared IDF of the n-grams that the layer knows, and of those that it does not.
#[derive(Clone, Copy, Default)]
pub struct Mass {
    pub known: f32,
    pub unknown: f32,
}

/// `TextLayer`, less its weights, which are large and stay in their numpy array.
pub struct TextLayer {
    /// For each n-gram's key, its row of the weights and its IDF.
    ngrams: HashMap<u64, (u32, f32)>,
    unknown_idf: f32,
    classes: usize,
    /// For each kept word's key, its row of `sums` and its mass.
    words: HashMap<u64, (usize, Mass)>,
    sums: Vec<f32>,
}

impl TextLayer {
    pub fn new(keys: &[i64], idf: &[f32], unknown_idf: f32, classes: usize) -> Self {
        let ngrams =
            keys.iter().zip(idf).zip(0..).map(|((&key, &idf), row)| (key as u64, (row, idf))).collect();
        Self { ngrams, unknown_idf, classes, words: HashMap::new(), sums: Vec::new() }
    }

    /// Sets `logits` for one text of a column, and returns the mass of its words.
    pub fn read(&mut self, words: &[&str], column: u64, weights: &[f32], logits: &mut [f32]) -> Mass {
        if self.words.len() * (self.classes * size_of::<f32>() + size_of::<(u64, usize, Mass)>())
            > MOST_KEPT_BYTES
        {
            self.words.clear();
            self.sums.clear();
        }
        let mut hashed: Vec<_> = words.iter().map(|word| (xxh3_64(word.as_bytes()), *word)).collect();
        let mut pairs: Vec<_> = hashed.windows(2).map(|two| joined(two[0].0, two[1].0)).collect();
        hashed.sort_unstable_by_key(|(hash, _)| *hash);
        pairs.sort_unstable();

        let (mut mass, mut squared_length) = (Mass::default(), 0.0);
        logits.fill(0.0);
        for same in hashed.chunk_by(|a, b| a.0 == b.0) {
            let (count, (row, own)) =
                (term_count(same.len()), self.word(same[0].0, same[0].1, column, weights));
            add_scaled(logits, self.row(&self.sums, row), count);
            mass =
                Mass { known: mass.known + count * own.known, unknown: mass.unknown + count * own.unknown };
            squared_length += count * count * own.known;
        }
        for same in pairs.chunk_by(|a, b| a == b) {
            if let Some(&(row, idf)) = self.ngrams.get(&joined(same[0], column)) {
                let value = term_count(same.len()) * idf;
                add_scaled(logits, self.row(weights, row as usize), value);
                squared_length += value * value;
            }
        }
        let length = squared_length.sqrt().max(1.0);
        logits.iter_mut().for_each(|logit| *logit /= length);
        mass
    }

    fn word(&mut self, hash: u64, word: &str, column: u64, weights: &[f32]) -> (usize, Mass) {
        if let Some(kept) = self.words.get(&joined(hash, column)) {
            return *kept;
        }
        let (mut sum, mut mass) = (vec![0.0; self.classes], Mass::default());
        let padded: Vec<u64> = " ".chars().chain(word.chars()).chain([' ']).map(u64::from).collect();
        let runs = (2..=LONGEST_RUN).flat_map(|length| padded.windows(length));
        for ngram in runs.map(|run| run.iter().copied().fold(0, joined)).chain([hash]) {
            match self.ngrams.get(&joined(ngram, column)) {
                Some(&(row, idf)) => {
                    add_scaled(&mut sum, self.row(weights, row as usize), idf);
                    mass.known += idf * idf;
                }
                None => mass.unknown += self.unknown_idf * self.unknown_idf,
            }
        }
        let kept = (self.words.len(), mass);
        self.sums.extend(sum);
        self.words.insert(joined(hash, column), kept);
        kept
    }

    fn row<'a>(&self, matrix: &'a [f32], row: usize) -> &'a [f32] {
        &matrix[row * self.classes..][..self.classes]
    }
}

fn joined(first: u64, second: u64) -> u64 {
    first.wrapping_mul(MULTIPLIER).wrapping_add(second)
}

/// A term that comes n times counts 1 + log n.
fn term_count(times: usize) -> f32 {
    if times == 1 { 1.0 } else { 1.0 + (times as f32).ln() }
}
