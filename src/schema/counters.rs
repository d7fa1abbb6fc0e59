//! How to derive a counter. Unlike a histogram's recipes, all of a counter's apply, and add up.

use std::collections::BTreeMap;

use serde::Deserialize;

/// What the inputs `of` gained in each scrape. Each list holds names of metrics.
#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Count {
    pub attributes: BTreeMap<String, String>,
    /// If not empty, only for these variants of the server.
    #[serde(rename = "in")]
    pub variants: Vec<String>,
    pub per: Per,
    pub of: Vec<String>,
    /// Counts that are wholly part of `of`, and are taken out.
    pub less: Vec<String>,
    /// Counts of which an unknown share is part of `of`. A scrape counts whichever gained more.
    pub at_least: Vec<String>,
    pub overlap: Overlap,
    /// A server may create a series only when it first counts. While one of these is there, none means 0.
    pub with: Vec<String>,
}

/// What the inputs `of` are about.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Per {
    #[default]
    Model,
    /// They name no model, so the other inputs are added over the server's models and engines.
    Server,
}

/// Some events of `with` are in `of` too, and are known by falling in the same scrape. There have been no
/// more of them than `at_most` exceeds `less` by.
#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Overlap {
    pub with: Vec<String>,
    pub at_most: Vec<String>,
    pub less: Vec<String>,
}

/// The requests that started, and have neither finished nor are still open.
#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Remainder {
    #[serde(default)]
    pub attributes: BTreeMap<String, String>,
    #[serde(default, rename = "in")]
    pub variants: Vec<String>,
    pub started: String,
    pub finished: String,
    /// Gauges that together hold every request that has started and not ended. They may hold others too.
    pub open: Vec<String>,
}

impl Count {
    pub fn inputs(&self) -> impl Iterator<Item = &String> {
        let Self { of, less, at_least, overlap, with, .. } = self;
        [of, less, at_least, with, &overlap.with, &overlap.at_most, &overlap.less].into_iter().flatten()
    }

    pub(super) fn inputs_mut(&mut self) -> impl Iterator<Item = &mut String> {
        let Self { of, less, at_least, overlap, with, .. } = self;
        [of, less, at_least, with, &mut overlap.with, &mut overlap.at_most, &mut overlap.less]
            .into_iter()
            .flatten()
    }
}

impl Remainder {
    pub fn inputs(&self) -> impl Iterator<Item = &String> {
        [&self.started, &self.finished].into_iter().chain(&self.open)
    }
}
