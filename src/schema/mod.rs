//! Schemas.

pub mod spans;
