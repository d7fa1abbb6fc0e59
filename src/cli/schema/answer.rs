//! What each subcommand of `schema` returns.

use serde_json::Value;

use super::text::Text;

/// The version of every JSON answer's layout.
pub const FORMAT: u32 = 1;

/// One result, for people and for programs.
pub struct Answer {
    pub text: Text,
    pub json: Value,
    /// Makes the command exit with 1.
    pub has_failed: bool,
}
