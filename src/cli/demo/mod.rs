//! `infertap demo`: the real sidecar between a simulated server and an OTLP receiver.

mod command;
mod receiver;
mod table;

pub use command::{Args, run};
