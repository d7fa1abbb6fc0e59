//! `infertap compare`: how run B differs from run A. `docs/reports.md` says what the verdicts mean.
//!
//! `figures` lists what is compared, `noise` says how much of a change chance can explain, `comparison` puts
//! the two runs side by side, and `sheet` writes that for people.

mod command;
mod comparison;
mod figures;
mod noise;
mod sheet;
#[cfg(test)]
mod tests;

pub use command::{Args, run};
