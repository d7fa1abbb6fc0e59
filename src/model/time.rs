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

#[derive(Debug, thiserror::Error)]
#[error("write a time above 0, such as 500ms, 30s or 5m")]
pub struct InvalidDuration;

/// For flags and queries: `500ms`, `2m`, `1.5s`, or a bare number of seconds. At most a year.
pub fn parse_duration(text: &str) -> Result<Duration, InvalidDuration> {
    let bare = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    let duration = bare.or_else(|| humantime::parse_duration(&text.to_lowercase()).ok());
    let in_range = |duration: &Duration| !duration.is_zero() && duration.as_secs() <= 366 * 86_400;
    duration.filter(in_range).ok_or(InvalidDuration)
}

/// To the microsecond, for the log.
pub fn milliseconds(duration: Duration) -> f64 {
    duration.as_micros() as f64 / 1000.0
}
