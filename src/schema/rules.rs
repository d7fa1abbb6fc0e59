//! A loaded schema: how one server's families become output metrics.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use serde::Deserialize;

use super::Version;
use super::counters::{Count, Remainder};
use super::facts::{Facts, Patterns};
use super::labels::LabelRules;
use super::spans::SpanRules;
use super::stall::{SIGN_PREFIX, StallSigns};
use super::version::Release;
use crate::model::{Attributes, Descriptor, Kind};

#[derive(Debug, Default)]
pub struct Schema {
    pub server: String,
    /// The labels that may name the model, in order of preference.
    pub model_labels: Vec<String>,
    /// What labels mean on every family. One that neither these nor a source declare is kept.
    pub labels: LabelRules,
    /// Where the page is, if not at `/metrics`. It is only advised, never asked for unbidden.
    pub metrics_path: Option<String>,
    /// The page's usual port, if it has one of its own beside the API's. It too is only advised.
    pub metrics_port: Option<u16>,
    /// A route beside `/metrics` that answers `{"version": ...}`.
    pub version_path: Option<String>,
    /// How long the server's gauges may show work that is already done.
    pub stall_grace: Duration,
    pub stall: StallSigns,
    /// A rule for each stall sign and each recipe's input that is a family.
    pub sign_rules: Vec<Rule>,
    /// One process answers at the metrics port, so a counter that falls is never another worker's.
    pub single_process: bool,
    /// What to check when the metrics port is closed.
    pub closed_port_advice: Option<String>,
    pub spans: Option<SpanRules>,
    pub metrics: Vec<Rule>,
    /// What identifies the server, and what each of its releases exposes.
    pub facts: Facts,
}

/// One output metric, or the part of one that has the given fixed attributes.
#[derive(Debug)]
pub struct Rule {
    pub metric: Arc<Descriptor>,
    pub group: String,
    pub attributes: Attributes,
    /// For gauges. Counters and histograms always add up.
    pub merge: Merge,
    /// Alternatives in order of preference: for each model, only the first on the page counts.
    pub sources: Vec<Source>,
    /// For a histogram that no source gives: the first whose inputs are there is used. A counter's add up.
    pub recipes: Vec<Recipe>,
}

impl Rule {
    /// Whether it only stands for a stall sign or a recipe's input, and so is never exported.
    pub fn is_sign(&self) -> bool {
        self.metric.name.starts_with(SIGN_PREFIX)
    }

    /// The recipes that compose a histogram.
    pub fn compositions(&self) -> &[Recipe] {
        if self.metric.kind == Kind::Histogram { &self.recipes } else { &[] }
    }

    /// Each source with its rank among the alternatives. Sources that add up share one.
    pub fn ranked_sources(&self) -> impl Iterator<Item = (&Source, u32)> {
        self.sources.iter().scan(0, |rank, source| {
            *rank += u32::from(!source.adds);
            Some((source, *rank))
        })
    }
}

/// How the gauge series that map to one output point are combined.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Merge {
    Sum,
    Mean,
    Max,
    /// The series with the greatest sample value, which is a timestamp.
    Newest,
}

impl Merge {
    /// Merges the values of a gauge's series into one. `None` if there are none, or their sum overflows.
    ///
    /// Bare values carry no timestamps, so `Newest` takes the greatest here.
    pub fn combine(self, values: impl IntoIterator<Item = f64>) -> Option<f64> {
        let mut count = 0;
        let mut sum = 0.0;
        let mut max = f64::NEG_INFINITY;
        for value in values {
            count += 1;
            sum += value;
            max = max.max(value);
        }
        let merged = match self {
            Self::Sum => sum,
            Self::Mean => sum / f64::from(count),
            Self::Max | Self::Newest => max,
        };
        (count > 0 && merged.is_finite()).then_some(merged)
    }
}

