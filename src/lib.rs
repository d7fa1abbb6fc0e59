//! The `infertap` program. Its interface is the command line; see `docs/architecture.md`.

mod app;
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
mod pipeline;
mod prom;
mod report;
mod schema;
mod setup;
mod sim;
mod source;
mod state;
mod stats_log;
mod status;
mod telemetry;
mod top;
mod vitals;

pub use cli::main;
