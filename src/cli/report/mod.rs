//! `infertap report`: what a server did between two scrapes. `docs/reports.md` defines the formats.
//!
//! `collect` takes in pages and spans, `summarise` turns them into the `document`, and `format` writes it.

mod batching;
mod collect;
mod command;
mod document;
mod format;
mod objective;
mod requests;
mod summarise;
#[cfg(test)]
mod tests;

pub use command::{Args, run};
