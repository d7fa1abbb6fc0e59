//! Reset detection: turns one series' running total into what it gained since its last reading.
//!
//! Prometheus takes every fall for a reset, and counts the new value whole. Here a fall may also be a
//! stale read, a torn page or another worker's total. Where the evidence is unclear an interval is
//! lost, because an invented spike is worse.

mod baseline;
mod buckets;
mod evidence;
mod workers;

pub use baseline::{Baseline, FirstReading};
pub use evidence::ResetEvidence;
