//! From class probabilities to scores, and from scores to p-values.

/// `stream_cp.maths.conformal.P_UNITS`
pub const P_UNITS: f64 = 1e6;
const EPSILON: f64 = 1e-12;
const NUDGE: f64 = 1e-9;

/// One row of `stream_cp.maths.scores.Score("ratio").of_classes`.
pub fn ratio_scores(probabilities: &[f64], scores: &mut [f64]) {
    let (mut best, mut second) = (0.0, 0.0);
    for &each in probabilities {
        (best, second) = (each.max(best), each.min(best).max(second));
    }
    for (out, &each) in scores.iter_mut().zip(probabilities) {
        let best_other = if each == best { second } else { best };
        *out = ((best_other + EPSILON) / (each + EPSILON)).ln();
    }
}

/// `stream_cp.model.calibration.Table`. It has one p-value more than it has knots.
pub struct Table {
    pub knots: Vec<f64>,
    pub p: Vec<f64>,
}

impl Table {
    #[inline]
    pub fn p_value(&self, score: f64) -> f64 {
        // Most classes are wrong for a row, and score past the last knot.
        match self.knots.last() {
            Some(&last) if score <= last => self.p[self.knots.partition_point(|knot| *knot < score)],
            _ => self.p[self.knots.len()],
        }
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
}

impl Tracked {
    /// There must be a threshold for each level, and at least one level.
    pub fn new(levels: &[f64], thresholds: &[f64]) -> Self {
        let first = Stretch { edge: thresholds[0], floor: levels[0], rise: 0.0 };
        let later = (0..levels.len()).map(|at| Stretch {
            edge: thresholds[at],
            floor: levels[at] + NUDGE,
            rise: levels.get(at + 1).map_or(0.0, |next| {
                (next - levels[at] - 2.0 * NUDGE) / (thresholds[at] - thresholds[at + 1]).max(1e-12)
            }),
        });
        Self { thresholds: thresholds.to_vec(), stretches: std::iter::once(first).chain(later).collect() }
    }

    /// Rounded up to whole millionths.
    #[inline]
    pub fn p_value(&self, score: f64) -> f64 {
        let place = match score > self.thresholds[0] {
            true => 0,
            false => self.thresholds.iter().filter(|threshold| score <= **threshold).count(),
        };
        let Stretch { edge, floor, rise } = self.stretches[place];
        let depth = edge - score;
        let mut p = floor + rise * depth;
        if depth < 0.0 {
            p /= 1.0 - depth;
        } else if place == self.thresholds.len() && depth > 0.0 {
            p += (1.0 - floor) * (1.0 - 1.0 / (1.0 + depth));
        }
        round_up(p)
    }
}

/// `stream_cp.maths.conformal.round_up`. It avoids `ceil`, which on plain x86-64 is a call into the C library.
fn round_up(p: f64) -> f64 {
    let exact = p * P_UNITS - 1e-7;
    let below = exact as i32;
    f64::from(below.saturating_add((f64::from(below) < exact).into()).max(1)) / P_UNITS
}
