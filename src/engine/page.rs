//! Tells a whole page of metrics from anything else.

use super::reader::{PageShape, PageStats};

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum PageError {
    #[error("the page has no samples; check the URL's path (Triton answers a wrong one with an empty page)")]
    Empty,
    #[error("the page was cut short, so none of it is used; check any proxy in between")]
    Truncated,
    #[error("the answer is {0}, not Prometheus text; check the URL's port and path")]
    Foreign(&'static str),
}

impl PageError {
    pub fn reason(self) -> &'static str {
        match self {
            Self::Empty => "empty",
            Self::Truncated => "truncated",
            Self::Foreign(_) => "not_metrics",
        }
    }
}

/// How a page ends, from the least proof that it is whole to the most.
#[derive(Debug, Clone, Copy, Default, PartialEq, PartialOrd)]
enum Ending {
    #[default]
    Bare,
    Newline,
    Eof,
}

impl Ending {
    fn of(body: &[u8], stats: &PageStats) -> Self {
        match (stats.ends_with_eof, body.ends_with(b"\n")) {
            (true, _) => Self::Eof,
            (false, true) => Self::Newline,
            (false, false) => Self::Bare,
        }
    }
}

/// How this server's pages usually end. Prometheus text has no length, so only that shows a page to be cut.
#[derive(Debug, Default)]
pub struct Endings {
    last_good: Ending,
    has_seen_newline: bool,
    /// The shape of the page just refused. If the same one comes again, the server has changed, and it is taken.
    refused: Option<PageShape>,
}

impl Endings {
    /// Refuses a page that is cut short. Otherwise says whether its last number may have lost digits.
    pub fn check(
        &mut self,
        body: &[u8],
        content_type: &str,
        stats: &PageStats,
        expected_cells: usize,
    ) -> Result<bool, PageError> {
        let ending = Ending::of(body, stats);
        let lost_its_end = ending < self.last_good && stats.shape.planned < expected_cells;
        let cut_in_a_line = ending == Ending::Bare && stats.last_line_is_bad;
        let lacks_eof = ending != Ending::Eof && content_type.contains("openmetrics");
        if cut_in_a_line || lacks_eof || (lost_its_end && self.refused != Some(stats.shape)) {
            self.refused = Some(stats.shape);
            return Err(PageError::Truncated);
        }
        self.last_good = ending;
        self.refused = None;
        self.has_seen_newline |= ending != Ending::Bare;
        Ok(ending == Ending::Bare && self.has_seen_newline)
    }
}

/// Why a page has no samples.
pub fn without_samples(body: &[u8], stats: &PageStats) -> PageError {
    let is_declared = memchr::memmem::find(body, b"# TYPE").is_some();
    if stats.bad > 0 && !is_declared { PageError::Foreign("other text") } else { PageError::Empty }
}

/// Recognises other formats by their first bytes, since servers' content types are unreliable.
pub fn foreign_format(body: &[u8]) -> Option<PageError> {
    let first_line = crate::prom::lines(body).next()?;
    let is_sample = || matches!(crate::prom::parse_line(first_line), crate::prom::Line::Sample(sample) if sample.value.is_some());
    match first_line {
        [b'<', ..] => Some(PageError::Foreign("HTML")),
        [b'[', ..] => Some(PageError::Foreign("JSON")),
        [b'{', ..] if !is_sample() => Some(PageError::Foreign("JSON")),
        [0x1f, 0x8b, ..] => Some(PageError::Foreign("gzip")),
        [0xff, 0xfe, ..] | [0xfe, 0xff, ..] => Some(PageError::Foreign("UTF-16")),
        _ => None,
    }
}
