//! Keeps what a gauge did between exports: for how long it was above 0, and its peak.

use crate::engine::checkpoint::Checkpoint;
use crate::engine::plan::WatchedGauge;
use crate::engine::readings::{Reading, Readings};
use crate::engine::stream::Total;
use crate::model::time::{SECOND, seconds};
use crate::model::{Kind, Nanos};

/// A restart of the sidecar that keeps two scrapes no further apart than this is like a slow scrape. After a
/// longer one, the stored readings are out of date.
const LONGEST_BRIDGED_RESTART: Nanos = 5 * SECOND;

impl Checkpoint {
    /// For a failed scrape: no time counts across it.
    pub fn forget_latest_readings(&mut self) {
        for readings in self.streams.values_mut().filter_map(|stream| stream.readings.as_mut()) {
            readings.latest = None;
        }
    }

    /// Takes this scrape's reading into a counter of time or into a peak.
    ///
    /// Time is integrated by the trapezoid rule: an interval counts half for each end that is above 0. One that
    /// lacks a reading at either end does not count.
    pub(super) fn update_saturation(&mut self, watched: &WatchedGauge, interrupted: bool, now: Nanos) {
        let reading = watched.merge.combine(self.each(&watched.gauges).filter_map(|gauge| gauge.gauge()));
        let Some(stream) = self.streams.get_mut(&watched.stream) else { return };
        stream.last_seen = now;
        let Some(value) = reading else { return };
        let readings = stream.readings.get_or_insert_default();
        // Only a restart interrupts the scrapes and leaves the latest reading in place.
        let is_old = |latest: Reading| now.saturating_sub(latest.time) > LONGEST_BRIDGED_RESTART;
        if interrupted && readings.latest.is_some_and(is_old) {
            **readings = Readings::default();
        }
        let previous = readings.latest.replace(Reading { time: now, value });
        if stream.metric.kind == Kind::Gauge {
            readings.peak = Some(readings.peak.map_or(value, |peak| peak.max(value)));
            stream.set_gauge(Some(value));
            return;
        }
        let mut total = if let Total::Counter(total) = stream.total { total } else { 0.0 };
        if let Some(previous) = previous
            && Some(previous.time) == self.last_good_scrape
        {
            let ends_above_zero = [previous.value, value].into_iter().filter(|end| *end > 0.0).count();
            total += seconds(now.saturating_sub(previous.time)) * ends_above_zero as f64 / 2.0;
        }
        stream.total = Total::Counter(total);
    }
}
