//! What each server calls things. See `docs/schemas.md` for the file format.
//!
//! `load` reads the schema files into a [`Catalog`]. Each [`Schema`] in it has `rules`, which map a server's
//! families to output metrics, and `facts`, which say what each release exposes. `recognise` uses the facts
//! to tell a page's schemas (`identify`), role (`roles`) and release (`fit`); `exposure` and `drift` use them to
//! describe and compare releases.

mod catalog;
mod counters;
mod coverage;
mod drift;
mod error;
mod exposure;
mod facts;
mod fit;
mod identify;
mod labels;
mod load;
mod old_names;
mod recognise;
mod recognition;
mod roles;
mod rules;
pub mod spans;
mod stall;
#[cfg(test)]
pub mod tests;
mod version;

pub use catalog::Catalog;
pub use counters::{Count, Per};
pub use coverage::Coverage;
pub use drift::Drift;
pub use error::SchemaError;
pub use exposure::Exposure;
pub use facts::{Family, FamilyType, Patterns};
pub use identify::Hints;
pub use labels::{LabelRules, Meaning};
pub use recognition::{Recognition, StatsState};
pub use rules::*;
pub use stall::{SIGN_PREFIX, StallSigns};
pub use version::{Release, Version};
