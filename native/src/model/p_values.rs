//! From class probabilities to scores, and from scores to p-values.

use std::hint::select_unpredictable;

/// `stream_cp.maths.conformal.P_UNITS`
pub const P_UNITS: f64 = 1e6;
const EPSILON: f64 = 1e-12;
const NUDGE: f64 = 1e-9;

/// The ratios whose logarithms are one row of `stream_cp.maths.scores.Score("ratio").of_classes`.
pub fn ratios(probabilities: &[f64], ratios: &mut [f64]) {
    let (mut best, mut second) = (0.0, 0.0);
    for &each in probabilities {
        let lesser = if each < best { each } else { best };
        second = if lesser > second { lesser } else { second };
        best = if each > best { each } else { best };
    }
    for (out, &each) in ratios.iter_mut().zip(probabilities) {
        let best_other = if each == best { second } else { best };
        *out = (best_other + EPSILON) / (each + EPSILON);
    }
}

/// `stream_cp.model.calibration.Table`.
///
/// A binary search of all its knots takes longer than the network does. So their range is cut into equal cells, and
/// only the knots in a score's own cell are searched.
pub struct Table {
    knots: Vec<f64>,
    p: Vec<f64>,
    cells: Cells,
    /// For each cell, and for the end, how many knots lie in the cells before it.
    before: Vec<u32>,
}

struct Cells {
    start: f64,
    per_unit: f64,
    last: u32,
}

impl Cells {
    const PER_KNOT: usize = 4;

    /// It never falls as the score rises.
    fn of(&self, score: f64) -> usize {
        (((score - self.start) * self.per_unit) as u32).min(self.last) as usize
    }
}

impl Table {
    /// `None` unless the knots are in order, and there is one p-value more than there are knots.
    pub fn new(knots: Vec<f64>, p: Vec<f64>) -> Option<Self> {
        let last = u32::try_from(Cells::PER_KNOT * knots.len() + 1).ok()?;
        let (start, end) = (*knots.first().unwrap_or(&0.0), *knots.last().unwrap_or(&0.0));
        let cells = Cells { start, per_unit: f64::from(last - 1) / (end - start).max(EPSILON), last };
        let before = |cell| knots.partition_point(|knot| cells.of(*knot) < cell as usize) as u32;
        let before = (0..=last + 1).map(before).collect();
        (knots.is_sorted() && p.len() == knots.len() + 1).then_some(Self { knots, p, cells, before })
    }

    #[inline]
    pub fn p_value(&self, score: f64) -> f64 {
        let cell = self.cells.of(score);
        let (first, end) = (self.before[cell] as usize, self.before[cell + 1] as usize);
        let in_cell = self.knots.get(first..end).unwrap_or_default();
        self.p[first + in_cell.partition_point(|knot| *knot < score)]
    }
}

/// One row of the thresholds that `stream_cp.maths.tracking.tracked_p_values` takes.
pub struct Tracked {
    thresholds: Vec<f64>,
    /// One before each threshold, and one after the last.
    stretches: Vec<Stretch>,
}

/// Between two thresholds, p = floor + rise × (edge − score).
struct Stretch {
    edge: f64,
    floor: f64,
    rise: f64,
    /// What p may still gain past the last threshold. It is 0 in the other stretches.
    tail: f64,
}

impl Tracked {
    /// There must be a threshold for each level, and at least one level.
    pub fn new(levels: &[f64], thresholds: &[f64]) -> Self {
        let first = Stretch { edge: thresholds[0], floor: levels[0], rise: 0.0, tail: 0.0 };
        let later = (0..levels.len()).map(|at| Stretch {
            edge: thresholds[at],
            floor: levels[at] + NUDGE,
            tail: if at + 1 == levels.len() { 1.0 - (levels[at] + NUDGE) } else { 0.0 },
            rise: levels.get(at + 1).map_or(0.0, |next| {
                (next - levels[at] - 2.0 * NUDGE) / (thresholds[at] - thresholds[at + 1]).max(1e-12)
            }),
        });
        Self { thresholds: thresholds.to_vec(), stretches: std::iter::once(first).chain(later).collect() }
    }

    /// `p_value` for each score.
    ///
    /// Most scores are above all the thresholds, but not predictably. So all are first treated as such, in a loop that
    /// can be vectorised. The others are then listed without a branch, and put right.
    pub fn p_values(&self, scores: &[f64], p: &mut [f64]) {
        const BLOCK: usize = 256;
        let Stretch { edge, floor, .. } = self.stretches[0];
        let mut others = [0; BLOCK];
        for (scores, p) in scores.chunks(BLOCK).zip(p.chunks_mut(BLOCK)) {
            for (out, score) in p.iter_mut().zip(scores) {
                *out = round_up(floor * (1.0 / (1.0 + (score - edge))));
            }
            let mut count = 0;
            for (at, &score) in scores.iter().enumerate() {
                others[count] = at;
                count += usize::from(score <= edge);
            }
            others[..count].iter().for_each(|&at| p[at] = self.p_value(scores[at]));
        }
    }

    /// Rounded up to whole millionths.
    #[inline]
    pub fn p_value(&self, score: f64) -> f64 {
        let place = self.thresholds.iter().filter(|threshold| score <= **threshold).count();
        let Stretch { edge, floor, rise, tail } = self.stretches[place];
        let depth = edge - score;
        let (line, hyperbola) = (floor + rise * depth, 1.0 / (1.0 + depth.abs()));
        let p = select_unpredictable(depth < 0.0, line * hyperbola, line + tail * (1.0 - hyperbola));
        round_up(p)
    }
}

/// `stream_cp.maths.conformal.round_up`. It avoids `ceil`, which on plain x86-64 is a call into the C library.
fn round_up(p: f64) -> f64 {
    let exact = p * P_UNITS - 1e-7;
    // A double this large has no fraction, so adding it rounds to the nearest whole number.
    const WHOLE: f64 = (1u64 << 52) as f64;
    let nearest = exact + WHOLE - WHOLE;
    let units = nearest + if nearest < exact { 1.0 } else { 0.0 };
    (if units > 1.0 { units } else { 1.0 }) / P_UNITS
}
