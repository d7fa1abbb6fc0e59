//! Stored forms of the objectives' totals. Their working structs describe the fields.

use prost::Message;

use super::value::Attribute;

#[derive(Clone, PartialEq, Message)]
pub struct ObjectiveScope {
    #[prost(message, repeated, tag = "1")]
    pub attributes: Vec<Attribute>,
    #[prost(message, repeated, tag = "2")]
    pub judges: Vec<Judge>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Judge {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(double, tag = "2")]
    pub target: f64,
    #[prost(message, repeated, tag = "3")]
    pub counters: Vec<CriterionCounter>,
    #[prost(message, required, tag = "4")]
    pub pairing: Pairing,
    #[prost(sint64, tag = "5")]
    pub tpots_owed: i64,
}

#[derive(Clone, PartialEq, Message)]
pub struct CriterionCounter {
    /// As in `inference.slo.criterion`.
    #[prost(string, tag = "1")]
    pub criterion: String,
    #[prost(bool, tag = "2")]
    pub is_exact: bool,
    #[prost(fixed64, tag = "3")]
    pub start: u64,
    #[prost(message, required, tag = "4")]
    pub verdicts: Verdicts,
}

#[derive(Clone, PartialEq, Message)]
pub struct Verdicts {
    #[prost(uint64, tag = "1")]
    pub requests: u64,
    #[prost(uint64, tag = "2")]
    pub missed: u64,
}

#[derive(Clone, PartialEq, Message)]
pub struct Pairing {
    #[prost(message, repeated, tag = "1")]
    pub first_tokens: Vec<FirstTokens>,
    #[prost(message, required, tag = "2")]
    pub latest_first_tokens: Verdicts,
    #[prost(message, required, tag = "3")]
    pub early_tpots: Verdicts,
    #[prost(message, repeated, tag = "4")]
    pub waiting: Vec<Finishes>,
    #[prost(double, tag = "5")]
    pub rounding_carry: f64,
}

#[derive(Clone, PartialEq, Message)]
pub struct FirstTokens {
    #[prost(message, required, tag = "1")]
    pub verdicts: Verdicts,
    #[prost(fixed64, tag = "2")]
    pub arrived: u64,
}

#[derive(Clone, PartialEq, Message)]
pub struct Finishes {
    #[prost(message, required, tag = "1")]
    pub durations: Verdicts,
    #[prost(message, required, tag = "2")]
    pub tpots: Verdicts,
    #[prost(fixed64, tag = "3")]
    pub earliest_arrival: u64,
    #[prost(message, required, tag = "4")]
    pub ttfts: Verdicts,
    #[prost(uint32, tag = "5")]
    pub waited: u32,
}
