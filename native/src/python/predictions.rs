use numpy::{PyReadonlyArray1, PyReadonlyArray2, PyUntypedArrayMethods};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedStr;
use pyo3::types::{PyDict, PyList, PyString};

use super::batch::Batch;
use super::{require, values};
use crate::batch::{self, Header, Record};
use crate::predictions::{Constants, Verdict, Writer};

/// A `stream_cp.model.decider.Verdicts`: top, p, possibility, sets, decision and kept.
type Verdicts<'py> = (
    PyReadonlyArray1<'py, isize>,
    PyReadonlyArray2<'py, f64>,
    PyReadonlyArray2<'py, f64>,
    PyReadonlyArray2<'py, bool>,
    PyReadonlyArray1<'py, isize>,
    Bound<'py, PyAny>,
);

#[pyclass(frozen, module = "stream_cp_native")]
pub struct PredictionWriter {
    writer: Writer,
    classes: Vec<Py<PyString>>,
    acts: Vec<Py<PyString>>,
    with_p_values: bool,
    sparse: f64,
}

#[pymethods]
impl PredictionWriter {
    #[new]
    fn new(py: Python, classes: Vec<String>, acts: Vec<String>, with_p_values: bool, sparse: f64) -> Self {
        let texts = |names: &[String]| names.iter().map(|name| PyString::new(py, name).unbind()).collect();
        let writer = Writer::new(&classes, &acts, with_p_values, sparse);
        Self { writer, classes: texts(&classes), acts: texts(&acts), with_p_values, sparse }
    }

    fn records(
        &self,
        ids: Vec<PyBackedStr>,
        verdicts: Verdicts,
        audited: Option<Vec<bool>>,
        constants: (Vec<u8>, Vec<u8>),
        events: &Batch,
        address: (PyBackedStr, Vec<String>),
    ) -> PyResult<Batch> {
        let (events, (topic, prefixes), rows) = (&events.0, address, verdicts.0.len());
        let lengths = [ids.len(), events.len(), audited.as_ref().map_or(rows, Vec::len)];
        require(lengths == [rows; 3], "there is not a verdict for each event")?;
        let constants = Constants { after_id: &constants.0, before_audit: &constants.1 };
        let is_passed_on = |(name, _): &Header| {
            let lower = name.to_lowercase();
            prefixes.iter().any(|prefix| lower.starts_with(prefix))
        };
        let (mut batch, mut value) =
            (batch::Batch::with_capacity(rows, rows * self.writer.usual_bytes()), Vec::new());
        self.for_each(&verdicts, |row, verdict, members| {
            value.clear();
            let audit = audited.as_ref().map(|audited| audited[row]);
            let written = self.writer.write(&mut value, &ids[row], verdict, members, audit, constants);
            let record = Record::outgoing(&topic, &value, events.record(row).key);
            batch.push(record, events.headers(row).filter(is_passed_on));
            written.map_err(|error| PyValueError::new_err(error.to_string()))
        })?;
        Ok(Batch(batch))
    }

    fn fields<'py>(&self, py: Python<'py>, verdicts: Verdicts) -> PyResult<Bound<'py, PyList>> {
        let rows = PyList::empty(py);
        self.for_each(&verdicts, |_, verdict, members| {
            let per_class = |values: &[f64]| -> PyResult<_> {
                let shown = PyDict::new(py);
                for class in (0..values.len()).filter(|&class| verdict.shows(class, self.sparse)) {
                    shown.set_item(&self.classes[class], values[class])?;
                }
                Ok(shown)
            };
            rows.append((
                &self.classes[verdict.top],
                per_class(verdict.possibility)?,
                verdict.p[verdict.top],
                verdict.belief(),
                PyList::new(py, members.iter().map(|&class| &self.classes[class]))?,
                verdict.decision.map(|act| &self.acts[act]),
                py.None(), // `acts`, which only the Python engine writes.
                self.with_p_values.then(|| per_class(verdict.p)).transpose()?,
            ))
        })?;
        Ok(rows)
    }
}

impl PredictionWriter {
    /// Calls `visit` with each row, its verdict and its set in order.
    fn for_each(
        &self,
        verdicts: &Verdicts,
        mut visit: impl FnMut(usize, Verdict, &[usize]) -> PyResult<()>,
    ) -> PyResult<()> {
        let ((top, p, possibility, sets, decision, _), classes) = (verdicts, self.classes.len());
        let shapes = [p.shape(), possibility.shape(), sets.shape(), &[decision.len(), classes]];
        require(shapes == [&[top.len(), classes]; 4], "the verdicts do not fit the classes")?;
        let (p, possibility, sets, mut members) =
            (values(p)?, values(possibility)?, values(sets)?, Vec::new());
        for (row, (&top, &decision)) in values(top)?.iter().zip(values(decision)?.iter()).enumerate() {
            let (top, decision, cells) =
                (top as usize, decision.try_into().ok(), row * classes..(row + 1) * classes);
            let is_known = top < classes && decision.is_none_or(|act| act < self.acts.len());
            require(is_known, "a verdict names a class or an act that does not exist")?;
            let (p, possibility, set) = (&p[cells.clone()], &possibility[cells.clone()], &sets[cells]);
            let verdict = Verdict { top, p, possibility, set, decision };
            verdict.members(&mut members);
            visit(row, verdict, &members)?;
        }
        Ok(())
    }
}
