//! `--from` and `--to`, which choose a part of a recording.

use std::str::FromStr;
use std::time::{Duration, SystemTime};

use crate::cli::support::Failure;
use crate::model::Nanos;
use crate::model::time::nanos;
use crate::scrape::recording::Recording;

/// A bare number from here on is a Unix time, and from a thousand times this it is one in milliseconds.
const EARLIEST_UNIX_SECONDS: f64 = 1e9;

#[derive(Debug, Default, clap::Args)]
pub struct Excerpt {
    /// Leave out a recording's scrapes before this: 30s after its start, 2026-01-31T12:00:00Z, or a Unix time
    #[arg(long, value_name = "TIME")]
    from: Option<Moment>,
    /// Leave out its scrapes after this
    #[arg(long, value_name = "TIME")]
    to: Option<Moment>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Moment {
    SinceStart(Duration),
    SinceEpoch(Duration),
}

#[derive(Debug, thiserror::Error)]
#[error("write the time since the first scrape, such as 30s, or a time in UTC, such as 2026-01-31T12:00:00Z")]
struct InvalidMoment;

impl FromStr for Moment {
    type Err = InvalidMoment;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.trim();
        let seconds = |number: f64| Duration::try_from_secs_f64(number).ok();
        let date = || humantime::parse_rfc3339_weak(text).ok()?.duration_since(SystemTime::UNIX_EPOCH).ok();
        let moment = match text.parse::<f64>() {
            Ok(number) if number >= EARLIEST_UNIX_SECONDS * 1e3 => {
                Some(Self::SinceEpoch(Duration::from_millis(number as u64)))
            }
            Ok(number) if number >= EARLIEST_UNIX_SECONDS => seconds(number).map(Self::SinceEpoch),
            Ok(number) => seconds(number).map(Self::SinceStart),
            Err(_) => humantime::parse_duration(&text.to_lowercase()).ok().map(Self::SinceStart),
        };
        moment.or_else(|| date().map(Self::SinceEpoch)).ok_or(InvalidMoment)
    }
}

impl Excerpt {
    pub fn is_given(&self) -> bool {
        self.from.is_some() || self.to.is_some()
    }

    pub fn apply(&self, mut recording: Recording) -> Result<Recording, Failure> {
        if !self.is_given() {
            return Ok(recording);
        }
        let start = recording.start().unwrap_or_default();
        let time = |moment| match moment {
            Moment::SinceStart(offset) => start.saturating_add(nanos(offset)),
            Moment::SinceEpoch(time) => nanos(time),
        };
        let (from, to) = (self.from.map_or(0, time), self.to.map_or(Nanos::MAX, time));
        if from >= to {
            return Err(Failure::usage("--from is not before --to; both count from the first scrape"));
        }
        let mut excerpt = recording.excerpt(from..=to);
        if excerpt.is_empty() {
            return Err(Failure::usage(
                "no scrape lies between --from and --to; a report without them says how long the recording is",
            ));
        }
        Ok(excerpt)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_moment_is_an_offset_a_date_or_a_unix_time() {
        for text in ["90", "90s", "1m 30s", "1.5M"] {
            assert_eq!(
                text.parse::<Moment>().unwrap(),
                Moment::SinceStart(Duration::from_secs(90)),
                "{text}"
            );
        }
        for text in ["2026-01-01T00:00:00Z", "2026-01-01 00:00:00", "1767225600", "1767225600000"] {
            let new_year = Moment::SinceEpoch(Duration::from_secs(1_767_225_600));
            assert_eq!(text.parse::<Moment>().unwrap(), new_year, "{text}");
        }
        assert!(["-1", "nan", "noon", ""].iter().all(|text| text.parse::<Moment>().is_err()));
    }
}
