//! The `infertap` program. Its interface is the command line; see `docs/architecture.md`.

mod budget;
mod cli;
mod config;
mod engine;
mod export;
mod model;
mod net;
mod prom;
mod schema;
mod scrape;
mod sidecar;
mod sim;
mod spans;
mod state;
mod summary;

pub use cli::main;

/// What this repository's benchmarks and fuzz targets drive. Not a stable interface.
#[cfg(feature = "internals")]
#[doc(hidden)]
pub mod internals {
    pub use crate::sim::{accuracy, fuzz};
}
