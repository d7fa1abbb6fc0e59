//! `infertap schema`: what is supported, for each server and version.

mod answer;
mod browse;
mod check;
mod command;
mod text;

pub use command::{Args, run};
