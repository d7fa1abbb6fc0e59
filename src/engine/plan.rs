//! Where each line of a page goes: line → cell → series → feed → stream.
//!
//! A plan is a cache, valid while the page keeps its shape. Until then a line costs one hash and one
//! number to parse, and allocates nothing.

use std::sync::Arc;

use super::checkpoint::BlindSpots;
pub use super::line_index::Cell;
use super::line_index::LineIndex;
use super::reader::PageShape;
use super::template::Template;
use crate::model::{Attributes, Bounds, Histogram};
use crate::schema::{Correction, Merge, Recipe};

#[derive(Debug, Default)]
pub struct Plan {
    pub lines: LineIndex,
    pub template: Template,
    pub cells: Vec<CellValue>,
    pub series: Vec<Series>,
    /// Sorted so that alternatives, and within them each stream's feeds, stand together.
    pub feeds: Vec<Feed>,
    pub process_start: Option<Cell>,
    pub corrections: Vec<PlannedCorrection>,
    pub derivations: Vec<Derivation>,
    pub counts: Vec<PlannedCount>,
    pub remainders: Vec<PlannedRemainder>,
    pub first_token_checks: Vec<FirstTokenCheck>,
    pub backlogs: Vec<Backlog>,
    pub stalls: Vec<StallDetector>,
    pub watched_gauges: Vec<WatchedGauge>,
    /// Streams that show work: gauges by being above 0, the others by growing.
    pub activity: Vec<u64>,
    /// Shares of decode slots. JetStream holds one slot even when idle.
    pub slots: Vec<u64>,
    /// What identifies each model and engine on the page.
    pub scopes: Vec<Attributes>,
    /// Whether scraping more often than we export makes any histogram better.
    pub refines: bool,
    pub blind_spots: BlindSpots,
    /// `label="` for each label that may name the model, the preferred first.
    pub model_markers: Vec<String>,
    /// How many lines were left out for `limits.max_labels`.
    pub over_labelled: u64,
    /// The labels of mapped families that no schema declares.
    pub undeclared_labels: Vec<String>,
    /// A warning for each glob that matches nothing, and each objective that cannot be judged, on this page.
    pub unused_settings: Vec<String>,
    /// `limits.max_series`, as it has grown for this page.
    pub max_series: usize,
    /// The memory allowance that it was made under, if that left series out.
    pub too_little_memory: Option<usize>,
    pub shape: Option<PageShape>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum CellValue {
    Missing,
    Unreadable,
    Number(f64),
}

#[derive(Debug, Default)]
pub struct Series {
    pub key: u64,
    pub value: Option<Cell>,
    pub created: Option<Cell>,
    pub distribution: Option<Box<Distribution>>,
    /// Whether a counter or histogram is fed from it, so that it needs a baseline.
    pub counted: bool,
    /// Its total went on under other labels while it was off the page.
    pub inherits: bool,
    pub gain: Gain,
}

#[derive(Debug)]
pub struct Distribution {
    /// One for each bound.
    pub buckets: Vec<Cell>,
    /// The `+Inf` bucket and `_count`; either will do.
    pub infinite_bucket: Option<Cell>,
    pub count: Option<Cell>,
    pub sum: Option<Cell>,
    pub gained: Histogram,
}

/// What a series brought in the latest scrape.
#[derive(Debug, Clone, Copy, Default)]
pub struct Gain {
    pub present: bool,
    /// It had no baseline before.
    pub first: bool,
    /// A counter's gain.
    pub amount: f64,
    /// The counter's value, or the histogram's count, as the server shows it.
    pub level: f64,
}

/// Connects one of the server's series to one output stream.
#[derive(Debug)]
pub struct Feed {
    /// Equal for the alternative sources of one rule and model, such as a family's old and new name.
    pub choice: u64,
    /// The source's place in the rule. Of the alternatives, only one rank is used in each scrape.
    pub rank: u32,
    pub stream: u64,
    /// Equal for series that are copies of one figure, so that it counts once.
    pub copy_group: u64,
    pub series: u32,
    pub scale: f64,
    /// A reading of 0 means that the server is not counting.
    pub zero_is_absent: bool,
    pub input: FeedInput,
}

/// The part of a series that a feed uses.
#[derive(Debug)]
pub enum FeedInput {
    Gauge {
        cell: Cell,
        from_labels: Option<f64>,
        offset: f64,
        min: f64,
        merge: Merge,
    },
    /// A counter's gain.
    Amount,
    Sum,
    Count,
    /// With the bounds in output units.
    Buckets(Bounds),
}

#[derive(Debug)]
pub struct PlannedCorrection {
    pub stream: u64,
    pub correction: Correction,
    pub lengths: Option<u64>,
}

#[derive(Debug)]
pub struct Derivation {
    pub stream: u64,
    pub recipe: Recipe,
    /// The streams of each of the recipe's inputs.
    pub inputs: Vec<Vec<u64>>,
    pub quantiles: Vec<(f64, u64)>,
}

/// A gauge, and the counter of time or the peak that is kept from it.
#[derive(Debug)]
pub struct WatchedGauge {
    pub stream: u64,
    /// The gauge's streams in one scope.
    pub gauges: Vec<u64>,
    pub merge: Merge,
}

/// The streams of a [`crate::schema::Count`].
#[derive(Debug)]
pub struct PlannedCount {
    pub stream: u64,
    /// Among the recipes that add to the stream.
    pub place: usize,
    pub of: Vec<u64>,
    pub less: Vec<u64>,
    pub at_least: Vec<u64>,
    pub overlap_with: Vec<u64>,
    pub overlap_at_most: Vec<u64>,
    pub overlap_less: Vec<u64>,
}

#[derive(Debug)]
pub struct PlannedRemainder {
    pub stream: u64,
    pub started: Vec<u64>,
    pub finished: Vec<u64>,
    pub open: Vec<u64>,
}

#[derive(Debug)]
pub struct StallDetector {
    pub stream: u64,
    pub pending: Vec<u64>,
    pub progress: Vec<u64>,
    /// The first stream of each [`Backlog`] that this engine may owe an answer.
    pub backlogs: Vec<u64>,
}

/// The requests that a frontend has taken and no engine has shown. Their number is kept on the first of
/// `arrivals`.
#[derive(Debug)]
pub struct Backlog {
    pub arrivals: Vec<u64>,
    pub departures: Arc<[u64]>,
    pub progress: Vec<u64>,
}

/// A model's TTFT, and the streams that show whether the model has first tokens at all.
#[derive(Debug)]
pub struct FirstTokenCheck {
    pub streams: Vec<u64>,
    pub finished: Vec<u64>,
    pub output_tokens: Vec<u64>,
    /// The total time that the finished requests took.
    pub request_time: Vec<u64>,
}

/// `value * scale`, without the rounding error of a scale such as 0.001.
pub fn scaled(value: f64, scale: f64) -> f64 {
    if scale.abs() < 1.0 { value / scale.recip() } else { value * scale }
}

impl Plan {
    pub fn number(&self, cell: Option<Cell>) -> Option<f64> {
        number_in(&self.cells, cell)
    }
}

pub fn number_in(cells: &[CellValue], cell: Option<Cell>) -> Option<f64> {
    if let CellValue::Number(number) = cells.get(cell? as usize)? { Some(*number) } else { None }
}
