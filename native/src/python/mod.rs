//! The Python module. `stream_cp_native.pyi` documents it. Arguments that do not fit raise `ValueError`.

mod batch;
mod client;
mod decoder;
mod model;
mod named_numbers;
mod predictions;
mod text;

use std::borrow::Cow;

use numpy::ndarray::{Array2, Dimension};
use numpy::{Element, IntoPyArray, PyArray2, PyReadonlyArray, PyReadonlyArray2, PyUntypedArrayMethods};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

/// A count that memory is reserved for may be at most this, which is far past any real one.
const MOST_SIZE: usize = 1 << 22;

type Matrix<'py, T> = Bound<'py, PyArray2<T>>;

#[pymodule]
mod stream_cp_native {
    /// It changes with any change to this module that stream-cp has to follow.
    #[pymodule_export]
    const INTERFACE: u32 = 1;

    #[pymodule_export]
    use super::{
        batch::Batch,
        client::{Client, load_librdkafka},
        decoder::Decoder,
        model::{Calibration, Encoder, Layers, Tracked, raise_top, ratios, softmax},
        named_numbers::NamedNumbers,
        predictions::PredictionWriter,
        text::TextLayer,
    };
}

fn require(condition: bool, otherwise: &'static str) -> PyResult<()> {
    if condition { Ok(()) } else { Err(PyValueError::new_err(otherwise)) }
}

/// An array's values, row after row. They are copied only if it is not laid out like that.
fn values<'a, T: Element + Copy, D: Dimension>(array: &'a PyReadonlyArray<T, D>) -> PyResult<Cow<'a, [T]>> {
    require(array.is_aligned(), "an array is not aligned")?;
    Ok(match array.as_slice() {
        Ok(slice) if array.is_c_contiguous() => slice.into(),
        _ => array.as_array().iter().copied().collect(),
    })
}

fn matrix<T: Element>(
    py: Python<'_>,
    rows: usize,
    columns: usize,
    values: Vec<T>,
) -> PyResult<Matrix<'_, T>> {
    let array = Array2::from_shape_vec((rows, columns), values);
    Ok(array.map_err(|error| PyValueError::new_err(error.to_string()))?.into_pyarray(py))
}

/// A matrix of `width` columns, each of whose rows is made from that row of the input.
fn map_rows<'py, T: Element + Copy, U: Element + Copy + Default>(
    input: &PyReadonlyArray2<'py, T>,
    width: usize,
    mut fill: impl FnMut(&[T], &mut [U]),
) -> PyResult<Matrix<'py, U>> {
    let (rows, columns, given) = (input.shape()[0], input.shape()[1], values(input)?);
    let mut result = vec![U::default(); rows * width];
    for row in 0..rows {
        fill(&given[row * columns..][..columns], &mut result[row * width..][..width]);
    }
    matrix(input.py(), rows, width, result)
}
