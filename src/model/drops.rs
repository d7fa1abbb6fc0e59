//! Counts of everything that is left out, by reason. `docs/health.md` lists the reasons for users.

use std::collections::BTreeMap;

/// Why something was left out. Its name in snake case is the `reason` that users see, so it is released.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum DropReason {
    /// Points that a backend refused for good.
    Rejected,
    /// Old cumulative points; totals are kept.
    QueueFull,
    /// Old cumulative points that gave way to newer ones; totals are kept.
    Superseded,
    /// Delta exports folded into a later one; totals are kept.
    ExportsMerged,
    /// Undelivered points of an exporter that left the settings.
    ExporterRemoved,
    /// Departed targets whose last totals were undelivered.
    TargetForgotten,
    /// Addresses behind one name, or pods of one selector, beyond the cap.
    TooManyAddresses,
    /// Connections closed to make room for newer ones.
    TooManyConnections,
    /// Lines that are not valid Prometheus text.
    BadLine,
    /// Lines beyond `limits.max_line_bytes`.
    LongLine,
    /// Lines beyond `limits.max_labels`.
    TooManyLabels,
    /// Lines of series beyond `limits.max_series`.
    TooManySeries,
    /// Lines of series that find no room under `limits.max_memory`, and series that were shed to make some.
    MemoryLimit,
    /// Counts that are negative, NaN or impossibly large.
    UnusableValue,
    /// Values from spans that match no request that the server counted.
    UnmatchedSpan,
    /// Spans beyond `limits.max_held_spans`.
    TooManySpans,
    /// Spans of a server or model that no target shows.
    SpanWithoutTarget,
    /// Spans that more than one target could have sent.
    SpanOfSeveralTargets,
    /// Spans that came twice.
    SpanDuplicate,
    /// Spans without usable ids or times.
    SpanInvalid,
    /// Spans whose sender dropped some of their events.
    SpanTruncated,
    /// Spans that show no response.
    SpanNoResponse,
    /// Spans whose parent never came.
    SpanIncomplete,
    /// Requests that `spans.listen` refused.
    SpanRequestRefused,
    /// Spans that waited too long for `spans.forward`.
    SpanQueueFull,
    /// Spans that `spans.forward` refused for good.
    SpanRejected,
    /// Events that waited too long for their backend.
    EventQueueFull,
    /// Events that a backend refused for good, or whose exporter stopped taking them.
    EventRejected,
    /// Files in `state_dir` that could not be written.
    StateWriteFailed,
    /// Files in `state_dir` that could not be used.
    StateRecordDamaged,
    /// Lines of the stats log.
    StatsLogWriteFailed,
    /// Lines of the sidecar's log that standard error did not take.
    LogWriteFailed,
}

impl DropReason {
    /// What happened and what to do. `None` for what is routine, or is logged where it happens.
    pub fn advice(self) -> Option<&'static str> {
        let advice = match self {
            Self::TargetForgotten => {
                "the last totals of targets that are gone are dropped; check the exporters"
            }
            Self::TooManyAddresses => {
                "a name or a selector leads to too many targets, so some are not scraped; split the fleet"
            }
            Self::TooManyConnections => {
                "a port has too many connections, so idle ones are closed; raise limits.max_connections"
            }
            Self::BadLine => {
                "a line is not valid Prometheus text, so its series is skipped; check the page with \
                 `promtool check metrics`"
            }
            Self::LongLine => "a line is skipped for its length; raise limits.max_line_bytes to keep it",
            Self::TooManyLabels => "a series is skipped for its labels; raise limits.max_labels to keep it",
            Self::TooManySeries => {
                "new series are skipped; raise limits.max_series, or leave some out with metrics.exclude or \
                 metrics.unmapped: drop"
            }
            Self::MemoryLimit => {
                "it is over its share of limits.max_memory, so its newest series are left out; raise that, \
                 or leave some out with metrics.exclude or metrics.unmapped: drop"
            }
            Self::TooManySpans => {
                "spans are skipped and their requests estimated; raise limits.max_held_spans, or sample"
            }
            Self::SpanWithoutTarget => {
                "spans fit no target, so they are not used; check that the server that sends them is \
                 among `targets`"
            }
            Self::SpanOfSeveralTargets => {
                "spans fit several targets, so their requests are estimated instead; name the targets \
                 by IP address, or give each server a sidecar of its own"
            }
            _ => return None,
        };
        Some(advice)
    }
}

pub type DropCounts = Counts<DropReason>;

/// A counter for each reason that has occurred.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Counts<Reason>(BTreeMap<Reason, u64>);

impl<Reason> Default for Counts<Reason> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<Reason: Copy + Ord + Into<&'static str>> Counts<Reason> {
    pub fn add(&mut self, reason: Reason, times: u64) {
        if times > 0 {
            let count = self.0.entry(reason).or_default();
            *count = count.saturating_add(times);
        }
    }

    pub fn add_all(&mut self, other: &Self) {
        for (reason, times) in other.iter() {
            self.add(reason, times);
        }
    }

    pub fn of(&self, reason: Reason) -> u64 {
        self.0.get(&reason).copied().unwrap_or_default()
    }

    pub fn iter(&self) -> impl Iterator<Item = (Reason, u64)> {
        self.0.iter().map(|(reason, count)| (*reason, *count))
    }

    /// By the names that users see.
    pub fn by_name(&self) -> BTreeMap<&'static str, u64> {
        self.iter().map(|(reason, count)| (reason.into(), count)).collect()
    }
}
