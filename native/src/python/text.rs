use std::sync::Mutex;

use numpy::{PyArray2, PyArrayMethods, PyReadonlyArray1, PyUntypedArrayMethods};
use pyo3::prelude::*;
use pyo3::types::PyString;

use super::{Matrix, matrix, require, values};
use crate::locked;
use crate::model::text::{self, ascii_words};

#[pyclass(frozen, module = "stream_cp_native")]
pub struct TextLayer {
    layer: Mutex<text::TextLayer>,
    weights: Py<PyArray2<f32>>,
    shape: [usize; 2],
}

enum Text {
    LowerCaseAscii(String),
    Words(Vec<String>),
}

#[pymethods]
impl TextLayer {
    #[new]
    fn new(
        keys: PyReadonlyArray1<i64>,
        idf: PyReadonlyArray1<f32>,
        weights: Bound<PyArray2<f32>>,
        unknown_idf: f32,
    ) -> PyResult<Self> {
        let shape = [keys.len(), weights.shape()[1]];
        let layer = text::TextLayer::new(&values(&keys)?, &values(&idf)?, unknown_idf, shape[1]);
        Ok(Self { layer: Mutex::new(layer), weights: weights.unbind(), shape })
    }

    fn read<'py>(
        &self,
        texts: Vec<Option<Bound<'py, PyString>>>,
        column: u64,
        words: &Bound<'py, PyAny>,
    ) -> PyResult<(Matrix<'py, f32>, Matrix<'py, f32>)> {
        let (py, classes) = (words.py(), self.shape[1]);
        // Python runs before the lock is taken, as it may let another thread in.
        let prepare = |text: &Option<Bound<PyString>>| match text.as_ref().map(|text| text.to_str()) {
            Some(Ok(ascii)) if ascii.is_ascii() => Ok(Text::LowerCaseAscii(ascii.to_ascii_lowercase())),
            _ => words.call1((text,))?.extract().map(Text::Words),
        };
        let texts = texts.iter().map(prepare).collect::<PyResult<Vec<_>>>()?;
        let weights = self.weights.bind(py).try_readonly()?;
        require(weights.shape() == self.shape, "the weights do not fit the n-grams")?;

        let (weights, mut layer) = (values(&weights)?, locked(&self.layer));
        let (mut logits, mut masses) = (vec![0.0; texts.len() * classes], Vec::new());
        for (row, text) in texts.iter().enumerate() {
            let words = match text {
                Text::LowerCaseAscii(text) => ascii_words(text),
                Text::Words(words) => words.iter().map(String::as_str).collect(),
            };
            let mass = layer.read(&words, column, &weights, &mut logits[row * classes..][..classes]);
            masses.extend([mass.known, mass.unknown]);
        }
        drop(layer);
        Ok((matrix(py, texts.len(), classes, logits)?, matrix(py, texts.len(), 2, masses)?))
    }
}
