//! OTLP messages.

pub mod delta;
pub mod encode;
pub mod receive;
pub mod spans;
pub mod split;
