//! A server's part in a fleet that splits each request between several servers.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    Prefill,
    Decode,
    Frontend,
}

impl Role {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Prefill => "prefill",
            Self::Decode => "decode",
            Self::Frontend => "frontend",
        }
    }

    /// The role that a label's value names, if it names one.
    pub fn named(value: &str) -> Option<Self> {
        [Self::Prefill, Self::Decode, Self::Frontend]
            .into_iter()
            .find(|role| role.as_str().eq_ignore_ascii_case(value))
    }
}
