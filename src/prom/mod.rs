//! The Prometheus text format and OpenMetrics: `parse` reads a line, `inventory` groups a page's samples into
//! families, and `encode` writes a page. `protobuf` writes it for a scraper that `accept` finds to prefer that.

mod accept;
mod encode;
mod inventory;
mod parse;
mod protobuf;
#[cfg(test)]
mod tests;

pub use accept::Format;
pub use encode::{Cursor, Page};
pub use inventory::{Family, Inventory, Part, canonical};
pub use parse::{Line, Sample, Type, lines, name_of, parse_line, parse_number};
pub use protobuf::FamilyMessage;
