//! What is wrong with the settings, gathered so that one run reports it all.

use super::tree::Source;
use crate::model::text::Printable;

/// Every mistake, one a line: the key, where it was set, the cause and the remedy.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
#[error("{}", .0.join("\n"))]
pub struct Mistakes(pub Vec<String>);

#[derive(Default)]
pub struct Findings {
    pub mistakes: Vec<String>,
    pub warnings: Vec<String>,
}

impl Findings {
    pub fn mistake(&mut self, key: &str, source: &Source, problem: &str) {
        self.mistakes.push(line(key, source, problem));
    }

    pub fn warn(&mut self, key: &str, source: &Source, problem: &str) {
        self.warnings.push(line(key, source, problem));
    }
}

fn line(key: &str, source: &Source, problem: &str) -> String {
    let line =
        if key.is_empty() { format!("{source}: {problem}") } else { format!("{key} ({source}): {problem}") };
    Printable(&line).to_string()
}
