//! Seeded model servers that know their true latencies.
//!
//! The servers read no clock and no schema, so an error in a schema cannot cancel out in a test.

#[cfg(feature = "internals")]
pub mod accuracy;
mod engine;
#[cfg(feature = "internals")]
pub mod fuzz;
#[cfg(feature = "internals")]
pub mod gpu_runs;
mod jetstream;
mod page;
#[cfg(any(test, feature = "internals"))]
pub mod recount;
mod server;
mod spans;
mod stats;
#[cfg(test)]
mod tests;
#[cfg(any(test, feature = "internals"))]
pub mod trial;
mod triton;
mod truth;
mod vllm;
mod workload;

pub use server::{Flavor, Server, Totals};
pub use spans::trace_request;
pub use truth::Question;
#[cfg(test)]
pub use truth::percentile;
#[cfg(test)]
pub use workload::MODEL;
pub use workload::{Failures, Workload};
