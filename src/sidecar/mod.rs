//! The running sidecar.
//!
//! - [`pipeline`] holds the targets, the exporters and the state folder, and does no I/O.
//! - [`tasks`] does the I/O around it: scrapes, pushes, ports and timers.
//! - [`reload`] decides which settings it runs on.
//! - `monitor`, `status` and `health` say how it is doing, and `events` what happens to its servers.

mod events;
mod health;
mod hook;
pub mod logging;
mod monitor;
pub mod pipeline;
pub mod reload;
mod status;
pub mod tasks;

pub use monitor::own_series;
