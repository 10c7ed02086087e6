//! A message with its values taken out: the literal bytes between them, and where each value goes.

use std::ops::Range;

use jiter::{Jiter, Peek};

use super::{Layout, Target, values};

#[derive(Clone, Copy)]
pub enum Slot {
    Number(usize),
    String(usize),
    /// The value of a field that the layout does not name.
    Unused,
}

/// A literal, and the value that follows it.
pub struct Step {
    literal: Range<usize>,
    /// For a literal of up to 16 bytes, those bytes as one word, and a mask of their bits.
    word: u128,
    mask: u128,
    pub slot: Slot,
}

/// The default one matches no message.
#[derive(Default)]
pub struct Template {
    /// The message that it was made from, which holds the literals.
    source: Vec<u8>,
    pub steps: Vec<Step>,
    /// Where the source's last value ends.
    end: usize,
}

impl Template {
    /// `None` unless the message is valid JSON with the fields of the layout, each once.
    pub fn of(message: &[u8], layout: &Layout) -> Option<Self> {
        let mut builder = Builder {
            json: Jiter::new(message),
            layout,
            steps: Vec::with_capacity(layout.width + layout.strings.len()),
            end: 0,
            seen: vec![false; layout.width + layout.strings.len()],
        };
        builder.object(true)?;
        builder.json.finish().ok()?;
        let has = |target: &Target| builder.seen[builder.first_cell(*target)];
        let features = layout.features.values().filter(|target| has(target)).count();
        let has_features = features == layout.features.len() || layout.allows_absent && features > 0;
        (has_features && layout.names.values().all(has)).then(|| Self {
            source: message.to_vec(),
            steps: builder.steps,
            end: builder.end,
        })
    }

    /// What follows the step's literal, if the bytes start with it.
    #[inline(always)]
    pub fn after_literal<'a>(&self, step: &Step, bytes: &'a [u8]) -> Option<&'a [u8]> {
        let length = step.literal.end - step.literal.start;
        match bytes.first_chunk() {
            Some(start) if length <= size_of::<u128>() => {
                (u128::from_le_bytes(*start) & step.mask == step.word).then(|| &bytes[length..])
            }
            _ => bytes.strip_prefix(&self.source[step.literal.clone()]),
        }
    }

    /// Whether these bytes are the literal after the last value.
    pub fn ends_with(&self, bytes: &[u8]) -> bool {
        !self.source.is_empty() && bytes == &self.source[self.end..]
    }
}

struct Builder<'a> {
    json: Jiter<'a>,
    layout: &'a Layout,
    steps: Vec<Step>,
    end: usize,
    /// Which cells of a row have a step: the numbers, and then the strings.
    seen: Vec<bool>,
}

impl Builder<'_> {
    /// Reads the message itself if `is_message`, and else the object in its field "features".
    fn object(&mut self, is_message: bool) -> Option<()> {
        let (layout, mut had_features) = (self.layout, false);
        let mut next = self.json.next_object().ok()?;
        while let Some(key) = next {
            let name = if is_message { layout.names.get(key) } else { None };
            let feature = if layout.flat || !is_message { layout.features.get(key) } else { None };
            match name.or(feature) {
                Some(target) => self.field(*target)?,
                None if is_message && !layout.flat && key == "features" => {
                    if std::mem::replace(&mut had_features, true) {
                        return None;
                    }
                    self.features()?;
                }
                None => self.value(Slot::Unused)?,
            }
            next = self.json.next_key().ok()?;
        }
        Some(())
    }

    fn features(&mut self) -> Option<()> {
        match self.json.peek().ok()? {
            Peek::Object => self.object(false),
            Peek::Array if self.layout.allows_array => {
                self.seen[..self.layout.width].fill(true);
                self.array(0..self.layout.width)
            }
            _ => None,
        }
    }

    fn field(&mut self, target: Target) -> Option<()> {
        let cell = self.first_cell(target);
        if std::mem::replace(&mut self.seen[cell], true) {
            return None;
        }
        match target {
            Target::Number { column } => self.value(Slot::Number(column)),
            Target::Vector { column, width } => self.array(column..column + width),
            Target::String { column } => self.value(Slot::String(column)),
        }
    }

    fn array(&mut self, mut columns: Range<usize>) -> Option<()> {
        let mut next = self.json.next_array().ok()?;
        while next.is_some() {
            self.value(Slot::Number(columns.next()?))?;
            next = self.json.array_step().ok()?;
        }
        columns.is_empty().then_some(())
    }

    fn value(&mut self, slot: Slot) -> Option<()> {
        let kind = self.json.peek().ok()?;
        let (literal, mut word, mut mask) = (self.end..self.json.current_index(), [0; 16], [0; 16]);
        for (at, byte) in self.json.slice_to_current(self.end).iter().take(word.len()).enumerate() {
            (word[at], mask[at]) = (*byte, 0xFF);
        }
        self.steps.push(Step {
            literal,
            word: u128::from_le_bytes(word),
            mask: u128::from_le_bytes(mask),
            slot,
        });
        values::skip(&mut self.json, kind, 0)?;
        self.end = self.json.current_index();
        Some(())
    }

    fn first_cell(&self, target: Target) -> usize {
        match target {
            Target::Number { column } | Target::Vector { column, .. } => column,
            Target::String { column } => self.layout.width + column,
        }
    }
}
