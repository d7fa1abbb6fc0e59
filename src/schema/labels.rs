//! What a schema says a label means: whether its series are kept apart, added, or counted once.

use std::collections::BTreeMap;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Meaning {
    /// It becomes this attribute.
    Kept(String),
    /// It becomes an attribute on a page that has several values of it.
    KeptIfSeveral,
    /// Its series are parts of a whole. They add up, or merge by a gauge's own rule.
    Share,
    /// Its series repeat one figure, which counts once.
    Copy,
    /// It names a process: gauges are copies, while counters and histograms are shares.
    Process,
    /// The series with this value is the total. The others are shares, which count only without it.
    Total(String),
}

/// The labels that a schema, or one of its sources, declares.
#[derive(Debug, Default)]
pub struct LabelRules(BTreeMap<String, Meaning>);

impl LabelRules {
    /// `pattern` is a label's name, or the start of names and `*`. A later declaration replaces an earlier one.
    pub fn declare(&mut self, pattern: &str, meaning: Meaning) {
        self.0.insert(pattern.to_owned(), meaning);
    }

    /// The meaning of a label that is declared by its name.
    pub fn by_name(&self, label: &str) -> Option<&Meaning> {
        self.0.get(label)
    }

    /// The meaning that the longest matching pattern gives.
    pub fn by_pattern(&self, label: &str) -> Option<&Meaning> {
        let matches = |pattern: &str| pattern.strip_suffix('*').is_some_and(|start| label.starts_with(start));
        let matching = self.0.iter().filter(|(pattern, _)| matches(pattern));
        matching.max_by_key(|(pattern, _)| pattern.len()).map(|(_, meaning)| meaning)
    }

    /// The attribute that a kept label becomes.
    pub fn attribute(&self, label: &str) -> Option<&str> {
        if let Some(Meaning::Kept(attribute)) = self.by_name(label) { Some(attribute) } else { None }
    }

    /// Each label that has a total, with the value that marks it.
    pub fn totals(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().filter_map(|(label, meaning)| match meaning {
            Meaning::Total(value) => Some((label.as_str(), value.as_str())),
            _ => None,
        })
    }

    /// The labels, and patterns of labels, that may have no attribute.
    pub fn merged(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str).filter(|label| self.attribute(label).is_none())
    }

    /// Each kept label, with the attribute that it becomes.
    pub fn kept(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.keys().filter_map(|label| Some((label.as_str(), self.attribute(label)?)))
    }
}
