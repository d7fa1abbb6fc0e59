//! Stored forms of the latency estimators. Their working structs describe the fields.

use prost::Message;

use super::value::{Exemplar, Exponential, Histogram};

#[derive(Clone, PartialEq, Message)]
pub struct Refined {
    #[prost(message, required, tag = "1")]
    pub server: Histogram,
    #[prost(message, required, tag = "2")]
    pub explicit: Histogram,
    #[prost(message, required, tag = "3")]
    pub exponential: Exponential,
    #[prost(message, required, tag = "4")]
    pub placer: Placer,
    #[prost(message, repeated, tag = "5")]
    pub held: Vec<Interval>,
    #[prost(message, repeated, tag = "6")]
    pub exemplars: Vec<Exemplar>,
    #[prost(bool, tag = "7")]
    pub repairs_sum: bool,
}

#[derive(Clone, PartialEq, Message)]
pub struct Interval {
    #[prost(fixed64, tag = "1")]
    pub from: u64,
    #[prost(fixed64, tag = "2")]
    pub to: u64,
    /// The requests that no span has matched. If absent, they are in `composed`.
    #[prost(message, optional, tag = "3")]
    pub counted: Option<Histogram>,
    #[prost(message, repeated, tag = "4")]
    pub composed: Vec<Run>,
    #[prost(double, repeated, tag = "5")]
    pub exact: Vec<f64>,
}

/// A value, and how many requests had it.
#[derive(Clone, PartialEq, Message)]
pub struct Run {
    #[prost(double, tag = "1")]
    pub value: f64,
    #[prost(uint64, tag = "2")]
    pub times: u64,
    /// Set for a stage's runs only.
    #[prost(fixed64, tag = "3")]
    pub reported: u64,
}

#[derive(Clone, PartialEq, Message)]
pub struct Placer {
    #[prost(message, required, tag = "1")]
    pub fit: LognormalFit,
    /// For each bucket: requests seen, and requests expected.
    #[prost(message, required, tag = "2")]
    pub bucket_counts: Pairs,
    #[prost(sint32, tag = "3")]
    pub first_bin: i32,
    /// For each bin: the logarithm of a factor on the density, and the evidence for it.
    #[prost(message, required, tag = "4")]
    pub bins: Pairs,
    /// Signed bytes.
    #[prost(bytes = "vec", tag = "5")]
    pub rounding_carry: Vec<u8>,
}

#[derive(Clone, PartialEq, Message)]
pub struct LognormalFit {
    #[prost(float, repeated, tag = "1")]
    pub evidence: Vec<f32>,
    /// For each interval: its mean, and its requests.
    #[prost(message, required, tag = "2")]
    pub recent: Pairs,
    #[prost(message, required, tag = "3")]
    pub jumps: Average,
    #[prost(message, required, tag = "4")]
    pub level: Average,
    #[prost(message, required, tag = "5")]
    pub deviations: Average,
    #[prost(message, required, tag = "6")]
    pub drift: Average,
}

#[derive(Clone, PartialEq, Message)]
pub struct Average {
    #[prost(float, tag = "1")]
    pub value: f32,
    #[prost(float, tag = "2")]
    pub weight: f32,
}

/// A list of pairs, flattened so that it is stored packed.
#[derive(Clone, PartialEq, Message)]
pub struct Pairs {
    #[prost(float, repeated, tag = "1")]
    pub numbers: Vec<f32>,
}

impl From<&[(f32, f32)]> for Pairs {
    fn from(pairs: &[(f32, f32)]) -> Self {
        Self { numbers: pairs.iter().flat_map(|(first, second)| [*first, *second]).collect() }
    }
}

impl From<Pairs> for Vec<(f32, f32)> {
    fn from(stored: Pairs) -> Self {
        stored.numbers.chunks_exact(2).map(|pair| (pair[0], pair[1])).collect()
    }
}

#[derive(Clone, PartialEq, Message)]
pub struct Composer {
    #[prost(uint64, tag = "1")]
    pub requests: u64,
    #[prost(double, tag = "2")]
    pub time: f64,
    #[prost(double, tag = "3")]
    pub tokens: f64,
    #[prost(uint32, tag = "4")]
    pub waited: u32,
    #[prost(message, repeated, tag = "5")]
    pub gaps: Vec<GapInterval>,
    #[prost(fixed64, tag = "6")]
    pub last_scrape: u64,
    #[prost(message, required, tag = "7")]
    pub stages: Stages,
    #[prost(message, required, tag = "8")]
    pub placer: Placer,
    #[prost(double, tag = "9")]
    pub phase: f64,
}

#[derive(Clone, PartialEq, Message)]
pub struct GapInterval {
    #[prost(float, tag = "1")]
    pub steps: f32,
    #[prost(double, tag = "2")]
    pub mean: f64,
    #[prost(float, tag = "3")]
    pub variance: f32,
}

#[derive(Clone, PartialEq, Message)]
pub struct Stages {
    #[prost(message, repeated, tag = "1")]
    pub stages: Vec<Stage>,
    #[prost(double, tag = "2")]
    pub phase: f64,
}

#[derive(Clone, PartialEq, Message)]
pub struct Stage {
    #[prost(message, required, tag = "1")]
    pub placer: Placer,
    #[prost(message, repeated, tag = "2")]
    pub waiting: Vec<Run>,
    #[prost(double, optional, tag = "3")]
    pub latest: Option<f64>,
    #[prost(uint64, tag = "4")]
    pub server_count: u64,
}

#[derive(Clone, PartialEq, Message)]
pub struct OneTokenZeros {
    #[prost(uint64, tag = "1")]
    pub owed: u64,
    #[prost(uint64, tag = "2")]
    pub removed_early: u64,
    #[prost(uint64, tag = "3")]
    pub withheld: u64,
    #[prost(uint32, tag = "4")]
    pub quiet_scrapes: u32,
}
