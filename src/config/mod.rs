//! Settings: read from a file, variables and flags, checked together, and shown without secrets.
//!
//! Every source becomes a `tree` of text as it was typed. `layer` lays the sources over each other and
//! `check` gives the text its types. `keys` describes each key once, for those two, for `print` and for
//! the `reference`.

mod check;
mod defaults;
mod environment;
mod expand;
mod file;
mod keys;
mod kind;
mod layer;
mod load;
mod mistakes;
mod otel;
mod overrides;
mod print;
mod reference;
mod rules;
mod scalar;
mod settings;
#[cfg(test)]
mod tests;
mod tree;
mod url;
mod yaml;

pub use environment::Environment;
pub use load::{Loaded, admin_despite_mistakes, load};
pub use mistakes::Mistakes;
pub use overrides::Overrides;
pub use reference::json_schema;
pub use settings::*;
pub use url::Url;

/// Stands where a secret would be shown.
const HIDDEN: &str = "***";
