//! The prediction message for classes, byte for byte as `stream_cp.messages.predictions` writes it.

use crate::model::p_values::P_UNITS;

/// What the Python engine's `Decider` made of one event. The slices have a value for each class.
#[derive(Clone, Copy)]
pub struct Verdict<'a> {
    pub top: usize,
    pub p: &'a [f64],
    pub possibility: &'a [f64],
    pub set: &'a [bool],
    /// An index into the acts, or none for an abstention.
    pub decision: Option<usize>,
}

impl Verdict<'_> {
    /// One less the possibility of the best other class, in whole millionths.
    pub fn belief(&self) -> f64 {
        let (before, from_top) = self.possibility.split_at(self.top);
        let rival = before
            .iter()
            .chain(&from_top[1..])
            .fold(0.0, |best, &each| if each > best { each } else { best });
        f64::from(millionths(1.0 - rival)) / P_UNITS
    }

    /// Puts the set's classes into `members`, from most to least possible, the top class first among equals.
    pub fn members(&self, members: &mut Vec<usize>) {
        members.clear();
        members.extend((0..self.set.len()).filter(|&class| self.set[class]));
        members.sort_by(|&a, &b| {
            self.possibility[b].total_cmp(&self.possibility[a]).then((a != self.top).cmp(&(b != self.top)))
        });
    }

    /// Whether a message that leaves out possibilities at or below `sparse` lists this class.
    pub fn shows(&self, class: usize, sparse: f64) -> bool {
        sparse == 0.0 || self.set[class] || self.possibility[class] > sparse
    }
}

pub struct Writer {
    /// The names of the classes and of the acts, as JSON.
    classes: Vec<Vec<u8>>,
    acts: Vec<Vec<u8>>,
    /// An object with 0.000000 for each class, and where each of those numbers starts.
    blank: Vec<u8>,
    starts: Vec<usize>,
    with_p_values: bool,
    sparse: f64,
}

/// The fields that are the same for a whole batch, as JSON with a comma before each.
#[derive(Clone, Copy)]
pub struct Constants<'a> {
    pub after_id: &'a [u8],
    pub before_audit: &'a [u8],
}

impl Writer {
    pub fn new(classes: &[String], acts: &[String], with_p_values: bool, sparse: f64) -> Self {
        let quoted = |names: &[String]| -> Vec<_> {
            names.iter().map(|name| serde_json::Value::from(name.as_str()).to_string().into_bytes()).collect()
        };
        let (classes, mut blank, mut starts) = (quoted(classes), Vec::new(), Vec::new());
        for name in &classes {
            blank.push(if starts.is_empty() { b'{' } else { b',' });
            blank.extend(name);
            blank.push(b':');
            starts.push(blank.len());
            blank.extend(fixed(0.0));
        }
        blank.push(b'}');
        Self { classes, acts: quoted(acts), blank, starts, with_p_values, sparse }
    }

    /// About how long a message is.
    pub fn usual_bytes(&self) -> usize {
        200 + if self.sparse == 0.0 { self.blank.len() * (1 + usize::from(self.with_p_values)) } else { 0 }
    }

    /// `members` is the verdict's set, in order.
    pub fn write(
        &self,
        out: &mut Vec<u8>,
        id: &str,
        verdict: Verdict,
        members: &[usize],
        audit: Option<bool>,
        constants: Constants,
    ) -> serde_json::Result<()> {
        out.extend(b"{\"id\":");
        serde_json::to_writer(&mut *out, id)?;
        out.extend(constants.after_id);
        out.extend(b",\"prediction\":");
        out.extend(&self.classes[verdict.top]);
        out.extend(b",\"possibility\":");
        self.per_class(out, verdict.possibility, verdict)?;
        out.extend(b",\"credibility\":");
        serde_json::to_writer(&mut *out, &verdict.p[verdict.top])?;
        out.extend(b",\"belief\":");
        serde_json::to_writer(&mut *out, &verdict.belief())?;
        out.extend(b",\"set\":[");
        for (at, &class) in members.iter().enumerate() {
            out.extend((at > 0).then_some(b','));
            out.extend(&self.classes[class]);
        }
        out.extend(b"],\"decision\":");
        out.extend(verdict.decision.map_or(&b"null"[..], |act| &self.acts[act]));
        if self.with_p_values {
            out.extend(b",\"p_values\":");
            self.per_class(out, verdict.p, verdict)?;
        }
        out.extend(constants.before_audit);
        if let Some(audit) = audit {
            out.extend(b",\"audit\":");
            serde_json::to_writer(&mut *out, &audit)?;
        }
        out.push(b'}');
        Ok(())
    }

    fn per_class(&self, out: &mut Vec<u8>, values: &[f64], verdict: Verdict) -> serde_json::Result<()> {
        let first = out.len();
        if self.sparse == 0.0 {
            out.extend(&self.blank);
            for (&start, &value) in self.starts.iter().zip(values) {
                out[first + start..][..8].copy_from_slice(&fixed(value));
            }
            return Ok(());
        }
        out.push(b'{');
        for class in (0..values.len()).filter(|&class| verdict.shows(class, self.sparse)) {
            out.extend((out.len() > first + 1).then_some(b','));
            out.extend(&self.classes[class]);
            out.push(b':');
            serde_json::to_writer(&mut *out, &values[class])?;
        }
        out.push(b'}');
        Ok(())
    }
}

fn millionths(value: f64) -> u32 {
    (value * P_UNITS + 0.5) as u32
}

/// A value from 0 to 1, with six decimals.
#[inline]
fn fixed(value: f64) -> [u8; 8] {
    /// For each count of thousandths, its five characters, such as 0.042, as the low bytes of a word.
    const THOUSANDTHS: [u64; 1001] = {
        let (mut table, mut n) = ([0; 1001], 0);
        while n <= 1000 {
            let digits = (n / 1000) | (n / 100 % 10) << 16 | (n / 10 % 10) << 24 | (n % 10) << 32;
            table[n as usize] = digits + u64::from_le_bytes(*b"0.000\0\0\0");
            n += 1;
        }
        table
    };
    let units = millionths(value).min(1_000_000) as usize;
    // The last three digits come from the same table: their "0." is dropped, and they follow the first five characters.
    (THOUSANDTHS[units / 1000] | THOUSANDTHS[units % 1000] >> 16 << 40).to_le_bytes()
}
