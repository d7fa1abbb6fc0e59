//! Where each line of a page goes: line → cell → series → feed → stream.
//!
//! A plan is a cache, valid while the page keeps its shape. Until then a line costs one hash, one
//! look-up and one number to parse, and allocates nothing.

use std::sync::Arc;

use super::checkpoint::BlindSpots;
pub use super::line_index::Cell;
use super::line_index::LineIndex;
use crate::model::{Attributes, Bounds, Histogram, StableHash};
use crate::prom::{Line, lines, name_of, parse_line, parse_number};
use crate::schema::{Correction, Merge, Recipe};

const MAX_DAMAGED_NAMES: usize = 64;

#[derive(Debug, Default)]
pub struct Plan {
    pub lines: LineIndex,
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

/// Equal for two pages with the same series and declarations, in whatever order.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct PageShape {
    /// How many cells were filled.
    pub planned: usize,
    /// The sum of the hashes of the `# TYPE` lines and of the lines that have no cell.
    others: u64,
}

/// What one pass over a page found.
#[derive(Debug, Default)]
pub struct PageStats {
    pub shape: PageShape,
    pub samples: u64,
    pub unplanned: u64,
    pub bad: u64,
    pub long: u64,
    pub ends_with_eof: bool,
    pub last_line_is_bad: bool,
    /// What the last line filled.
    pub last_cell: Option<Cell>,
    /// The cell after the latest that was filled.
    next_cell: Cell,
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

pub fn name_hash(name: &[u8]) -> u64 {
    StableHash::of(std::str::from_utf8(name).unwrap_or_default()).finish()
}

/// `value * scale`, without the rounding error of a scale such as 0.001.
pub fn scaled(value: f64, scale: f64) -> f64 {
    if scale.abs() < 1.0 { value / scale.recip() } else { value * scale }
}

impl Plan {
    pub fn number(&self, cell: Option<Cell>) -> Option<f64> {
        number_in(&self.cells, cell)
    }

    /// Fills the cells from `body`.
    pub fn read(&mut self, body: &[u8], max_line_bytes: usize) -> PageStats {
        let mut stats = PageStats::default();
        self.cells.fill(CellValue::Missing);
        self.blind_spots.damaged.clear();
        self.blind_spots.damaged_widely = false;
        // A family's lines stand together, so one look-up does for all of them.
        let mut name_that_is_off: Option<&[u8]> = None;
        for line in lines(body) {
            stats.ends_with_eof = line == b"# EOF";
            stats.last_line_is_bad = false;
            stats.last_cell = None;
            if line.starts_with(b"#") {
                if line.starts_with(b"# TYPE") {
                    stats.shape.others = stats.shape.others.wrapping_add(self.lines.hash(line));
                }
            } else if line.len() > max_line_bytes {
                stats.long += 1;
                self.note_damage(line);
            } else if name_that_is_off.is_some_and(|name| has_name(line, name))
                || self.read_known(line, &mut stats)
            {
                stats.samples += 1;
            } else if self.is_name_off(line) {
                name_that_is_off = Some(name_of(line));
                stats.samples += 1;
            } else if self.is_model_off(line) {
                stats.samples += 1;
            } else {
                self.read_slowly(line, &mut stats);
            }
        }
        stats
    }

    /// The fast path: a series that the plan has, one space and a number. Returns whether the line is that.
    fn read_known(&mut self, line: &[u8], stats: &mut PageStats) -> bool {
        // A number is too short for `memrchr` to repay its call.
        let Some(space) = line.iter().rposition(|byte| *byte == b' ') else { return false };
        let (series, value) = line.split_at(space);
        let Some(cell) = self.lines.find_from(stats.next_cell, self.lines.hash(series)) else { return false };
        let Some(number) = value.get(1..).and_then(parse_number) else { return false };
        self.fill(cell, CellValue::Number(number), stats);
        true
    }

    pub fn is_switched_off(&self, line: &[u8]) -> bool {
        self.is_name_off(line) || self.is_model_off(line)
    }

    fn is_name_off(&self, line: &[u8]) -> bool {
        self.blind_spots.names.contains(&name_hash(name_of(line)))
    }

    fn is_model_off(&self, line: &[u8]) -> bool {
        let models = &self.blind_spots.models;
        !models.is_empty() && self.model_on(line).is_some_and(|model| models.contains(&name_hash(model)))
    }

    /// Finds the model without parsing the line. One with an escape in it is left to the parser.
    fn model_on<'a>(&self, line: &'a [u8]) -> Option<&'a [u8]> {
        let value = self.model_markers.iter().find_map(|marker| {
            let starts_label = |at: &usize| matches!(line.get(at.wrapping_sub(1)), Some(b'{' | b','));
            line.get(memchr::memmem::find_iter(line, marker).find(starts_label)? + marker.len()..)
        })?;
        value.get(..memchr::memchr(b'"', value)?).filter(|model| !model.contains(&b'\\'))
    }

    fn read_slowly(&mut self, line: &[u8], stats: &mut PageStats) {
        let mut readable = false;
        if let Line::Sample(sample) = parse_line(line) {
            readable = sample.value.is_some();
            let hash = self.lines.hash(sample.series.as_bytes());
            if let Some(cell) = self.lines.find(hash) {
                self.fill(cell, sample.value.map_or(CellValue::Unreadable, CellValue::Number), stats);
            } else if readable {
                stats.unplanned += 1;
                stats.shape.others = stats.shape.others.wrapping_add(hash);
            }
        }
        if readable {
            stats.samples += 1;
        } else {
            stats.bad += 1;
            stats.last_line_is_bad = true;
            self.note_damage(line);
        }
    }

    fn fill(&mut self, cell: Cell, reading: CellValue, stats: &mut PageStats) {
        stats.last_cell = Some(cell);
        stats.next_cell = cell.saturating_add(1);
        if let Some(cell) = self.cells.get_mut(cell as usize) {
            stats.shape.planned += usize::from(*cell == CellValue::Missing);
            *cell = reading;
        }
    }

    fn note_damage(&mut self, line: &[u8]) {
        if self.blind_spots.damaged.len() < MAX_DAMAGED_NAMES {
            self.blind_spots.damaged.insert(name_hash(name_of(line)));
        } else {
            self.blind_spots.damaged_widely = true;
        }
    }
}

fn has_name(line: &[u8], name: &[u8]) -> bool {
    matches!(line.get(name.len()), Some(b'{' | b' ')) && line.starts_with(name)
}

pub fn number_in(cells: &[CellValue], cell: Option<Cell>) -> Option<f64> {
    if let CellValue::Number(number) = cells.get(cell? as usize)? { Some(*number) } else { None }
}
