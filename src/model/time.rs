//! Wall-clock time as OTLP carries it.

use std::time::Duration;

/// Nanoseconds since the Unix epoch, or a span of them.
pub type Nanos = u64;

pub const MILLISECOND: Nanos = 1_000_000;
pub const SECOND: Nanos = 1_000_000_000;

pub fn nanos(duration: Duration) -> Nanos {
    Nanos::try_from(duration.as_nanos()).unwrap_or(Nanos::MAX)
}

pub fn seconds(time: Nanos) -> f64 {
    time as f64 / SECOND as f64
}
