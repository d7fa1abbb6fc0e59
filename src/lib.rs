//! The `infertap` program. Its interface is the command line; see `docs/architecture.md`.

mod config;
mod engine;
mod export;
mod latency;
mod model;
mod net;
mod otlp;
mod prom;
mod schema;
mod sim;
