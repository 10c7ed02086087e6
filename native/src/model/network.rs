//! The layers and the softmax of `stream_cp.model.network`.

pub struct Layer {
    /// Inputs × outputs.
    pub weights: Vec<f32>,
    pub bias: Vec<f32>,
}

/// `Network.logits` for one row. For a batch, numpy's matrix product is faster.
pub fn logits(layers: &[Layer], encoded: &[f32]) -> Vec<f32> {
    let mut values = encoded.to_vec();
    for (depth, layer) in layers.iter().enumerate() {
        let mut sums = layer.bias.clone();
        for (&value, weights) in values.iter().zip(layer.weights.chunks_exact(layer.bias.len())) {
            if depth == 0 || value > 0.0 {
                add_scaled(&mut sums, weights, value);
            }
        }
        values = sums;
    }
    values
}

pub fn softmax(logits: &[f32], probabilities: &mut [f64]) {
    let largest = f64::from(logits.iter().copied().fold(f32::NEG_INFINITY, f32::max));
    let mut total = 0.0;
    for (out, &logit) in probabilities.iter_mut().zip(logits) {
        *out = (f64::from(logit) - largest).exp();
        total += *out;
    }
    probabilities.iter_mut().for_each(|each| *each /= total);
}

#[inline]
pub(super) fn add_scaled(sums: &mut [f32], values: &[f32], factor: f32) {
    sums.iter_mut().zip(values).for_each(|(sum, value)| *sum += factor * value);
}
