//! The part of librdkafka's public C interface, `rdkafka.h`, that is used here.

use std::ffi::{c_char, c_int, c_void};
use std::path::Path;

use libloading::Library;

macro_rules! opaque_types {
    ($($name:ident),*) => { $(#[repr(C)] pub struct $name([u8; 0]);)* };
}
opaque_types!(Conf, Event, Kafka, Queue, Topic, Headers);

/// `rd_kafka_resp_err_t`, in which 0 is no error.
pub type Code = c_int;
pub const PARTITION_UNASSIGNED: i32 = -1;
pub const COPY_PAYLOAD: c_int = 0x2;

/// `rd_kafka_message_t`
#[repr(C)]
pub struct Message {
    pub err: Code,
    pub topic: *mut Topic,
    pub partition: i32,
    pub payload: *const u8,
    pub len: usize,
    pub key: *const u8,
    pub key_len: usize,
    pub offset: i64,
    pub opaque: *mut c_void,
}

/// The first fields of `rd_kafka_topic_partition_t`, which only librdkafka makes.
#[repr(C)]
pub struct Position {
    pub topic: *const c_char,
    pub partition: i32,
    pub offset: i64,
}

pub type OnNew = unsafe extern "C" fn(*mut Kafka, *const Conf, *mut c_void, *mut c_char, usize) -> Code;
pub type OnDestroy = unsafe extern "C" fn(*mut Kafka, *mut c_void) -> Code;
pub type OnAcknowledgement = unsafe extern "C" fn(*mut Kafka, *mut Message, *mut c_void) -> Code;

macro_rules! functions {
    ($($name:ident($($argument:ty),*) $(-> $result:ty)?;)*) => {
        /// The functions of the librdkafka that confluent-kafka has loaded, without their prefix `rd_kafka_`.
        pub struct Api {
            $(pub $name: unsafe extern "C" fn($($argument),*) $(-> $result)?,)*
            _library: Library,
        }

        impl Api {
            /// Finds them through confluent-kafka's extension module, which is linked to the library.
            pub fn load(extension: &Path) -> Result<Self, libloading::Error> {
                // SAFETY: Python has imported this module, so opening it again runs no initialiser. Each type is that
                // of `rdkafka.h`, whose ABI is stable. The pointers are kept with the library that they point into.
                unsafe {
                    let library = Library::new(extension)?;
                    Ok(Self { $($name: *library.get(concat!("rd_kafka_", stringify!($name)))?,)* _library: library })
                }
            }
        }
    };
}

functions! {
    conf_interceptor_add_on_new(*mut Conf, *const c_char, OnNew, *mut c_void) -> Code;
    interceptor_add_on_destroy(*mut Kafka, *const c_char, OnDestroy, *mut c_void) -> Code;
    interceptor_add_on_acknowledgement(*mut Kafka, *const c_char, OnAcknowledgement, *mut c_void) -> Code;
    queue_new(*mut Kafka) -> *mut Queue;
    queue_get_partition(*mut Kafka, *const c_char, i32) -> *mut Queue;
    queue_forward(*mut Queue, *mut Queue);
    queue_destroy(*mut Queue);
    queue_poll(*mut Queue, c_int) -> *mut Event;
    event_message_next(*mut Event) -> *const Message;
    event_error(*mut Event) -> Code;
    event_error_string(*mut Event) -> *const c_char;
    event_topic_partition(*mut Event) -> *mut Position;
    event_destroy(*mut Event);
    topic_partition_destroy(*mut Position);
    message_timestamp(*const Message, *mut c_int) -> i64;
    message_headers(*const Message, *mut *mut Headers) -> Code;
    header_get_all(*const Headers, usize, *mut *const c_char, *mut *const u8, *mut usize) -> Code;
    topic_new(*mut Kafka, *const c_char, *mut c_void) -> *mut Topic;
    topic_name(*const Topic) -> *const c_char;
    topic_destroy(*mut Topic);
    produce_batch(*mut Topic, i32, c_int, *mut Message, c_int) -> c_int;
}
