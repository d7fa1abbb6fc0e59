//! What each server calls things. See `docs/schemas.md` for the file format.
//!
//! `load` reads the schema files into a [`Catalog`]. Each [`Schema`] in it has `rules`, which map a server's
//! families to output metrics, and `facts`, which say what each release exposes. `recognise` and `fit` use
//! the facts to tell a page's server and release; `exposure` and `drift` use them to describe and compare
//! releases.

mod catalog;
mod coverage;
mod drift;
mod error;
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

pub use catalog::Catalog;
pub use coverage::Coverage;
pub use drift::Drift;
pub use error::SchemaError;
pub use exposure::Exposure;
pub use recognise::{Hints, Recognition, StatsState};
pub use rules::*;
pub use version::Version;
