//! The records inside a Kafka record batch of format 2, which are passed whole to and from kafka-python.
//!
//! The batch's header, checksum, compression and transaction state remain the client's work.
//! The format is described at <https://kafka.apache.org/documentation/#record>.

use crate::batch::{Batch, Header, Record, seconds};

/// What a record batch's header says of its records.
#[derive(Clone, Copy, Debug)]
pub struct Origin<'a> {
    pub topic: &'a str,
    pub partition: i32,
    pub count: usize,
    pub base_offset: i64,
    pub base_timestamp: i64,
    /// The broker's own time for all the records, if the topic has `LogAppendTime`.
    pub append_time: Option<i64>,
}

/// The records from `first_offset` on, or `None` if the bytes are not exactly `origin.count` records.
pub fn split(bytes: &[u8], origin: Origin, first_offset: i64) -> Option<Batch> {
    let mut batch = Batch::with_capacity(origin.count.min(bytes.len()), bytes.len());
    let (mut rest, mut headers) = (Input(bytes), Vec::new());
    for _ in 0..origin.count {
        let mut body = Input(rest.bytes()??);
        let _attributes = body.take(1)?;
        let timestamp = origin.base_timestamp.checked_add(body.varint()?)?;
        let offset = origin.base_offset.checked_add(body.varint()?)?;
        let (key, value) = (body.bytes()?, body.bytes()?);
        body.headers(&mut headers)?;
        if !body.0.is_empty() {
            return None;
        }
        if offset >= first_offset {
            let time = seconds(origin.append_time.unwrap_or(timestamp));
            let record =
                Record { topic: origin.topic, value, key, time, partition: origin.partition, offset };
            batch.push(record, headers.iter().copied());
        }
    }
    rest.0.is_empty().then_some(batch)
}

/// The records of one record batch, which all have its base timestamp.
#[derive(Default)]
pub struct Encoded {
    pub partition: usize,
    pub count: usize,
    pub bytes: Vec<u8>,
}

/// Shares records among a topic's partitions by their keys, as Java's client does, and keeps their order.
///
/// Those without a key go to `keyless`, which must be below `partitions`. A result is over `most_bytes` only if it
/// holds a single record.
pub fn encode(batch: &Batch, partitions: usize, keyless: usize, most_bytes: usize) -> Vec<Encoded> {
    let mut open: Vec<_> =
        (0..partitions).map(|partition| Encoded { partition, ..Default::default() }).collect();
    let (mut full, mut body) = (Vec::new(), Vec::new());
    for (row, record) in batch.records().enumerate() {
        let hash = |key| (murmur2::murmur2(key, murmur2::KAFKA_SEED) & 0x7FFF_FFFF) as usize;
        let partition = record.key.map_or(keyless, |key| hash(key) % partitions);
        let encoded = &mut open[partition];
        write_body(&mut body, encoded.count, record, batch.headers(row));
        if encoded.count > 0 && encoded.bytes.len() + LONGEST_LENGTH + body.len() > most_bytes {
            full.push(std::mem::replace(encoded, Encoded { partition, ..Default::default() }));
            write_body(&mut body, 0, record, batch.headers(row));
        }
        write_bytes(&mut encoded.bytes, Some(&body));
        encoded.count += 1;
    }
    full.extend(open.into_iter().filter(|encoded| encoded.count > 0));
    full
}

/// The most bytes that a record's length takes.
const LONGEST_LENGTH: usize = 5;

fn write_body<'a>(
    body: &mut Vec<u8>,
    offset_delta: usize,
    record: Record,
    headers: impl ExactSizeIterator<Item = Header<'a>>,
) {
    let (attributes, timestamp_delta) = (0, 0);
    body.clear();
    body.extend([attributes, timestamp_delta]);
    write_varint(body, offset_delta as i64);
    write_bytes(body, record.key);
    write_bytes(body, record.value);
    write_varint(body, headers.len() as i64);
    for (name, value) in headers {
        write_bytes(body, Some(name.as_bytes()));
        // kafka-python cannot write a null header value, so on both engines it goes as an empty one.
        write_bytes(body, Some(value.unwrap_or_default()));
    }
}

fn write_bytes(out: &mut Vec<u8>, bytes: Option<&[u8]>) {
    write_varint(out, bytes.map_or(-1, |bytes| bytes.len() as i64));
    out.extend_from_slice(bytes.unwrap_or_default());
}

fn write_varint(out: &mut Vec<u8>, value: i64) {
    let mut zigzag = ((value << 1) ^ (value >> 63)) as u64;
    while zigzag >= 0x80 {
        out.push(zigzag as u8 | 0x80);
        zigzag >>= 7;
    }
    out.push(zigzag as u8);
}

/// The bytes that are still to be read. Each method gives `None` if they do not hold what it reads.
struct Input<'a>(&'a [u8]);

impl<'a> Input<'a> {
    fn take(&mut self, count: usize) -> Option<&'a [u8]> {
        self.0.split_off(..count)
    }

    fn varint(&mut self) -> Option<i64> {
        let mut zigzag = 0u64;
        for shift in (0..64).step_by(7) {
            let byte = *self.0.split_off_first()?;
            zigzag |= u64::from(byte & 0x7F) << shift;
            if byte < 0x80 {
                return Some((zigzag >> 1) as i64 ^ -((zigzag & 1) as i64));
            }
        }
        None
    }

    /// A length and so many bytes. The inner `None` is a null, which has a negative length.
    fn bytes(&mut self) -> Option<Option<&'a [u8]>> {
        match usize::try_from(self.varint()?) {
            Ok(length) => self.take(length).map(Some),
            Err(_) => Some(None),
        }
    }

    /// A record with a header name that is not UTF-8 loses its headers, as it does with confluent-kafka.
    fn headers(&mut self, headers: &mut Vec<Header<'a>>) -> Option<()> {
        headers.clear();
        let count = usize::try_from(self.varint()?).ok()?;
        for _ in 0..count {
            let (name, value) = (self.bytes()??, self.bytes()?);
            headers.extend(str::from_utf8(name).ok().map(|name| (name, value)));
        }
        if headers.len() < count {
            headers.clear();
        }
        Some(())
    }
}
