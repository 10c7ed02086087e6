//! The native engine of stream-cp. `docs/native.md` says how the Python package uses it.
//!
//! `python` holds the bindings, which check their arguments. The other modules are plain Rust, and only `librdkafka`
//! has unsafe code.

pub mod batch;
pub mod json;
#[cfg(feature = "python")]
#[allow(unsafe_code)]
mod librdkafka;
pub mod model;
pub mod predictions;
#[cfg(feature = "python")]
mod python;
pub mod record_format;

/// Whether Python's `str.strip` removes this character.
fn is_python_space(character: char) -> bool {
    character.is_whitespace() || ('\x1c'..='\x1f').contains(&character)
}

/// Takes a lock without the panic that `lock().unwrap()` may give.
#[cfg(feature = "python")]
fn locked<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
