//! The names under which families pass through, which a new built-in schema or mapping must not change.
//!
//! A passed-through family is named after the server that release 0.1.0 and the user's own schema files
//! take its page for. If neither of those maps the family, that name is its *old name*.

mod released;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use self::released::RELEASED;
use super::Schema;
use crate::prom::{Inventory, canonical};

/// The servers that release 0.1.0 or a user's file knows, by name.
#[derive(Debug, Default)]
pub struct OldSchemas(BTreeMap<String, OldSchema>);

#[derive(Debug, Default)]
struct OldSchema {
    prefixes: Vec<String>,
    /// Canonical names, without the prefix.
    families: Arc<BTreeSet<String>>,
}

/// The old schema that a page is named after.
#[derive(Debug, Clone)]
pub struct OldNaming {
    pub server: String,
    /// In canonical form.
    pub prefix: String,
    families: Arc<BTreeSet<String>>,
}

impl OldSchemas {
    pub fn released() -> Self {
        let schemas = RELEASED.iter().map(|released| {
            let schema = OldSchema {
                prefixes: released.prefixes.iter().copied().map(str::to_owned).collect(),
                families: Arc::new(released.families.split_whitespace().map(str::to_owned).collect()),
            };
            (released.server.to_owned(), schema)
        });
        Self(schemas.collect())
    }

    pub fn has(&self, server: &str) -> bool {
        self.0.contains_key(server)
    }

    /// Adds what a user's file says of a server.
    pub fn add<'a>(&mut self, server: &str, prefixes: &[String], families: impl Iterator<Item = &'a str>) {
        let schema = self.0.entry(server.to_owned()).or_default();
        schema.prefixes.extend_from_slice(prefixes);
        Arc::make_mut(&mut schema.families).extend(families.map(canonical));
    }

    /// Whether the old schema of this server has the prefix that the page uses.
    pub fn covers(&self, schema: &Schema, page: &Inventory) -> bool {
        self.0.get(&schema.server).is_some_and(|old| {
            old.prefixes.is_empty()
                || old.prefixes.iter().any(|prefix| prefix == schema.facts.prefix_on(page))
        })
    }

    pub fn naming(&self, schema: &Schema, page: &Inventory) -> Option<OldNaming> {
        let old = self.0.get(&schema.server)?;
        let prefix =
            if self.covers(schema, page) { schema.facts.prefix_on(page) } else { old.prefixes.first()? };
        Some(OldNaming {
            server: schema.server.clone(),
            prefix: canonical(prefix),
            families: Arc::clone(&old.families),
        })
    }
}

impl OldNaming {
    /// Whether the family with this canonical name was mapped, and so has no old name.
    pub fn was_mapped(&self, key: &str) -> bool {
        self.families.contains(key.strip_prefix(&self.prefix).unwrap_or(key))
    }
}
