//! A server's OTLP spans: received, assembled into a record for each request, and routed to a target.

pub mod assemble;
mod intake;
pub mod port;
pub mod receive;
pub mod route;

pub use intake::Intake;
