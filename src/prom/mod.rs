//! The Prometheus text format and OpenMetrics.

mod encode;
mod inventory;
mod parse;
#[cfg(test)]
mod tests;

pub use encode::Page;
pub use inventory::{Family, Inventory, Part, canonical};
pub use parse::{Line, Sample, Type, lines, name_of, parse_line, parse_number};
