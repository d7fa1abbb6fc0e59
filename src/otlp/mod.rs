//! OTLP messages.

pub mod receive;
pub mod spans;
