//! Rates, means and percentiles for each model over a stretch of time. It is told the time and opens nothing.
//!
//! A [`Meter`] turns each scrape into an [`Interval`], and intervals add up to any window.

mod figures;
mod lengths;
mod meter;
pub mod stats_log;
#[cfg(test)]
pub mod testing;
#[cfg(test)]
mod tests;

pub use figures::{Figures, Interval};
pub use lengths::Lengths;
pub use meter::Meter;
