//! Service level objectives for latency.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::config::notation::{Attainment, Notation, Timeout};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Objective {
    /// The value of `inference.slo.name`.
    pub name: String,
    /// Globs of the models that it applies to. Empty applies to all.
    #[serde(default = "all_models")]
    pub models: Vec<String>,
    /// The longest time to first token that meets it.
    #[serde(default, with = "Option::<Timeout>")]
    pub ttft: Option<Duration>,
    /// The longest time per output token that meets it.
    #[serde(default, with = "Option::<Timeout>")]
    pub tpot: Option<Duration>,
    /// The longest whole request that meets it.
    #[serde(default, with = "Option::<Timeout>")]
    pub duration: Option<Duration>,
    /// The share of requests that should meet every limit.
    #[serde(default = "default_target", with = "Attainment")]
    pub target: f64,
}

fn all_models() -> Vec<String> {
    vec!["*".to_owned()]
}

fn default_target() -> f64 {
    0.99
}
