//! `infertap doctor`: looks for the reasons why a dashboard may be empty or wrong.
//!
//! `settings`, `target` and `exporter` each check one subject. `page` and `histograms` judge what a target serves.

mod command;
mod diagnosis;
mod discovery;
mod exporter;
mod histograms;
mod page;
mod settings;
mod target;
mod wait;

pub use command::{Args, run};
pub use wait::join_in_order;
