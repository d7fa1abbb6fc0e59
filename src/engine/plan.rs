//! Where each line of a page goes. A plan holds for as long as the page keeps its shape, and while
//! it does, a line costs one hash, one look-up and one number, and allocates nothing.

use std::hash::BuildHasher;

use foldhash::HashMap;
use foldhash::fast::RandomState;

use super::memory::BlindSpots;
use crate::model::{Attributes, Bounds, Histogram, StableHash};
use crate::prom::{Line, lines, name_of, parse_line, parse_number};
use crate::schema::{Correction, Merge, Recipe};

/// A place in `Plan::cells`.
pub type Cell = u32;

const MAX_DAMAGED_NAMES: usize = 64;

#[derive(Debug, Default)]
pub struct Plan {
    pub hasher: RandomState,
    /// By a hash of a line's name and labels.
    pub lines: HashMap<u64, Cell>,
    pub cells: Vec<Reading>,
    pub series: Vec<Series>,
    /// Sorted so that alternatives, and within them each stream's feeds, stand together.
    pub feeds: Vec<Feed>,
    pub process_start: Option<Cell>,
    pub corrections: Vec<Correcting>,
    pub derivations: Vec<Derivation>,
    pub stalls: Vec<StallWatch>,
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
    pub shape: Option<Shape>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Reading {
    Missing,
    Unreadable,
    Number(f64),
}

/// Equal for two pages with the same series and declarations, in whatever order.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Shape {
    pub planned: usize,
    others: u64,
}

#[derive(Debug, Default)]
pub struct PageFacts {
    pub shape: Shape,
    pub samples: u64,
    pub unplanned: u64,
    pub bad: u64,
    pub long: u64,
    pub ends_with_eof: bool,
    pub last_line_is_bad: bool,
    /// What the last line filled.
    pub last_cell: Option<Cell>,
}

#[derive(Debug, Default)]
pub struct Series {
    pub key: u64,
    pub value: Option<Cell>,
    pub created: Option<Cell>,
    pub distribution: Option<Box<Distribution>>,
    /// Whether a counter or histogram is fed from it, so that it needs a baseline.
    pub counted: bool,
    pub gain: Gain,
}

#[derive(Debug)]
pub struct Distribution {
    /// One for each bound.
    pub buckets: Vec<Cell>,
    /// The `+Inf` bucket and `_count`; either will do.
    pub everything: Option<Cell>,
    pub count: Option<Cell>,
    pub sum: Option<Cell>,
    pub gained: Histogram,
}

/// What a series brought in the latest scrape.
#[derive(Debug, Clone, Copy, Default)]
pub struct Gain {
    pub present: bool,
    pub first: bool,
    /// A counter's gain.
    pub amount: f64,
    /// The counter's value, or the histogram's count, as the server shows it.
    pub level: f64,
}

#[derive(Debug)]
pub struct Feed {
    /// Feeds with one choice are one rule's alternatives for one model; one rank among them counts.
    pub choice: u64,
    pub rank: u32,
    pub stream: u64,
    /// Gauges with one view are replicas of one figure.
    pub view: u64,
    pub series: u32,
    pub scale: f64,
    /// A reading of 0 means that the server is not counting.
    pub zero_is_absent: bool,
    pub take: Taking,
}

#[derive(Debug)]
pub enum Taking {
    Gauge {
        cell: Cell,
        from_labels: Option<f64>,
        offset: f64,
        min: f64,
        merge: Merge,
    },
    Amount,
    Sum,
    Count,
    /// With the bounds in output units.
    Buckets(Bounds),
}

#[derive(Debug)]
pub struct Correcting {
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

#[derive(Debug)]
pub struct StallWatch {
    pub stream: u64,
    pub pending: Vec<u64>,
    pub progress: Vec<u64>,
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
    pub fn read(&mut self, body: &[u8], max_line_bytes: usize) -> PageFacts {
        let mut facts = PageFacts::default();
        self.cells.fill(Reading::Missing);
        self.blind_spots.damaged.clear();
        self.blind_spots.damaged_widely = false;
        // A family's lines stand together, so one look-up does for all of them.
        let mut name_that_is_off: Option<&[u8]> = None;
        for line in lines(body) {
            facts.ends_with_eof = line == b"# EOF";
            (facts.last_line_is_bad, facts.last_cell) = (false, None);
            if line.starts_with(b"#") {
                if line.starts_with(b"# TYPE") {
                    facts.shape.others = facts.shape.others.wrapping_add(self.hasher.hash_one(line));
                }
            } else if line.len() > max_line_bytes {
                facts.long += 1;
                self.note_damage(line);
            } else if name_that_is_off.is_some_and(|name| has_name(line, name))
                || self.read_known(line, &mut facts)
            {
                facts.samples += 1;
            } else if self.is_name_off(line) {
                (name_that_is_off, facts.samples) = (Some(name_of(line)), facts.samples + 1);
            } else if self.is_model_off(line) {
                facts.samples += 1;
            } else {
                self.read_slowly(line, &mut facts);
            }
        }
        facts
    }

    /// The usual line: a series that the plan has, one space and a number.
    fn read_known(&mut self, line: &[u8], facts: &mut PageFacts) -> bool {
        let Some((series, value)) = memchr::memrchr(b' ', line).map(|space| line.split_at(space)) else {
            return false;
        };
        let Some(&cell) = self.lines.get(&self.hasher.hash_one(series)) else { return false };
        let Some(number) = value.get(1..).and_then(parse_number) else { return false };
        self.fill(cell, Reading::Number(number), facts);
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

    fn read_slowly(&mut self, line: &[u8], facts: &mut PageFacts) {
        let mut readable = false;
        if let Line::Sample(sample) = parse_line(line) {
            readable = sample.value.is_some();
            let hash = self.hasher.hash_one(sample.series.as_bytes());
            if let Some(&cell) = self.lines.get(&hash) {
                self.fill(cell, sample.value.map_or(Reading::Unreadable, Reading::Number), facts);
            } else if readable {
                facts.unplanned += 1;
                facts.shape.others = facts.shape.others.wrapping_add(hash);
            }
        }
        if readable {
            facts.samples += 1;
        } else {
            facts.bad += 1;
            facts.last_line_is_bad = true;
            self.note_damage(line);
        }
    }

    fn fill(&mut self, cell: Cell, reading: Reading, facts: &mut PageFacts) {
        facts.last_cell = Some(cell);
        if let Some(cell) = self.cells.get_mut(cell as usize) {
            facts.shape.planned += usize::from(*cell == Reading::Missing);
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

pub fn number_in(cells: &[Reading], cell: Option<Cell>) -> Option<f64> {
    if let Reading::Number(number) = cells.get(cell? as usize)? { Some(*number) } else { None }
}
