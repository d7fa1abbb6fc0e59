//! The Prometheus text format and OpenMetrics: `parse` reads a line, `inventory` groups a page's samples into
//! families, and `encode` writes a page.

mod encode;
mod inventory;
mod parse;
#[cfg(test)]
mod tests;

pub use encode::{Cursor, Page};
pub use inventory::{Family, Inventory, Part, canonical};
pub use parse::{Line, Sample, Type, lines, name_of, parse_line, parse_number};
