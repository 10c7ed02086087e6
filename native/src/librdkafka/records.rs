//! Consuming and producing whole batches. Records are copied, so nothing of librdkafka's outlives a call.

use std::collections::BTreeMap;
use std::ffi::{CStr, CString, c_char};
use std::ptr::{null, null_mut};
use std::slice;

use super::api::{
    Api, COPY_PAYLOAD, Code, Event, Kafka, Message, PARTITION_UNASSIGNED, Position, Queue, Topic,
};
use crate::batch::{Batch, Header, Record, seconds};

/// An error, or the end of a partition, which librdkafka reports among the records.
pub struct Notice {
    pub code: Code,
    pub text: String,
    pub topic: String,
    pub partition: i32,
    pub offset: i64,
}

/// A client that exists, with the queue and the topics that were made for it.
pub struct Open {
    api: &'static Api,
    kafka: *mut Kafka,
    /// Null until it is first needed.
    queue: *mut Queue,
    topics: BTreeMap<String, *mut Topic>,
}

// SAFETY: librdkafka allows its clients, queues and topics to be used from any thread.
unsafe impl Send for Open {}

impl Open {
    /// # Safety
    ///
    /// The result must be dropped before `kafka` is freed.
    pub(super) unsafe fn new(api: &'static Api, kafka: *mut Kafka) -> Self {
        Self { api, kafka, queue: null_mut(), topics: BTreeMap::new() }
    }

    /// Sends a partition's records to `consume`, and not to the queue that confluent-kafka polls.
    ///
    /// That queue also runs confluent-kafka's callbacks, which only confluent-kafka itself may do.
    pub fn divert(&mut self, topic: &CStr, partition: i32) {
        let own = self.queue();
        // SAFETY: The client and `own` exist. The partition's handle is checked, and is destroyed once.
        unsafe {
            let source = (self.api.queue_get_partition)(self.kafka, topic.as_ptr(), partition);
            if !source.is_null() {
                (self.api.queue_forward)(source, own);
                (self.api.queue_destroy)(source);
            }
        }
    }

    /// Up to `limit` records. It waits for the first, and never for more.
    ///
    /// It takes them as events. librdkafka's functions that take a batch pass some errors, such as that of a deleted
    /// topic, to confluent-kafka's callback, which aborts the process unless confluent-kafka made the call.
    pub fn consume(&mut self, limit: usize, timeout_ms: i32) -> (Batch, Vec<Notice>) {
        let (api, queue) = (self.api, self.queue());
        let next = |count| {
            // SAFETY: The queue exists. An event's message, which is null if it has none, lasts as long as the event.
            unsafe {
                let event = (api.queue_poll)(queue, if count == 0 { timeout_ms.max(0) } else { 0 });
                (!event.is_null()).then(|| (event, (api.event_message_next)(event).as_ref()))
            }
        };
        let events: Vec<(*mut Event, Option<&Message>)> = (0..limit).map_while(next).collect();
        let bytes = events.iter().filter_map(|(_, message)| *message).map(|message| message.len).sum();
        let (mut batch, mut notices) = (Batch::with_capacity(events.len(), bytes), Vec::new());
        for (event, message) in events {
            // SAFETY: librdkafka has just given these events. Each is destroyed once, after it has been copied.
            unsafe {
                match message {
                    Some(message) if message.err == 0 => self.copy(message, &mut batch),
                    _ => notices.push(self.notice(event)),
                }
                (api.event_destroy)(event);
            }
        }
        (batch, notices)
    }

    /// Queues the records, up to the first that has headers, a time or another topic.
    ///
    /// Returns the rows that were not queued, in order. Once the client's queue is full, it takes no later record.
    pub fn produce(&mut self, batch: &Batch) -> Vec<usize> {
        let first = batch.topics().first();
        let Some(topic) = first.and_then(|name| self.topic(name)) else { return (0..batch.len()).collect() };
        let is_plain = |(row, record): &(usize, Record)| {
            batch.headers(*row).len() == 0
                && record.time.is_none()
                && first.is_some_and(|name| name == record.topic)
        };
        let plain = batch.records().enumerate().take(i32::MAX as usize).take_while(is_plain);
        let mut messages: Vec<_> = plain.map(|(_, record)| outgoing(record)).collect();
        let count = messages.len();
        // SAFETY: The topic exists, and the count is the array's. The keys and payloads point into `batch`, and
        // librdkafka copies them before it returns.
        unsafe {
            (self.api.produce_batch)(
                topic,
                PARTITION_UNASSIGNED,
                COPY_PAYLOAD,
                messages.as_mut_ptr(),
                count as i32,
            );
        }
        (0..count).filter(|row| messages[*row].err != 0).chain(count..batch.len()).collect()
    }

