//! Tells a whole page of metrics from anything else.

use super::plan::PageFacts;

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum PageError {
    #[error("the page has no samples; check the URL's path (Triton answers a wrong one with an empty page)")]
    Empty,
    #[error("the page was cut short, so none of it is used; check any proxy in between")]
    Truncated,
    #[error(
        "the answer is {0}, not Prometheus text; check the URL's port and path (trtllm-serve has its text at /prometheus/metrics)"
    )]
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
pub enum Ending {
    #[default]
    Bare,
    Newline,
    Eof,
}

impl Ending {
    pub fn of(body: &[u8], facts: &PageFacts) -> Self {
        match (facts.ends_with_eof, body.ends_with(b"\n")) {
            (true, _) => Self::Eof,
            (false, true) => Self::Newline,
            (false, false) => Self::Bare,
        }
    }
}

/// Goes by the body, since servers label their text in many ways.
pub fn foreign_format(body: &[u8]) -> Option<PageError> {
    let first_line = crate::prom::lines(body).next()?;
    let is_sample = || matches!(crate::prom::parse_line(first_line), crate::prom::Line::Sample(sample) if sample.value.is_some());
    match first_line.first()? {
        b'<' => Some(PageError::Foreign("HTML")),
        b'[' => Some(PageError::Foreign("JSON")),
        b'{' if !is_sample() => Some(PageError::Foreign("JSON")),
        _ => None,
    }
}
