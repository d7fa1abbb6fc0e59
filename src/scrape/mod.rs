//! From a server's socket to its engine.
//!
//! [`discovery`] describes the targets. For each, a [`Scraper`] runs the one scrape loop, and gives what it
//! fetches to a [`Target`], which does no I/O and decides what happens next. A [`recording`] holds
//! the same pages on disk.

mod description;
pub mod discovery;
pub mod kubernetes;
mod outcome;
pub mod recorder;
pub mod recording;
mod scraper;
pub mod session;
mod target;

pub use description::{Description, Location, TargetKeys};
pub use outcome::{Page, Scrape, ScrapeError};
pub use scraper::{Observer, Scraper, Timer};
pub use target::{Cadence, Checkpoint, Next, Target, TargetState};
