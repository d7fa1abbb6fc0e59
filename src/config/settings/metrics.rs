//! Which metrics are made.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use smart_default::SmartDefault;

#[derive(Debug, Clone, PartialEq, SmartDefault, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Metrics {
    /// `essential` keeps only what the dashboard and the alerts use.
    #[default(Profile::Full)]
    pub profile: Profile,
    /// Globs of output metric names to add to `essential`. With `full`, only these are kept.
    pub include: Vec<String>,
    /// Switches for the groups that the schemas assign. All are on but `runtime`.
    #[default(BTreeMap::from([("latency".to_owned(), true), ("runtime".to_owned(), false)]))]
    #[serde(deserialize_with = "deserialize_groups", serialize_with = "serialize_groups")]
    #[schemars(extend("x-names" = "lowercase"))]
    pub groups: BTreeMap<String, bool>,
    /// Globs of output metric names to leave out.
    pub exclude: Vec<String>,
    /// Globs of attributes to leave out. Series that differ only in these are merged.
    pub drop_attributes: Vec<String>,
    /// For a histogram's output name, or a glob: its bounds in the `explicit` and `compact` layouts.
    pub buckets: BTreeMap<String, Vec<f64>>,
    /// Which models are watched.
    pub models: Models,
    /// What becomes of families that no schema knows.
    #[default(Unmapped::Keep)]
    pub unmapped: Unmapped,
    /// Also export mapped metrics under the server's own names.
    pub native_names: bool,
    /// Keep the name under which release 0.1.0 passed a family through, now that a schema maps it.
    #[default(true)]
    pub old_names: bool,
    /// Globs of further histograms to refine.
    pub refine: Vec<String>,
    /// Globs of Triton models whose request time is their whole latency.
    pub synchronous_models: Vec<String>,
    /// The value of `gen_ai.operation.name`.
    #[default("chat")]
    pub operation: String,
}

impl Metrics {
    /// For the commands that show figures themselves, which no backend bills for.
    pub fn lift_series_budget(&mut self) {
        self.profile = Profile::Full;
        self.include.clear();
        self.drop_attributes.clear();
        self.buckets.clear();
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Profile {
    Full,
    Essential,
}

#[derive(Debug, Clone, PartialEq, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Models {
    /// Globs of the models to keep. Empty keeps all.
    pub include: Vec<String>,
    /// Globs of the models to leave out.
    pub exclude: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Unmapped {
    Keep,
    Drop,
}

/// Naming one group leaves the others at their defaults.
fn deserialize_groups<'de, D: Deserializer<'de>>(input: D) -> Result<BTreeMap<String, bool>, D::Error> {
    let mut groups = Metrics::default().groups;
    groups.extend(BTreeMap::<String, bool>::deserialize(input)?);
    Ok(groups)
}

/// A group that is not listed is on, so one that is on is left out unless the defaults list it.
fn serialize_groups<S: Serializer>(groups: &BTreeMap<String, bool>, output: S) -> Result<S::Ok, S::Error> {
    let defaults = Metrics::default().groups;
    output.collect_map(groups.iter().filter(|(name, on)| !**on || defaults.contains_key(*name)))
}
