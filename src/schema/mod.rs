//! What each server calls things. See `docs/schemas.md` for the file format.

mod catalog;
mod drift;
mod exposure;
mod facts;
mod fit;
mod load;
mod recognise;
mod rules;
pub mod spans;
#[cfg(test)]
pub mod tests;
mod version;

pub use catalog::{Catalog, SchemaError};
pub use drift::Drift;
pub use exposure::Exposure;
pub use recognise::{Coverage, Hints, Recognition, StatsState};
pub use rules::*;
pub use version::Version;
