//! Reads JSON messages into columns.
//!
//! The messages of one producer differ only in their values. So a general parser reads one message and makes a
//! template of it, and later messages are only compared with that template, which is several times faster.
//!
//! A decoder accepts only messages that are plainly right. It declines any other without a reason, and the Python
//! engine then reads that message, or says why it is bad.

mod template;
mod values;

use std::ops::Range;

use foldhash::HashMap;

use template::{Slot, Template};
use values::ShortNumber;

/// What a field holds, and the column that it goes to.
#[derive(Clone, Copy, Debug)]
pub enum Target {
    Number { column: usize },
    Vector { column: usize, width: usize },
    String { column: usize },
}

/// How the values of a column of strings are read. Each is first stripped of white space.
#[derive(Clone, Debug)]
pub enum StringRule {
    /// An id or a label: a string or a whole number, which is neither empty nor over so many bytes.
    Name { most_bytes: usize },
    /// A category or a text, which is cut to so many characters. Null is missing, and so are the listed values.
    Feature { missing: Vec<String>, most_characters: usize },
}

/// The messages that a decoder reads.
#[derive(Clone, Debug, Default)]
pub struct Layout {
    /// The fields of the message itself that hold names. Every message has them all.
    pub names: HashMap<String, Target>,
    pub features: HashMap<String, Target>,
    /// Whether the features are fields of the message itself, and not of its field "features".
    pub flat: bool,
    /// Whether "features" may be one array of all the numbers.
    pub allows_array: bool,
    /// Whether a message may lack some of the features, though not all.
    pub allows_absent: bool,
    /// How many numbers a row has.
    pub width: usize,
    pub strings: Vec<StringRule>,
    pub most_bytes: usize,
}

/// The accepted messages, row after row. A missing number is NaN.
#[derive(Default)]
pub struct Columns {
    pub numbers: Vec<f64>,
    spans: Vec<Option<Range<usize>>>,
    text: String,
}

impl Columns {
    pub fn with_capacity(rows: usize, layout: &Layout) -> Self {
        let (numbers, strings) = (rows * layout.width, rows * layout.strings.len());
        Self { numbers: Vec::with_capacity(numbers), spans: Vec::with_capacity(strings), text: String::new() }
    }

    /// One of the `count` columns of strings.
    pub fn strings(&self, column: usize, count: usize) -> impl ExactSizeIterator<Item = Option<&str>> {
        self.spans.chunks_exact(count).map(move |row| row[column].clone().map(|span| &self.text[span]))
    }
}

pub struct Decoder {
    layout: Layout,
    template: Template,
    /// A row's short numbers, each with its column. Converting them in a loop of their own is faster.
    short: Vec<(usize, ShortNumber)>,
}

impl Decoder {
    pub fn new(layout: Layout) -> Self {
        Self { short: vec![Default::default(); layout.width], layout, template: Template::default() }
    }

    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    /// Adds a row to the columns and returns true, or declines the message and leaves them as they were.
    pub fn decode(&mut self, message: &[u8], columns: &mut Columns) -> bool {
        if message.len() > self.layout.most_bytes {
            return false;
        }
        self.add_row(message, columns) || {
            let Some(template) = Template::of(message, &self.layout) else { return false };
            self.template = template;
            self.add_row(message, columns)
        }
    }

    fn add_row(&mut self, message: &[u8], columns: &mut Columns) -> bool {
        let Columns { numbers, spans, text } = columns;
        let before = (numbers.len(), spans.len(), text.len());
        numbers.resize(before.0 + self.layout.width, f64::NAN);
        spans.resize(before.1 + self.layout.strings.len(), None);
        let row = self.fill_row(message, &mut numbers[before.0..], &mut spans[before.1..], text);
        if row.is_none() {
            numbers.truncate(before.0);
            spans.truncate(before.1);
            text.truncate(before.2);
        }
        row.is_some()
    }

    #[inline(never)]
    fn fill_row(
        &mut self,
        message: &[u8],
        numbers: &mut [f64],
        spans: &mut [Option<Range<usize>>],
        text: &mut String,
    ) -> Option<()> {
        let (mut rest, short, mut count) = (message, &mut self.short[..], 0);
        for step in &self.template.steps {
            rest = self.template.after_literal(step, rest)?;
            let length = match step.slot {
                Slot::Number(column) => match values::short_number(rest) {
                    Some((number, length)) => {
                        (short[count], count) = ((column, number), count + 1);
                        length
                    }
                    None => {
                        let (number, length) = values::any_number(rest)?;
                        numbers[column] = number;
                        length
                    }
                },
                Slot::String(column) => {
                    let start = text.len();
                    let length = values::string(rest, &self.layout.strings[column], text)?;
                    spans[column] = (text.len() > start).then_some(start..text.len());
                    length
                }
                Slot::Unused => values::unused(rest)?,
            };
            rest = rest.get(length..)?;
        }
        short[..count].iter().for_each(|(column, number)| numbers[*column] = number.value());
        self.template.ends_with(rest).then_some(())
    }
}
