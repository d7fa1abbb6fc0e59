//! Settings: read from a file, variables and flags, checked together, and shown without secrets.
//!
//! Each setting is one field in `settings`. `schemars` derives a JSON Schema from those fields, which tells
//! every step what a key takes:
//!
//! 1. `sources` merges the file, variables and flags into one `config::Value`, in which scalars are still text.
//! 2. `validate` checks each value, and collects every error with its key and origin.
//! 3. `serde` makes the `Settings`.
//! 4. `rules` checks what must hold between keys.

mod auth;
mod changes;
mod diagnostics;
mod environment;
pub mod files;
mod key;
mod load;
mod notation;
mod print;
mod publish;
mod rules;
mod settings;
mod sources;
mod structure;
#[cfg(test)]
mod tests;
mod url;
mod validate;

pub use auth::{AwsKeys, GoogleKey, Issuer, cloud_conflicts};
pub use diagnostics::ConfigErrors;
pub use environment::Environment;
pub use load::{Loaded, admin_despite_errors, load, log_despite_errors};
pub use publish::json_schema;
pub use settings::*;
pub use sources::Overrides;
pub use url::Url;
