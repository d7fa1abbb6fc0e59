//! `infertap migrate`: recording rules that rebuild a server's own names and labels from ours.
//!
//! `mentions` finds the names in the user's files, and `families` the servers' families that they mean.
//! `outlets` finds the metrics that each family goes out as, and `rebuild` turns those back into the family.
//! `promql` writes the expressions, and `rule_file` the file.

mod command;
mod families;
mod mentions;
mod outlets;
mod promql;
mod rebuild;
mod rule_file;

pub use command::{Args, run};