/// A family that gives an output metric, and how its samples are selected and converted.
#[derive(Debug)]
pub struct Source {
    /// As the server writes it, without the schema's prefix if `prefixed`.
    pub family: String,
    pub prefixed: bool,
    pub take: Take,
    /// Only series whose labels have one of these values. An absent label is the empty text.
    pub select: BTreeMap<String, Vec<String>>,
    /// What labels mean on this family.
    pub labels: LabelRules,
    /// It is added to the source before it, and no alternative to that.
    pub adds: bool,
    /// If not empty, only for models that have one of these families.
    pub beside: Patterns,
    /// Only for models that have none of these families.
    pub not_beside: Patterns,
    /// Each series shows the sum over this label's values, so it is divided by their number.
    pub split_over: Option<String>,
    /// The output is `sample * scale + offset`; the offset is for gauges alone.
    pub scale: f64,
    pub offset: f64,
    /// A gauge below this means "not available" (a hit rate of -1).
    pub min: Option<f64>,
    /// Older releases counted in another unit; see `Recognition::scale`.
    pub scale_before: Option<Box<ScaleBefore>>,
    /// While this family is missing, a reading of 0 means "not counted".
    pub frozen_without: Option<String>,
    pub correction: Option<Correction>,
    /// A series carries on the total of one with other labels, as a GPU's energy does from pod to pod.
    pub inherits: bool,
    /// The first release whose family holds what this source takes. It never affects mapping.
    pub since: Release,
}

impl Source {
    /// A source that takes every series as it is.
    pub fn new(family: &str, prefixed: bool, take: Take) -> Self {
        Self {
            family: family.to_owned(),
            prefixed,
            take,
            select: BTreeMap::new(),
            labels: LabelRules::default(),
            adds: false,
            beside: Patterns::default(),
            not_beside: Patterns::default(),
            split_over: None,
            scale: 1.0,
            offset: 0.0,
            min: None,
            scale_before: None,
            frozen_without: None,
            correction: None,
            inherits: false,
            since: 0,
        }
    }
}

/// Which number of a family a source takes.
#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Take {
    /// The sample, or the whole histogram. A summary gives a histogram with one bucket.
    Whole,
    Sum,
    Count,
    /// A summary's quantiles, as a gauge with a `quantile` attribute.
    Quantiles,
    /// The product of the numbers in these labels.
    LabelProduct(Vec<String>),
    /// How many comma-separated items this label lists.
    LabelItems(String),
}

/// Before `version`, a source counted in a unit whose size is in a label, such as blocks of `block_size`
/// tokens.
#[derive(Debug)]
pub struct ScaleBefore {
    pub version: Version,
    /// The family and label that hold the factor.
    pub family: String,
    pub label: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Correction {
    /// The server records a 0 for each request with one output token; those are taken out.
    ZeroForOneToken,
    /// The server records infinity for a request that decoded nothing; those are taken out.
    InfinityForNoTokens,
}

/// How to derive a histogram or a counter. Inputs are output metrics' names.
#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Recipe {
    /// For each request that decoded: the interval's decode time over its tokens after the first.
    PerToken {
        time: String,
        tokens: String,
    },
    /// For each request that decoded: the recent mean gap between tokens. `requests` is a
    /// histogram with a value for each finished request: output tokens, where there is one.
    RecentGaps {
        gaps: String,
        requests: String,
    },
    /// For each request in the last histogram: its values in all of them, added.
    Sum {
        of: Vec<String>,
    },
    /// For each request: the interval's time over its count, spread as the quantiles suggest.
    Mean {
        time: String,
        count: String,
        quantiles: Option<String>,
        #[serde(default)]
        synchronous_only: bool,
    },
    Count(Box<Count>),
    Remainder(Box<Remainder>),
}

impl Recipe {
    pub fn makes(&self) -> Kind {
        if matches!(self, Self::Count(_) | Self::Remainder(_)) { Kind::Counter } else { Kind::Histogram }
    }

    /// Whether it suits this variant of its server. Where the variant is unknown, a limited one does not.
    pub fn is_for(&self, variant: Option<&str>) -> bool {
        let variants = match self {
            Self::Count(count) => &count.variants,
            Self::Remainder(remainder) => &remainder.variants,
            _ => return true,
        };
        variants.is_empty() || variants.iter().any(|name| Some(name.as_str()) == variant)
    }

    /// The inputs without which a histogram's recipe does not apply, or all those of a counter's.
    pub fn inputs(&self) -> Vec<&str> {
        match self {
            Self::PerToken { time, tokens } => vec![time, tokens],
            Self::RecentGaps { gaps, requests } => vec![gaps, requests],
            Self::Sum { of } => of.iter().map(String::as_str).collect(),
            Self::Mean { time, count, .. } => vec![time, count],
            Self::Count(count) => count.inputs().map(String::as_str).collect(),
            Self::Remainder(remainder) => remainder.inputs().map(String::as_str).collect(),
        }
    }
}
