//! `stream_cp.model.encoder.Encoder`, less its flags for categories.

pub struct Ramp {
    pub column: usize,
    pub start: f32,
    pub slope: f32,
}

/// The first four fields have one value for each number. `heavy`, `gappy` and the ramps name columns among those.
pub struct Encoder {
    pub low: Vec<f64>,
    pub high: Vec<f64>,
    pub centre: Vec<f64>,
    pub gain: Vec<f64>,
    pub heavy: Vec<usize>,
    pub gappy: Vec<usize>,
    pub ramps: Vec<Ramp>,
    /// The columns of the result, with those for categories.
    pub width: usize,
}

impl Encoder {
    pub fn is_consistent(&self) -> bool {
        let count = self.centre.len();
        let mut columns =
            self.heavy.iter().chain(&self.gappy).chain(self.ramps.iter().map(|ramp| &ramp.column));
        [&self.low, &self.high, &self.gain].iter().all(|each| each.len() == count)
            && columns.all(|column| *column < count)
            && count + self.gappy.len() + self.ramps.len() <= self.width
    }

    /// Fills one row of the result, and leaves its columns for categories as they are.
    pub fn encode(&self, numbers: &[f64], encoded: &mut [f32]) {
        let (scaled, rest) = encoded.split_at_mut(self.centre.len());
        let limits = self.low.iter().zip(&self.high).zip(self.centre.iter().zip(&self.gain));
        for ((out, &number), ((&low, &high), (centre, gain))) in scaled.iter_mut().zip(numbers).zip(limits) {
            // Unlike `f64::max`, these comparisons let NaN through.
            let held = if number < low { low } else { number };
            let held = if held > high { high } else { held };
            let value = ((held - centre) * gain) as f32;
            *out = if value.is_nan() { 0.0 } else { value };
        }
        for &column in &self.heavy {
            scaled[column] = f64::from(scaled[column]).asinh() as f32;
        }
        for (out, &column) in rest.iter_mut().zip(&self.gappy) {
            *out = numbers[column].is_nan().into();
        }
        let first_ramp = rest.len() - self.ramps.len();
        for (out, ramp) in rest[first_ramp..].iter_mut().zip(&self.ramps) {
            *out = ((scaled[ramp.column] - ramp.start) * ramp.slope).clamp(0.0, 1.0);
        }
    }
}
