//! Figures over a window of time: rates, means and percentiles for each model.
//!
//! - An [`IntervalTracker`] turns each scrape into an [`Interval`], and intervals add up to any window.
//!   `top` and the stats log show these.
//! - [`GaugeSamples`] and [`Distribution`] give the [`Stats`] of one metric over a whole run, for `report`.
//!
//! Only [`stats_log`] reads the clock or writes a file.

mod distribution;
mod figures;
mod gauge;
mod lengths;
mod rank_limits;
mod stats;
pub mod stats_log;
#[cfg(test)]
pub mod testing;
#[cfg(test)]
mod tests;
mod tracker;

pub use distribution::{Distribution, HistogramStats, ProvenRange};
pub use figures::{Attainment, Figures, Interval};
pub use gauge::{GaugeSamples, GaugeStats, merge_gauge};
pub use stats::Stats;
pub use tracker::IntervalTracker;

/// Seconds without progress before a stall is reported. A long prefill also makes none, but ends sooner.
pub const STALLED_AFTER: f64 = 10.0;
