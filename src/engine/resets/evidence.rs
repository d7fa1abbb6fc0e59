//! What helps to tell a reset from a faulty reading, besides the numbers themselves.

/// A fall of up to this share is taken for a stale read, since a restarted server is unlikely to land so
/// close under its old total. After 1,000, a reading of 980 is ignored and one of 979 is a reset.
pub const STALE_READ_SHARE: f64 = 0.02;

#[derive(Debug, Clone, Copy, Default)]
pub struct ResetEvidence {
    /// The series' `_created`, in Unix seconds.
    pub created: Option<f64>,
    /// The page's `process_start_time_seconds`.
    pub process_start: Option<f64>,
    /// When the page before this one was read, in Unix seconds.
    pub previous_scrape: f64,
    /// A process that began before this, in Unix seconds, was already running beside the one that was read
    /// last. It is another replica, not a restart.
    pub earliest_restart: f64,
    /// The schema says that one process answers at the server's port.
    pub single_process: bool,
    /// A scrape failed or lacked the series since its last reading, as in a restart or a reload.
    pub interrupted: bool,
    /// The page had lines that could not be read.
    pub damaged: bool,
    /// The page ends in this series' number, which may have lost digits.
    pub may_be_cut: bool,
    /// The histogram's lines disagree with each other.
    pub torn: bool,
}

impl ResetEvidence {
    /// When the series began, in Unix seconds; 0 if the page does not say.
    pub(super) fn start(&self) -> f64 {
        self.created.or(self.process_start).unwrap_or_default()
    }
}
