//! When the sidecar's own metrics go out. Frequent exports are for the server's, and need not repeat ours.

use std::hash::{BuildHasher, Hash, Hasher};
use std::time::Duration;

use crate::sidecar::status::Status;

const LONGEST_SILENCE: Duration = Duration::from_secs(10);
const MOST_EXPORTS: u32 = 10;

/// A new one is due at once.
#[derive(Debug, Default)]
pub struct Schedule {
    told: Option<u64>,
    exports_since: u32,
}

impl Schedule {
    /// To be called at each export.
    pub fn is_due(&mut self, status: &Status, export_interval: Duration) -> bool {
        self.exports_since += 1;
        let news = Some(news(status));
        let is_due = std::mem::replace(&mut self.told, news) != news
            || status.exporters.iter().any(|it| it.queued_requests > 0 || it.error.is_some())
            || self.exports_since >= MOST_EXPORTS
            || export_interval.saturating_mul(self.exports_since + 1) > LONGEST_SILENCE;
        if is_due {
            self.exports_since = 0;
        }
        is_due
    }
}

/// A hash of what stays the same while all is well.
fn news(status: &Status) -> u64 {
    let mut hasher = foldhash::fast::FixedState::default().build_hasher();
    (&status.settings_error, &status.dropped).hash(&mut hasher);
    for it in &status.targets {
        (&it.url, it.state, &it.coverage, &it.scrape_errors, &it.dropped, &it.repaired).hash(&mut hasher);
    }
    for it in &status.exporters {
        (it.queued_requests, &it.error).hash(&mut hasher);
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
    fn without_news_they_go_every_ten_seconds_or_ten_exports() {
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
