//! Reads a page into its plan's cells: by the [template](super::template) if it fits, or else line by line.

use super::plan::{Cell, CellValue, Plan};
use super::template::{Draft, Role};
use crate::model::StableHash;
use crate::prom::{Line, lines, name_of, parse_line, parse_number};

const MAX_DAMAGED_NAMES: usize = 64;

/// Equal for two pages with the same series and declarations, in whatever order.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct PageShape {
    /// How many cells were filled.
    pub planned: usize,
    /// The sum of the hashes of the `# TYPE` lines and of the lines that have no cell.
    others: u64,
}

/// What one pass over a page found.
#[derive(Debug, Clone, Copy, Default)]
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
}

pub fn name_hash(name: &[u8]) -> u64 {
    StableHash::of(std::str::from_utf8(name).unwrap_or_default()).finish()
}

impl Plan {
    /// Fills the cells from `body`.
    pub fn read(&mut self, body: &[u8], max_line_bytes: usize) -> PageStats {
        self.cells.fill(CellValue::Missing);
        self.blind_spots.damaged.clear();
        self.blind_spots.damaged_widely = false;
        self.template.read(body, &mut self.cells).unwrap_or_else(|| self.read_by_lines(body, max_line_bytes))
    }

    /// Also makes the page the template, if it can be one.
    fn read_by_lines(&mut self, body: &[u8], max_line_bytes: usize) -> PageStats {
        let mut stats = PageStats::default();
        self.cells.fill(CellValue::Missing);
        let mut draft =
            Draft::new(std::mem::take(&mut self.template), body, self.cells.len(), max_line_bytes);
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
                continue;
            }
            let sample = if line.len() > max_line_bytes {
                stats.long += 1;
                self.note_damage(line);
                None
            } else if name_that_is_off.is_some_and(|name| has_name(line, name)) {
                Some((Role::SwitchedOff, last_word(line)))
            } else if let Some(cell) = self.read_known(line, &mut stats) {
                Some((Role::Fills(cell), last_word(line)))
            } else if self.is_name_off(line) {
                name_that_is_off = Some(name_of(line));
                Some((Role::SwitchedOff, last_word(line)))
            } else if self.is_model_off(line) {
                Some((Role::SwitchedOff, last_word(line)))
            } else {
                self.read_slowly(line, &mut stats)
            };
            stats.samples += u64::from(sample.is_some());
            draft.add(line, sample);
        }
        self.template = draft.finish(stats);
        stats
    }

    /// The usual line: a series that the plan has, one space and a number. Returns its cell, if it is that.
    fn read_known(&mut self, line: &[u8], stats: &mut PageStats) -> Option<Cell> {
        // A number is too short for `memrchr` to repay its call.
        let (series, value) = line.split_at(line.iter().rposition(|byte| *byte == b' ')?);
        let cell = self.lines.find(self.lines.hash(series))?;
        self.fill(cell, CellValue::Number(parse_number(value.get(1..)?)?), stats);
        Some(cell)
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

    /// Returns the line's role and all that follows its series, or `None` for a bad line.
    fn read_slowly<'a>(&mut self, line: &'a [u8], stats: &mut PageStats) -> Option<(Role, &'a [u8])> {
        if let Line::Sample(sample) = parse_line(line) {
            let rest = line.get(sample.series.len()..).unwrap_or_default().trim_ascii_start();
            let hash = self.lines.hash(sample.series.as_bytes());
            match (self.lines.find(hash), sample.value) {
                (Some(cell), Some(number)) => {
                    self.fill(cell, CellValue::Number(number), stats);
                    return Some((Role::Fills(cell), rest));
                }
                (None, Some(_)) => {
                    stats.unplanned += 1;
                    stats.shape.others = stats.shape.others.wrapping_add(hash);
                    return Some((Role::Unplanned, rest));
                }
                (Some(cell), None) => self.fill(cell, CellValue::Unreadable, stats),
                (None, None) => {}
            }
        }
        stats.bad += 1;
        stats.last_line_is_bad = true;
        self.note_damage(line);
        None
    }

    fn fill(&mut self, cell: Cell, reading: CellValue, stats: &mut PageStats) {
        stats.last_cell = Some(cell);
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

fn last_word(line: &[u8]) -> &[u8] {
    line.rsplit(u8::is_ascii_whitespace).next().unwrap_or_default()
}
