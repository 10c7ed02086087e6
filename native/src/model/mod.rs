//! The steps of scoring that cost most in numpy. Each names the Python code that it must agree with.
//!
//! A matrix is one slice, row after row.

pub mod encoder;
pub mod network;
pub mod p_values;
pub mod text;
