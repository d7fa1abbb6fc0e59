//! `infertap report`: what a server did between two scrapes. `docs/reports.md` defines the formats.
//!
//! `collect` takes in pages and spans, `summarise` turns them into the `document`, and `format` writes it.
//! `compare` works on two such documents.

mod activity;
mod batching;
pub mod charts;
mod collect;
mod command;
pub mod document;
mod excerpt;
mod format;
pub mod goodput;
pub mod objective;
mod requests;
mod saved;
mod summarise;
#[cfg(test)]
pub mod tests;
pub mod timeline;

pub use command::{Args, run};
pub use excerpt::Excerpt;
pub use requests::Questions;
pub use saved::{is_json, of_json, of_scrapes};
