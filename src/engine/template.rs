//! Reads a page that differs from the one before only in its samples' values.
//!
//! Nearly every page does. Its text then lies at known distances between the values, so one hash of that text
//! stands in for finding the ends of the lines and looking each one up.

use std::hash::{BuildHasher, Hasher};

use foldhash::fast::RandomState;

use super::plan::{Cell, CellValue};
use super::reader::PageStats;
use crate::prom::parse_number;

/// Longer than any `f64` needs. A page with a longer value is read line by line.
const MAX_VALUE_BYTES: usize = 32;
/// So that lines which are switched off or over a limit hold little memory, however many there are.
const MAX_VALUES_PER_CELL: usize = 2;

/// What a sample's line is to the plan.
#[derive(Debug, Clone, Copy)]
pub enum Role {
    Fills(Cell),
    /// Its value is not used, but the line is bad unless that is a number.
    Unplanned,
    /// Its value is not even parsed.
    SwitchedOff,
}

/// The place of one value.
#[derive(Debug)]
struct Slot {
    /// The length of the text since the value before, comments included.
    text_bytes: u32,
    role: Role,
}

/// The default fits no page.
#[derive(Debug, Default)]
pub struct Template {
    slots: Vec<Slot>,
    hasher: RandomState,
    /// The hash of the page's text, and what reading it line by line found.
    page: Option<(u64, PageStats)>,
}

impl Template {
    /// Fills the cells. `None` if the page does not fit; the cells then mean nothing.
    pub fn read(&self, body: &[u8], cells: &mut [CellValue]) -> Option<PageStats> {
        let (expected, stats) = self.page?;
        let hash = self.hash_text(body, |role, value| {
            match role {
                Role::Fills(cell) => *cells.get_mut(cell as usize)? = CellValue::Number(parse_number(value)?),
                Role::Unplanned => _ = parse_number(value)?,
                Role::SwitchedOff => {}
            }
            Some(())
        })?;
        (hash == expected).then_some(stats)
    }

    /// Hashes what lies around the values, and gives each value to `take`.
    fn hash_text(&self, body: &[u8], mut take: impl FnMut(Role, &[u8]) -> Option<()>) -> Option<u64> {
        let mut hasher = self.hasher.build_hasher();
        let mut rest = body;
        for slot in &self.slots {
            let (text, value);
            (text, rest) = rest.split_at_checked(slot.text_bytes as usize)?;
            hasher.write(text);
            (value, rest) = split_value(rest)?;
            take(slot.role, value)?;
        }
        hasher.write(rest);
        Some(hasher.finish())
    }
}

/// Splits off the word that `text` begins with, if it may be a value.
fn split_value(text: &[u8]) -> Option<(&[u8], &[u8])> {
    let length = text.iter().position(u8::is_ascii_whitespace).unwrap_or(text.len());
    (1..=MAX_VALUE_BYTES).contains(&length).then(|| text.split_at(length))
}

/// A template that is being made while its page is read line by line.
pub struct Draft<'a> {
    template: Template,
    body: &'a [u8],
    /// Where the latest value ends. `None` once a line has shown that the page cannot be a template.
    end: Option<usize>,
    cells: usize,
    max_line_bytes: usize,
}

impl<'a> Draft<'a> {
    /// Reuses the memory of the `old` one.
    pub fn new(mut old: Template, body: &'a [u8], cells: usize, max_line_bytes: usize) -> Self {
        old.slots.clear();
        old.slots.reserve_exact(cells);
        Self { template: old, body, end: Some(0), cells, max_line_bytes }
    }

    /// Takes each line but the comments: a bad one with `None`, and a sample's with its role and the end of the
    /// line that may change. If that end is anything but one number, the page gives no template.
    pub fn add(&mut self, line: &'a [u8], sample: Option<(Role, &'a [u8])>) {
        self.end = self.end.zip(sample).and_then(|(end, (role, value))| {
            let stays_short = line.len() - value.len() + MAX_VALUE_BYTES <= self.max_line_bytes;
            let is_full = self.template.slots.len() == self.cells * MAX_VALUES_PER_CELL;
            if !stays_short || is_full || parse_number(value).is_none() {
                return None;
            }
            let start = value.as_ptr().addr() - self.body.as_ptr().addr();
            self.template.slots.push(Slot { text_bytes: (start - end).try_into().ok()?, role });
            Some(start + value.len())
        });
    }

    pub fn finish(self, stats: PageStats) -> Template {
        let Self { mut template, body, end, cells, .. } = self;
        template.page = end.and_then(|_| Some((template.hash_text(body, |_, _| Some(()))?, stats)));
        if template.page.is_none() {
            template.slots.clear();
        }
        template.slots.shrink_to(cells);
        template
    }
}
