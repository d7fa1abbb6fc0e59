//! The plain data that the layers hand to each other.

mod attributes;
pub mod clock;
pub mod drops;
mod exponential;
mod histogram;
pub mod names;
mod prefetch;
mod request;
mod role;
mod snapshot;
pub mod text;
pub mod time;
pub mod translation;

pub use attributes::{Attributes, StableHash};
pub use exponential::Exponential;
pub use histogram::{Bounds, Exemplar, Histogram, Totals, same_bounds};
pub use prefetch::prefetch;
pub use request::RequestRecord;
pub use role::Role;
pub use snapshot::{Descriptor, Kind, Point, Snapshot, Value};
pub use time::Nanos;
