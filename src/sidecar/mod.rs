//! The running sidecar: an I/O-free pipeline, the tasks around it, and its own health.

mod health;
pub mod logging;
pub mod pipeline;
mod status;
pub mod tasks;
