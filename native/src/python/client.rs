use std::ffi::CString;
use std::path::PathBuf;
use std::sync::Arc;

use pyo3::exceptions::{PyOSError, PyRuntimeError};
use pyo3::prelude::*;

use super::batch::Batch;
use crate::librdkafka::{self, Notice, Open};

type NoticeFields = (i32, String, String, i32, i64);

#[pyfunction]
pub fn load_librdkafka(extension: PathBuf) -> PyResult<()> {
    librdkafka::load(&extension).map_err(|error| PyOSError::new_err(error.to_string()))
}

#[pyclass(frozen, module = "stream_cp_native")]
pub struct Client(Arc<librdkafka::Client>);

#[pymethods]
impl Client {
    #[staticmethod]
    fn newest() -> PyResult<Self> {
        let missing = || PyRuntimeError::new_err("this thread has made no client with the plugin");
        librdkafka::Client::newest().map(Self).ok_or_else(missing)
    }

    fn divert(&self, py: Python, topic: &str, partition: i32) -> PyResult<()> {
        let topic = CString::new(topic)?;
        self.with(py, |open| open.divert(&topic, partition))
    }

    fn consume(&self, py: Python, limit: u32, timeout_ms: i32) -> PyResult<(Batch, Vec<NoticeFields>)> {
        let (batch, notices) = self.with(py, |open| open.consume(limit as usize, timeout_ms))?;
        let fields = |Notice { code, text, topic, partition, offset }| (code, text, topic, partition, offset);
        Ok((Batch(batch), notices.into_iter().map(fields).collect()))
    }

    fn produce(&self, py: Python, batch: &Batch) -> PyResult<Vec<usize>> {
        self.with(py, |open| open.produce(&batch.0))
    }

    fn delivery_error(&self) -> i32 {
        self.0.delivery_error()
    }

    fn close(&self, py: Python) {
        py.detach(|| self.0.close());
    }
}

impl Client {
    /// Other Python threads run meanwhile.
    fn with<T: Send>(&self, py: Python, work: impl FnOnce(&mut Open) -> T + Send) -> PyResult<T> {
        py.detach(|| self.0.with(work)).ok_or_else(|| PyRuntimeError::new_err("the client is closed"))
    }
}