    fn queue(&mut self) -> *mut Queue {
        if self.queue.is_null() {
            // SAFETY: The client exists. This call does not fail.
            self.queue = unsafe { (self.api.queue_new)(self.kafka) };
        }
        self.queue
    }

    fn topic(&mut self, name: &str) -> Option<*mut Topic> {
        if !self.topics.contains_key(name) {
            let terminated = CString::new(name).ok()?;
            // SAFETY: The client exists, and the name is copied. A null configuration stands for the default one.
            let topic = unsafe { (self.api.topic_new)(self.kafka, terminated.as_ptr(), null_mut()) };
            self.topics.extend((!topic.is_null()).then(|| (name.to_owned(), topic)));
        }
        self.topics.get(name).copied()
    }

    /// # Safety
    ///
    /// The message must be that of an event which still exists.
    unsafe fn copy(&self, message: &Message, batch: &mut Batch) {
        let (api, &Message { partition, offset, .. }) = (self.api, message);
        // SAFETY: The strings and buffers of a message last as long as it does, and each pointer is null or has the
        // length that is given with it. A timestamp's type need not be asked for.
        unsafe {
            let name = if message.topic.is_null() { null() } else { (api.topic_name)(message.topic) };
            let topic = terminated(name).to_str().unwrap_or_default();
            let (value, key) = (bytes(message.payload, message.len), bytes(message.key, message.key_len));
            let time = seconds((api.message_timestamp)(message, null_mut()));
            let headers = self.headers(message).unwrap_or_default();
            batch.push(Record { topic, value, key, time, partition, offset }, headers);
        }
    }

    /// # Safety
    ///
    /// The event must exist.
    unsafe fn notice(&self, event: *mut Event) -> Notice {
        let api = self.api;
        // SAFETY: The text belongs to the event. The position is null, or is ours to read and then to destroy.
        unsafe {
            let owned = |pointer| terminated(pointer).to_string_lossy().into_owned();
            let (code, text) = ((api.event_error)(event), owned((api.event_error_string)(event)));
            let position = (api.event_topic_partition)(event);
            if position.is_null() {
                return Notice { code, text, topic: String::new(), partition: -1, offset: -1 };
            }
            let Position { topic, partition, offset } = *position;
            let notice = Notice { code, text, topic: owned(topic), partition, offset };
            (api.topic_partition_destroy)(position);
            notice
        }
    }

    /// `None` if it has none, or if a name is not UTF-8, in which case confluent-kafka gives none either.
    ///
    /// # Safety
    ///
    /// The message must be that of an event which still exists.
    unsafe fn headers<'a>(&self, message: &'a Message) -> Option<Vec<Header<'a>>> {
        let (mut list, mut headers) = (null_mut(), Vec::new());
        let (mut name, mut value, mut length) = (null(), null(), 0);
        // SAFETY: Each result is used only if its call succeeded. The list and all that is in it belong to the message.
        unsafe {
            if (self.api.message_headers)(message, &mut list) != 0 {
                return None;
            }
            while (self.api.header_get_all)(list, headers.len(), &mut name, &mut value, &mut length) == 0 {
                headers.push((terminated(name).to_str().ok()?, bytes(value, length)));
            }
        }
        Some(headers)
    }
}

impl Drop for Open {
    fn drop(&mut self) {
        // SAFETY: The client still exists, as `new` requires. This owns the queue and the topics.
        unsafe {
            if !self.queue.is_null() {
                (self.api.queue_destroy)(self.queue);
            }
            self.topics.values().for_each(|topic| (self.api.topic_destroy)(*topic));
        }
    }
}

fn outgoing(record: Record) -> Message {
    let parts = |bytes: Option<&[u8]>| bytes.map_or((null(), 0), |bytes| (bytes.as_ptr(), bytes.len()));
    let ((payload, len), (key, key_len)) = (parts(record.value), parts(record.key));
    // confluent-kafka takes a message whose opaque pointer is not null for one of its own.
    let (topic, partition, opaque) = (null_mut(), PARTITION_UNASSIGNED, null_mut());
    Message { err: 0, topic, partition, payload, len, key, key_len, offset: 0, opaque }
}

/// # Safety
///
/// The pointer must be null, or point to so many bytes that last for `'a`.
unsafe fn bytes<'a>(pointer: *const u8, length: usize) -> Option<&'a [u8]> {
    // SAFETY: It is not null, and the caller vouches for the rest.
    (!pointer.is_null()).then(|| unsafe { slice::from_raw_parts(pointer, length) })
}

/// # Safety
///
/// The pointer must be null, or point to a C string that lasts for `'a`.
unsafe fn terminated<'a>(pointer: *const c_char) -> &'a CStr {
    // SAFETY: It is not null, and the caller vouches for the rest.
    if pointer.is_null() { c"" } else { unsafe { CStr::from_ptr(pointer) } }
}
