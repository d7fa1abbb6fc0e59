//! What a saturation metric remembers of the gauge that it is kept from.

use crate::model::Nanos;
use crate::state::record;

#[derive(Debug, Default)]
pub struct Readings {
    /// `None` once a scrape has failed.
    pub latest: Option<Reading>,
    /// The greatest since the last export. It outlasts a failed scrape.
    pub peak: Option<f64>,
    /// The greatest between the last two exports. It is not stored.
    pub previous_peak: Option<f64>,
}

#[derive(Debug, Clone, Copy)]
pub struct Reading {
    pub time: Nanos,
    pub value: f64,
}

impl From<&Readings> for record::Readings {
    fn from(readings: &Readings) -> Self {
        Self {
            latest: readings.latest.map(|reading| reading.value),
            time: readings.latest.map_or(0, |reading| reading.time),
            peak: readings.peak,
        }
    }
}

impl From<record::Readings> for Readings {
    fn from(stored: record::Readings) -> Self {
        Self {
            latest: stored.latest.map(|value| Reading { time: stored.time, value }),
            peak: stored.peak.filter(|peak| peak.is_finite()),
            previous_peak: None,
        }
    }
}
