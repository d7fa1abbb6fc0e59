//! When the sidecar's own metrics are exported. A short export interval is meant for the server's
//! metrics, so ours are left out of most exports while nothing changes.

use std::time::Duration;

const MAX_GAP: Duration = Duration::from_secs(10);
const MAX_GAP_EXPORTS: u32 = 10;

/// As much of the status as the schedule needs. It is read at every export, where a whole status costs too much.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Vitals {
    /// A hash of what stays the same while all is well.
    pub fingerprint: u64,
    pub has_backlog_or_error: bool,
}

/// With a new schedule, the metrics are due at the next export.
#[derive(Debug, Default)]
pub struct Schedule {
    /// At the previous export.
    last_vitals: Option<Vitals>,
    /// Exports since the metrics were last due.
    exports_since: u32,
}

impl Schedule {
    /// To be called at each export.
    pub fn is_due(&mut self, vitals: Vitals, export_interval: Duration) -> bool {
        self.exports_since += 1;
        let has_changed = self.last_vitals.replace(vitals) != Some(vitals);
        let gap_at_next_export = export_interval.saturating_mul(self.exports_since + 1);
        let is_due = has_changed
            || vitals.has_backlog_or_error
            || self.exports_since >= MAX_GAP_EXPORTS
            || gap_at_next_export > MAX_GAP;
        if is_due {
            self.exports_since = 0;
        }
        is_due
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn due_exports(interval_ms: u64, vitals: impl Fn(u64) -> Vitals) -> Vec<u64> {
        let mut schedule = Schedule::default();
        (0..12).filter(|nth| schedule.is_due(vitals(*nth), Duration::from_millis(interval_ms))).collect()
    }

    #[test]
    fn without_a_change_they_go_every_ten_seconds_or_ten_exports() {
        assert_eq!(due_exports(100, |_| Vitals::default()), [0, 10]);
        assert_eq!(due_exports(1000, |_| Vitals::default()), [0, 10]);
        assert_eq!(due_exports(3000, |_| Vitals::default()), [0, 3, 6, 9]);
        assert_eq!(due_exports(6000, |_| Vitals::default()).len(), 12);
    }

    #[test]
    fn a_change_a_backlog_and_its_end_go_at_once() {
        let changing = |nth| Vitals { fingerprint: u64::from(nth >= 4), ..Vitals::default() };
        assert_eq!(due_exports(1000, changing), [0, 4]);
        let backlog = |nth| Vitals { has_backlog_or_error: (3..6).contains(&nth), ..Vitals::default() };
        assert_eq!(due_exports(1000, backlog), [0, 3, 4, 5, 6]);
    }
}
