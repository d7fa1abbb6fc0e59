//! What can go wrong in loading schemas and in looking things up in them.

use super::version::VersionError;

/// A schema file is refused. It displays as `FILE:LINE: reason`.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct SchemaError(pub(super) String);

/// A user named a server, release or variant that the schemas do not have.
#[derive(Debug, thiserror::Error)]
pub enum LookupError {
    #[error("no schema describes the server {server:?}; there are {}", .known.join(", "))]
    Server { server: String, known: Vec<String> },
    #[error("{release} has no variant {variant:?}; it has {}", list_or_none(.known))]
    Variant { release: String, variant: String, known: Vec<String> },
    #[error(transparent)]
    Version(#[from] VersionError),
}

fn list_or_none(names: &[String]) -> String {
    if names.is_empty() { "none".to_owned() } else { names.join(", ") }
}
