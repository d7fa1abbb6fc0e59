//! Where data comes from: a server's page, its spans, or a recording of both.

pub mod pace;
pub mod recorder;
pub mod recording;
mod scraper;
pub mod watch;

pub use scraper::{ScrapeError, Scraper};
