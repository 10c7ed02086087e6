use pyo3::prelude::*;
use pyo3::types::{PyDict, PyFloat, PyInt, PyString};

use super::{Matrix, matrix};

#[pyclass(frozen, module = "stream_cp_native")]
pub struct NamedNumbers(Vec<Py<PyString>>);

#[pymethods]
impl NamedNumbers {
    #[new]
    fn new(names: Vec<Py<PyString>>) -> Self {
        Self(names)
    }

    fn row<'py>(&self, features: &Bound<'py, PyDict>) -> PyResult<Option<Matrix<'py, f64>>> {
        let mut numbers = Vec::with_capacity(self.0.len());
        for name in &self.0 {
            let Some(number) = features.get_item(name)?.as_ref().and_then(plain_number) else {
                return Ok(None);
            };
            numbers.push(number);
        }
        matrix(features.py(), 1, numbers.len(), numbers).map(Some)
    }
}

/// A float or an int that is not too large for a model. NaN is let through, as it stands for a missing number.
fn plain_number(value: &Bound<PyAny>) -> Option<f64> {
    let number = match value.cast_exact::<PyFloat>() {
        Ok(float) => float.value(),
        Err(_) => value.cast_exact::<PyInt>().ok()?.extract().ok()?,
    };
    (number.is_nan() || number.abs() <= f32::MAX.into()).then_some(number)
}
