//! Many Kafka records in a few buffers.

use std::ops::Range;

/// Where some bytes are in one of a batch's buffers.
type Span = Range<usize>;

/// A header's name and value.
pub type Header<'a> = (&'a str, Option<&'a [u8]>);

/// One record, without its headers.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Record<'a> {
    pub topic: &'a str,
    pub value: Option<&'a [u8]>,
    pub key: Option<&'a [u8]>,
    /// Seconds since the epoch.
    pub time: Option<f64>,
    pub partition: i32,
    pub offset: i64,
}

impl<'a> Record<'a> {
    /// A record to send, which gets its time, partition and offset on the way.
    pub fn outgoing(topic: &'a str, value: &'a [u8], key: Option<&'a [u8]>) -> Self {
        Self { topic, value: Some(value), key, time: None, partition: -1, offset: -1 }
    }
}

/// Kafka's timestamp in seconds. A negative one stands for none.
pub fn seconds(milliseconds: i64) -> Option<f64> {
    (milliseconds >= 0).then_some(milliseconds as f64 / 1000.0)
}

struct Entry {
    topic: usize,
    value: Option<Span>,
    key: Option<Span>,
    headers: Range<usize>,
    time: Option<f64>,
    partition: i32,
    offset: i64,
}

#[derive(Default)]
pub struct Batch {
    /// The values of the records and of their headers.
    bytes: Vec<u8>,
    /// Keys lie apart, so that copying them to predictions does not miss the processor's cache for each one.
    keys: Vec<u8>,
    entries: Vec<Entry>,
    topics: Vec<String>,
    /// The names of all headers, one after another.
    names: String,
    headers: Vec<(Span, Option<Span>)>,
    largest_without_headers: usize,
}

impl Batch {
    /// `bytes` is the room for values. Keys are small, and their buffer grows as it is needed.
    pub fn with_capacity(records: usize, bytes: usize) -> Self {
        Self { bytes: Vec::with_capacity(bytes), entries: Vec::with_capacity(records), ..Self::default() }
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// The bytes of all keys, values and header values.
    pub fn bytes(&self) -> usize {
        self.bytes.len() + self.keys.len()
    }

    pub fn topics(&self) -> &[String] {
        &self.topics
    }

    pub fn push<'a>(&mut self, record: Record, headers: impl IntoIterator<Item = Header<'a>>) {
        let topic = self.topics.iter().position(|topic| topic == record.topic).unwrap_or_else(|| {
            self.topics.push(record.topic.to_owned());
            self.topics.len() - 1
        });
        let (start, first) = (self.bytes(), self.headers.len());
        let (key, value) = (store(&mut self.keys, record.key), store(&mut self.bytes, record.value));
        self.largest_without_headers = self.largest_without_headers.max(self.bytes() - start);
        for (name, value) in headers {
            self.names.push_str(name);
            let header = (self.names.len() - name.len()..self.names.len(), store(&mut self.bytes, value));
            self.headers.push(header);
        }
        let (headers, Record { time, partition, offset, .. }) = (first..self.headers.len(), record);
        self.entries.push(Entry { topic, value, key, headers, time, partition, offset });
    }

    /// Adds a copy of a record of another batch.
    pub fn push_from(&mut self, other: &Self, row: usize) {
        self.push(other.record(row), other.headers(row));
    }

    #[inline(always)]
    pub fn record(&self, row: usize) -> Record<'_> {
        let entry = &self.entries[row];
        Record {
            topic: &self.topics[entry.topic],
            value: stored(&self.bytes, &entry.value),
            key: stored(&self.keys, &entry.key),
            time: entry.time,
            partition: entry.partition,
            offset: entry.offset,
        }
    }

    pub fn records(&self) -> impl ExactSizeIterator<Item = Record<'_>> {
        (0..self.len()).map(|row| self.record(row))
    }

    pub fn headers(&self, row: usize) -> impl ExactSizeIterator<Item = Header<'_>> {
        let headers = &self.headers[self.entries[row].headers.clone()];
        headers.iter().map(|(name, value)| (&self.names[name.clone()], stored(&self.bytes, value)))
    }

    /// The bytes of a record's key, value and headers, with `overhead` more for each header.
    pub fn size(&self, row: usize, overhead: usize) -> usize {
        let (record, length) = (self.record(row), |bytes: Option<&[u8]>| bytes.map_or(0, <[u8]>::len));
        let headers = self.headers(row).map(|(name, value)| name.len() + length(value) + overhead);
        length(record.key) + length(record.value) + headers.sum::<usize>()
    }

    /// The largest `size` of any record.
    pub fn largest(&self, overhead: usize) -> usize {
        if self.headers.is_empty() {
            return self.largest_without_headers;
        }
        (0..self.len()).map(|row| self.size(row, overhead)).max().unwrap_or(0)
    }

    /// The row of each partition's last record, in the order in which the partitions first appear.
    pub fn last_rows(&self) -> Vec<usize> {
        let partition = |entry: &Entry| (entry.topic, entry.partition);
        let (mut rows, mut end) = (Vec::<usize>::new(), 0);
        for run in self.entries.chunk_by(|a, b| partition(a) == partition(b)) {
            end += run.len();
            match rows.iter_mut().find(|row| partition(&self.entries[**row]) == partition(&run[0])) {
                Some(row) => *row = end - 1,
                None => rows.push(end - 1),
            }
        }
        rows
    }
}

fn store(buffer: &mut Vec<u8>, bytes: Option<&[u8]>) -> Option<Span> {
    let start = buffer.len();
    buffer.extend_from_slice(bytes?);
    Some(start..buffer.len())
}

fn stored<'a>(buffer: &'a [u8], span: &Option<Span>) -> Option<&'a [u8]> {
    span.clone().map(|span| &buffer[span])
}
