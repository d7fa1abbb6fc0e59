//! Request-level latency from coarse buckets.

pub mod place;
