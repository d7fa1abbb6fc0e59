//! What the state folder stores: format 2, as Protocol Buffers messages.
//!
//! These types are apart from the working structs, so that refactoring those cannot change the format.
//! Each working struct has its conversions beside it.
//!
//! To add a field, give it a new tag and a default that suits older records, which lack it. Older
//! releases skip it. Never change a tag's type or meaning, and never reuse a tag. A change that an
//! older release would misread needs a new format, with file names of its own.

mod engine;
mod export;
mod latency;
mod objectives;
mod value;

pub use engine::*;
pub use export::*;
pub use latency::*;
pub use objectives::*;
pub use value::*;

/// A record whose checksum is right, but whose content no sidecar could have written.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("a stored record has impossible content")]
pub struct Invalid;

/// A stored count, for a working struct that keeps it in a byte.
pub fn saturating_u8(count: u32) -> u8 {
    u8::try_from(count).unwrap_or(u8::MAX)
}
