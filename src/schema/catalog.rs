//! Every schema, built in or the user's.

use std::sync::Arc;

use super::{Hints, Recognition, Schema};
use crate::prom::Inventory;

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct SchemaError(String);

#[derive(Debug, Default)]
pub struct Catalog {
    schemas: Vec<Arc<Schema>>,
}

impl Catalog {
    /// The built-in schemas, then the user's files as (path, text), in order.
    pub fn load(_files: &[(String, String)]) -> Result<Self, SchemaError> {
        Ok(Self::default())
    }

    pub fn schemas(&self) -> &[Arc<Schema>] {
        &self.schemas
    }

    /// Every group that settings may name.
    pub fn groups(&self) -> Vec<&str> {
        Vec::new()
    }

    /// Whether any schema, under any of its prefixes, has a family with this canonical name.
    pub fn knows(&self, _key: &str) -> bool {
        false
    }

    /// Whether an unmapped family with this canonical name belongs to the `runtime` group.
    pub fn is_runtime(&self, _key: &str) -> bool {
        false
    }

    /// Checks a target's `server` and `version` settings.
    pub fn check_pins(&self, _server: Option<&str>, _version: Option<&str>) -> Result<(), String> {
        Ok(())
    }

    pub fn recognise(&self, _page: &Inventory, _hints: &Hints) -> Recognition {
        Recognition::default()
    }
}
