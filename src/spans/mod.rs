//! A server's OTLP spans: received, and assembled into a record for each request.

pub mod assemble;
pub mod port;
pub mod receive;
