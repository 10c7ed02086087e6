use numpy::{PyArray1, PyReadonlyArray1};
use pyo3::prelude::*;
use pyo3::pybacked::{PyBackedBytes, PyBackedStr};
use pyo3::types::{PyBytes, PyList, PyString, PyTuple};

use super::{MOST_SIZE, require, values};
use crate::batch::{self, Record};
use crate::record_format::{self, Origin};

#[pyclass(frozen, module = "stream_cp_native")]
pub struct Batch(pub batch::Batch);

/// A `stream_cp.transports.base.Record`.
#[derive(FromPyObject)]
struct Given {
    topic: PyBackedStr,
    value: Option<PyBackedBytes>,
    key: Option<PyBackedBytes>,
    headers: Vec<(PyBackedStr, Option<PyBackedBytes>)>,
    time: Option<f64>,
    partition: i32,
    offset: i64,
}

#[pymethods]
impl Batch {
    #[new]
    fn new(records: Vec<Given>) -> Self {
        let mut batch = batch::Batch::default();
        for Given { topic, value, key, headers, time, partition, offset } in records {
            let record = Record {
                topic: &topic,
                value: value.as_deref(),
                key: key.as_deref(),
                time,
                partition,
                offset,
            };
            batch.push(record, headers.iter().map(|(name, value)| (&**name, value.as_deref())));
        }
        Self(batch)
    }

    #[staticmethod]
    fn concatenate(parts: Vec<Bound<Self>>) -> Self {
        let parts = || parts.iter().map(|part| &part.get().0);
        let mut batch = batch::Batch::with_capacity(
            parts().map(batch::Batch::len).sum(),
            parts().map(batch::Batch::bytes).sum(),
        );
        for part in parts() {
            (0..part.len()).for_each(|row| batch.push_from(part, row));
        }
        Self(batch)
    }

    #[staticmethod]
    fn split(
        data: PyReadonlyArray1<u8>,
        partition: (PyBackedStr, i32),
        count: usize,
        base: (i64, i64),
        append_time: Option<i64>,
        first_offset: i64,
    ) -> PyResult<Option<Self>> {
        let ((topic, partition), (base_offset, base_timestamp)) = (partition, base);
        let origin = Origin { topic: &topic, partition, count, base_offset, base_timestamp, append_time };
        Ok(record_format::split(&values(&data)?, origin, first_offset).map(Self))
    }

    fn encode<'py>(
        &self,
        py: Python<'py>,
        partitions: usize,
        keyless: usize,
        most_bytes: usize,
    ) -> PyResult<Vec<(usize, usize, Bound<'py, PyBytes>)>> {
        require(partitions <= MOST_SIZE, "there are too many partitions")?;
        require(keyless < partitions, "the partition for records without a key does not exist")?;
        let parts = record_format::encode(&self.0, partitions, keyless, most_bytes);
        Ok(parts.iter().map(|part| (part.partition, part.count, PyBytes::new(py, &part.bytes))).collect())
    }

    fn __len__(&self) -> usize {
        self.0.len()
    }

    fn take(&self, rows: Vec<usize>) -> PyResult<Self> {
        self.check(&rows)?;
        let bytes = rows.iter().map(|&row| self.0.size(row, 0)).sum();
        let mut batch = batch::Batch::with_capacity(rows.len(), bytes);
        rows.iter().for_each(|&row| batch.push_from(&self.0, row));
        Ok(Self(batch))
    }

    fn records<'py>(&self, make: &Bound<'py, PyAny>, rows: Vec<usize>) -> PyResult<Vec<Bound<'py, PyAny>>> {
        self.check(&rows)?;
        let py = make.py();
        let topics: Vec<_> = self.0.topics().iter().map(|name| (name, PyString::new(py, name))).collect();
        let record = |row| {
            let Record { topic, value, key, time, partition, offset } = self.0.record(row);
            let topic = topics.iter().find(|(name, _)| *name == topic).map(|(_, text)| text);
            let headers = match self.0.headers(row) {
                headers if headers.len() == 0 => PyTuple::empty(py).into_any(),
                headers => PyList::new(py, headers)?.into_any(),
            };
            make.call1((topic, value, key, headers, time, partition, offset))
        };
        rows.into_iter().map(record).collect()
    }

    fn topics(&self) -> &[String] {
        self.0.topics()
    }

    fn times<'py>(&self, py: Python<'py>) -> Bound<'py, PyArray1<f64>> {
        PyArray1::from_iter(py, self.0.records().map(|record| record.time.unwrap_or(f64::NAN)))
    }

    fn partitions<'py>(&self, py: Python<'py>) -> Bound<'py, PyArray1<i64>> {
        PyArray1::from_iter(py, self.0.records().map(|record| record.partition.into()))
    }

    fn last_rows(&self) -> Vec<usize> {
        self.0.last_rows()
    }

    fn value_bytes(&self) -> usize {
        self.0.records().filter_map(|record| record.value).map(<[u8]>::len).sum()
    }

    fn largest(&self, header_overhead: u16) -> usize {
        self.0.largest(header_overhead.into())
    }
}

impl Batch {
    fn check(&self, rows: &[usize]) -> PyResult<()> {
        require(rows.iter().all(|row| *row < self.0.len()), "a row is past the end of the batch")
    }
}
