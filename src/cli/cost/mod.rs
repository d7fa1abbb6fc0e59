//! `infertap cost`: how much a backend would store under these settings, beside a direct scrape.

mod command;
mod estimate;
mod read;
mod table;

pub use command::{Args, run};
