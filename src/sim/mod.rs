//! Seeded model servers that know their true latencies.
//!
//! The servers read no clock and no schema, so an error in a schema cannot cancel out in a test.

#[cfg(feature = "internals")]
pub mod accuracy;
mod engine;
#[cfg(feature = "internals")]
pub mod fuzz;
mod jetstream;
mod page;
mod server;
mod spans;
mod stats;
#[cfg(test)]
mod tests;
#[cfg(any(test, feature = "internals"))]
pub mod trial;
mod triton;
mod vllm;
mod workload;

pub use server::{Flavor, Server, Totals};
pub use spans::trace_request;
#[cfg(test)]
pub use workload::MODEL;
pub use workload::Workload;

/// The `q` quantile (0 to 1) of ascending values, interpolated as NumPy does by default.
#[cfg(test)]
pub fn percentile(sorted: &[f64], q: f64) -> Option<f64> {
    let rank = q.clamp(0.0, 1.0) * sorted.len().checked_sub(1)? as f64;
    let below = sorted.get(rank as usize)?;
    let above = sorted.get(rank.ceil() as usize)?;
    Some(below + (above - below) * rank.fract())
}
