//! When the sidecar's own metrics are exported. A short export interval is meant for the server's
//! metrics, so ours are left out of most exports while nothing changes.

use std::hash::{BuildHasher, Hash, Hasher};
use std::time::Duration;

use crate::sidecar::status::Status;

const MAX_GAP: Duration = Duration::from_secs(10);
const MAX_GAP_EXPORTS: u32 = 10;

/// With a new schedule, the metrics are due at the next export.
#[derive(Debug, Default)]
pub struct Schedule {
    /// The [`fingerprint`] at the previous export.
    last_fingerprint: Option<u64>,
    /// Exports since the metrics were last due.
    exports_since: u32,
}

impl Schedule {
    /// To be called at each export.
    pub fn is_due(&mut self, status: &Status, export_interval: Duration) -> bool {
        self.exports_since += 1;
        let fingerprint = Some(fingerprint(status));
        let has_changed = fingerprint != self.last_fingerprint;
        self.last_fingerprint = fingerprint;
        let has_backlog_or_error =
            status.exporters.iter().any(|exporter| exporter.queued_requests > 0 || exporter.error.is_some());
        let gap_at_next_export = export_interval.saturating_mul(self.exports_since + 1);
        let is_due = has_changed
            || has_backlog_or_error
            || self.exports_since >= MAX_GAP_EXPORTS
            || gap_at_next_export > MAX_GAP;
        if is_due {
            self.exports_since = 0;
        }
        is_due
    }
}

/// A hash of what stays the same while all is well.
fn fingerprint(status: &Status) -> u64 {
    let mut hasher = foldhash::fast::FixedState::default().build_hasher();
    (&status.settings_error, &status.dropped).hash(&mut hasher);
    for target in &status.targets {
        (&target.url, target.state, &target.coverage).hash(&mut hasher);
        (&target.scrape_errors, &target.dropped, &target.repaired).hash(&mut hasher);
    }
    for exporter in &status.exporters {
        (exporter.queued_requests, &exporter.error).hash(&mut hasher);
    }
    hasher.finish()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sidecar::status::ExporterStatus;

    fn due_exports(interval_ms: u64, status: impl Fn(u64) -> Status) -> Vec<u64> {
        let mut schedule = Schedule::default();
        (0..12).filter(|nth| schedule.is_due(&status(*nth), Duration::from_millis(interval_ms))).collect()
    }

    #[test]
    fn without_a_change_they_go_every_ten_seconds_or_ten_exports() {
        assert_eq!(due_exports(100, |_| Status::default()), [0, 10]);
        assert_eq!(due_exports(1000, |_| Status::default()), [0, 10]);
        assert_eq!(due_exports(3000, |_| Status::default()), [0, 3, 6, 9]);
        assert_eq!(due_exports(6000, |_| Status::default()).len(), 12);
    }

    #[test]
    fn a_drop_a_backlog_and_its_end_go_at_once() {
        let dropping = |nth| Status { dropped: [("a", u64::from(nth >= 4))].into(), ..Status::default() };
        assert_eq!(due_exports(1000, dropping), [0, 4]);
        let backlog = |nth| {
            let queued_requests = usize::from((3..6).contains(&nth));
            Status {
                exporters: vec![ExporterStatus { queued_requests, ..Default::default() }],
                ..Status::default()
            }
        };
        assert_eq!(due_exports(1000, backlog), [0, 3, 4, 5, 6]);
    }
}
