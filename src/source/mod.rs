//! Where data comes from: a server's page, its spans, or a recording of both.

pub mod recording;
mod scraper;
pub mod spans;

pub use scraper::{ScrapeError, Scraper};
