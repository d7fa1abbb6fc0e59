//! Request-level latency from coarse buckets. `docs/latency.md` says what users get, and how accurate it is.
//!
//! For each interval between two scrapes, a server's histogram gives interval-censored data: how many
//! requests fell in each bucket, and their exact sum. `place` imputes the values, and `refined` counts them
//! into finer buckets. A request's span, where there is one, replaces an imputed value with the true one
//! (`held`).
//!
//! Where a server does not measure a latency at all, `compose` derives it from what the server does measure:
//! from the gaps between tokens (`gaps`), or by adding up stages (`stages`). `correct` removes values that
//! are no latencies.

mod bounds;
mod compose;
mod correct;
mod gaps;
mod held;
mod measured;
mod place;
mod refined;
mod runs;
mod stages;

pub use bounds::MetricBounds;
pub use compose::Composer;
pub use correct::{OneTokenZeros, remove_infinite};
pub use gaps::Size;
pub use held::{COUNTED_LATER, Interval, Requests, SpanSample};
pub use measured::Measured;
pub use refined::{Estimates, Placed, Refined};
