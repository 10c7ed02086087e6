//! Moves records to and from the librdkafka clients that confluent-kafka has made, with no Python object for each.
//!
//! This library is given to librdkafka as a plugin, in `plugin.library.paths`, and so is told of each new client.
//! confluent-kafka still owns the client, and does all else with it: groups, transactions, TLS and SASL.

mod api;
mod records;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ffi::{CStr, c_char, c_void};
use std::path::Path;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicI32, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

use crate::locked;
use api::{Api, Code, Conf, Kafka, Message};
pub use records::{Notice, Open};

const NAME: &CStr = c"stream-cp";
/// `RD_KAFKA_RESP_ERR__FAIL`
const FAILED: Code = -196;

static API: OnceLock<Api> = OnceLock::new();
/// The clients that exist, by their addresses.
static CLIENTS: Mutex<BTreeMap<usize, Arc<Client>>> = Mutex::new(BTreeMap::new());
thread_local! {
    /// librdkafka announces a client on the thread that makes it.
    static NEWEST: RefCell<Option<Arc<Client>>> = const { RefCell::new(None) };
}

/// Must succeed before a client is given the plugin.
pub fn load(extension: &Path) -> Result<(), libloading::Error> {
    if API.get().is_none() {
        _ = API.set(Api::load(extension)?);
    }
    Ok(())
}

pub struct Client {
    /// Empty once the client is closed. Closing waits for the lock, so the client lasts while the lock is held.
    open: Mutex<Option<Open>>,
    delivery_error: AtomicI32,
}

impl Client {
    /// The client that this thread has just made.
    pub fn newest() -> Option<Arc<Self>> {
        NEWEST.take()
    }

    /// `None` if the client is closed.
    pub fn with<T>(&self, work: impl FnOnce(&mut Open) -> T) -> Option<T> {
        locked(&self.open).as_mut().map(work)
    }

    /// The code of the first failure to deliver a record, or 0.
    pub fn delivery_error(&self) -> Code {
        self.delivery_error.load(Ordering::SeqCst)
    }

    /// Lets go of the client's queue and topics, which librdkafka waits for before it ends.
    pub fn close(&self) {
        locked(&self.open).take();
    }
}

/// The entry point of a plugin.
///
/// # Safety
///
/// `conf` must be a configuration that librdkafka is setting up.
// SAFETY: librdkafka looks this name up in this library alone, which Python loads without sharing its symbols.
#[unsafe(no_mangle)]
unsafe extern "C" fn conf_init(conf: *mut Conf, _: *mut *mut c_void, _: *mut c_char, _: usize) -> Code {
    let Some(api) = API.get() else { return FAILED };
    // SAFETY: The caller vouches for `conf`. The name and the function are static.
    unsafe { (api.conf_interceptor_add_on_new)(conf, NAME.as_ptr(), on_new, null_mut()) }
}

unsafe extern "C" fn on_new(
    kafka: *mut Kafka,
    _: *const Conf,
    _: *mut c_void,
    _: *mut c_char,
    _: usize,
) -> Code {
    let Some(api) = API.get() else { return FAILED };
    // SAFETY: librdkafka passes the client that it is making, and allows these calls here. All else is static.
    let codes = unsafe {
        [
            (api.interceptor_add_on_destroy)(kafka, NAME.as_ptr(), on_destroy, null_mut()),
            (api.interceptor_add_on_acknowledgement)(kafka, NAME.as_ptr(), on_acknowledgement, null_mut()),
        ]
    };
    if codes != [0, 0] {
        return FAILED;
    }
    // SAFETY: `on_destroy`, which has just been added, drops it before the client ends.
    let open = unsafe { Open::new(api, kafka) };
    let client = Arc::new(Client { open: Mutex::new(Some(open)), delivery_error: AtomicI32::new(0) });
    locked(&CLIENTS).insert(kafka.addr(), client.clone());
    NEWEST.set(Some(client));
    0
}

extern "C" fn on_destroy(kafka: *mut Kafka, _: *mut c_void) -> Code {
    let client = locked(&CLIENTS).remove(&kafka.addr());
    client.inspect(|client| client.close());
    0
}

/// confluent-kafka reports only on the records that it was given itself, so failures are noted here.
unsafe extern "C" fn on_acknowledgement(kafka: *mut Kafka, message: *mut Message, _: *mut c_void) -> Code {
    // SAFETY: librdkafka passes a message that lasts for this call.
    let code = unsafe { (*message).err };
    if code != 0
        && let Some(client) = locked(&CLIENTS).get(&kafka.addr())
    {
        _ = client.delivery_error.compare_exchange(0, code, Ordering::SeqCst, Ordering::SeqCst);
    }
    0
}
