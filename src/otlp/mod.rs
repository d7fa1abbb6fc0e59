//! OTLP messages.

pub mod encode;
pub mod receive;
pub mod spans;
