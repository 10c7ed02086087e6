use numpy::{PyReadonlyArray1, PyReadonlyArray2, PyUntypedArrayMethods};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use super::{MOST_SIZE, Matrix, map_rows, matrix, require, values};
use crate::model::encoder::{self, Ramp};
use crate::model::network::{self, Layer};
use crate::model::p_values::{self, Table};

#[pyclass(frozen, module = "stream_cp_native")]
pub struct Encoder(encoder::Encoder);

#[pymethods]
impl Encoder {
    #[new]
    fn new(
        scaling: [Vec<f64>; 4],
        heavy: Vec<usize>,
        gappy: Vec<usize>,
        ramps: Vec<(usize, f32, f32)>,
        width: usize,
    ) -> PyResult<Self> {
        let [low, high, centre, gain] = scaling;
        let ramps = ramps.into_iter().map(|(column, start, slope)| Ramp { column, start, slope }).collect();
        let encoder = encoder::Encoder { low, high, centre, gain, heavy, gappy, ramps, width };
        require(width <= MOST_SIZE && encoder.is_consistent(), "the encoder's parts do not fit together")?;
        Ok(Self(encoder))
    }

    fn encode<'py>(&self, numbers: PyReadonlyArray2<'py, f64>) -> PyResult<Matrix<'py, f32>> {
        require(numbers.shape()[1] == self.0.centre.len(), "the rows do not fit the encoder")?;
        map_rows(&numbers, self.0.width, |row, encoded| self.0.encode(row, encoded))
    }
}

#[pyclass(frozen, module = "stream_cp_native")]
pub struct Layers {
    layers: Vec<Layer>,
    inputs: usize,
    outputs: usize,
}

#[pymethods]
impl Layers {
    #[new]
    fn new(inputs: usize, given: Vec<(PyReadonlyArray2<f32>, PyReadonlyArray1<f32>)>) -> PyResult<Self> {
        let (mut layers, mut outputs) = (Vec::new(), inputs);
        for (weights, bias) in given {
            require(
                weights.shape() == [outputs, bias.len()] && !bias.is_empty(),
                "the layers do not fit together",
            )?;
            outputs = bias.len();
            layers.push(Layer { weights: values(&weights)?.into(), bias: values(&bias)?.into() });
        }
        Ok(Self { layers, inputs, outputs })
    }

    fn probabilities<'py>(
        &self,
        encoder: &Encoder,
        numbers: PyReadonlyArray2<'py, f64>,
    ) -> PyResult<Matrix<'py, f64>> {
        let fits = numbers.shape()[1] == encoder.0.centre.len() && encoder.0.width == self.inputs;
        require(fits, "the rows do not fit the network")?;
        let mut encoded = vec![0.0; self.inputs];
        map_rows(&numbers, self.outputs, |row, probabilities| {
            encoder.0.encode(row, &mut encoded);
            network::softmax(&network::logits(&self.layers, &encoded), probabilities);
        })
    }

    fn logits<'py>(&self, encoded: PyReadonlyArray2<'py, f32>) -> PyResult<Matrix<'py, f32>> {
        require(encoded.shape()[1] == self.inputs, "the rows do not fit the layers")?;
        map_rows(&encoded, self.outputs, |row, logits| {
            logits.copy_from_slice(&network::logits(&self.layers, row))
        })
    }
}

#[pyfunction]
pub fn softmax(logits: PyReadonlyArray2<'_, f32>) -> PyResult<Matrix<'_, f64>> {
    map_rows(&logits, logits.shape()[1], network::softmax)
}

#[pyfunction]
pub fn ratios(probabilities: PyReadonlyArray2<'_, f64>) -> PyResult<Matrix<'_, f64>> {
    map_rows(&probabilities, probabilities.shape()[1], p_values::ratios)
}

#[pyfunction]
pub fn raise_top<'py>(
    p: PyReadonlyArray2<'py, f64>,
    top: PyReadonlyArray1<isize>,
) -> PyResult<Matrix<'py, f64>> {
    let (classes, top, mut possibility) = (p.shape()[1], values(&top)?, values(&p)?.into_owned());
    let is_class = |&class: &isize| (class as usize) < classes;
    require(top.len() == p.shape()[0] && top.iter().all(is_class), "there is not a top class for each row")?;
    top.iter().enumerate().for_each(|(row, &class)| possibility[row * classes + class as usize] = 1.0);
    matrix(p.py(), top.len(), classes, possibility)
}

#[pyclass(frozen, module = "stream_cp_native")]
pub struct Calibration(Vec<Table>);

#[pymethods]
impl Calibration {
    #[new]
    fn new(tables: Vec<(PyReadonlyArray1<f64>, PyReadonlyArray1<f64>)>) -> PyResult<Self> {
        let unfit = || PyValueError::new_err("a table's parts do not fit together");
        let tables = tables
            .iter()
            .map(|(knots, p)| Table::new(values(knots)?.into(), values(p)?.into()).ok_or_else(unfit));
        tables.collect::<PyResult<_>>().map(Self)
    }

    fn p_values<'py>(&self, scores: PyReadonlyArray2<'py, f64>) -> PyResult<Matrix<'py, f64>> {
        by_class(&scores, &self.0, Table::p_value)
    }
}

#[pyclass(frozen, module = "stream_cp_native")]
pub struct Tracked(Vec<p_values::Tracked>);

#[pymethods]
impl Tracked {
    #[new]
    fn new(levels: PyReadonlyArray1<f64>, thresholds: PyReadonlyArray2<f64>) -> PyResult<Self> {
        require(
            !levels.is_empty() && thresholds.shape()[1] == levels.len(),
            "the thresholds do not fit the levels",
        )?;
        let (levels, thresholds) = (values(&levels)?, values(&thresholds)?);
        Ok(Self(
            thresholds.chunks_exact(levels.len()).map(|row| p_values::Tracked::new(&levels, row)).collect(),
        ))
    }

    fn p_values<'py>(&self, scores: PyReadonlyArray2<'py, f64>) -> PyResult<Matrix<'py, f64>> {
        match &self.0[..] {
            [shared] => {
                let mut p = vec![0.0; scores.len()];
                shared.p_values(&values(&scores)?, &mut p);
                matrix(scores.py(), scores.shape()[0], scores.shape()[1], p)
            }
            tables => by_class(&scores, tables, p_values::Tracked::p_value),
        }
    }
}

/// Reads each score from the one table, or from its own class's.
fn by_class<'py, T>(
    scores: &PyReadonlyArray2<'py, f64>,
    tables: &[T],
    read: impl Fn(&T, f64) -> f64,
) -> PyResult<Matrix<'py, f64>> {
    let classes = scores.shape()[1];
    require(tables.len() == 1 || tables.len() == classes, "there is not a table for each class")?;
    map_rows(scores, classes, |row, p| {
        let cells = p.iter_mut().zip(row);
        match tables {
            [table] => cells.for_each(|(out, &score)| *out = read(table, score)),
            _ => cells.zip(tables).for_each(|((out, &score), table)| *out = read(table, score)),
        }
    })
}
