//! The `infertap` program. Its interface is the command line; see `docs/architecture.md`.

mod cli;
mod clock;
mod config;
mod demo;
mod doctor;
mod engine;
mod export;
#[cfg(feature = "internals")]
#[doc(hidden)]
pub mod internals;
mod latency;
mod logging;
mod model;
mod net;
mod otlp;
mod prom;
mod report;
mod schema;
mod setup;
mod sim;
mod source;
mod stats_log;
mod top;
mod vitals;

pub use cli::main;
