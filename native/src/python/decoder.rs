use std::sync::Mutex;

use pyo3::prelude::*;
use pyo3::types::PyList;

use super::batch::Batch;
use super::{Matrix, matrix, require};
use crate::json::{self, Columns, Layout, StringRule, Target};
use crate::locked;

/// The numbers, the columns of strings, and the rows that were declined.
type Decoded<'py> = (Matrix<'py, f64>, Vec<Bound<'py, PyList>>, Vec<usize>);

/// A `stream_cp.engines.native.events.Layout`.
#[derive(FromPyObject)]
struct Given {
    names: Vec<String>,
    numbers: Vec<(String, Option<u16>)>,
    strings: Vec<(String, Vec<String>, usize)>,
    flat: bool,
    allows_array: bool,
    allows_absent: bool,
    most_name_bytes: usize,
    most_bytes: usize,
}

#[pyclass(frozen, module = "stream_cp_native")]
pub struct Decoder(Mutex<json::Decoder>);

#[pymethods]
impl Decoder {
    #[new]
    fn new(given: Given) -> PyResult<Self> {
        let Given { flat, allows_array, allows_absent, most_bytes, .. } = given;
        let mut layout = Layout { flat, allows_array, allows_absent, most_bytes, ..Layout::default() };
        for name in given.names {
            layout.names.insert(name, Target::String { column: layout.strings.len() });
            layout.strings.push(StringRule::Name { most_bytes: given.most_name_bytes });
        }
        for (name, vector_width) in given.numbers {
            let (column, width) = (layout.width, vector_width.unwrap_or(1).into());
            require(width > 0, "a vector has no elements")?;
            let target = vector_width.map_or(Target::Number { column }, |_| Target::Vector { column, width });
            layout.features.insert(name, target);
            layout.width += width;
        }
        for (name, missing, most_characters) in given.strings {
            layout.features.insert(name, Target::String { column: layout.strings.len() });
            layout.strings.push(StringRule::Feature { missing, most_characters });
        }
        Ok(Self(Mutex::new(json::Decoder::new(layout))))
    }

    fn decode<'py>(&self, py: Python<'py>, batch: &Batch) -> PyResult<Decoded<'py>> {
        let (columns, declined, width, count) = {
            let mut decoder = locked(&self.0);
            let mut columns = Columns::with_capacity(batch.0.len(), decoder.layout());
            let mut accepts =
                |row| batch.0.record(row).value.is_some_and(|value| decoder.decode(value, &mut columns));
            let declined: Vec<_> = (0..batch.0.len()).filter(|&row| !accepts(row)).collect();
            (columns, declined, decoder.layout().width, decoder.layout().strings.len())
        };
        let strings = (0..count).map(|column| PyList::new(py, columns.strings(column, count)));
        let strings = strings.collect::<PyResult<_>>()?;
        Ok((matrix(py, batch.0.len() - declined.len(), width, columns.numbers)?, strings, declined))
    }
}
