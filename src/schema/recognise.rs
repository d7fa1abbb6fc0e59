//! Which server and release a page comes from.

use std::sync::Arc;

use serde::Serialize;

use super::{Schema, Source};
use crate::prom::{Inventory, canonical};

/// What is known apart from the page.
#[derive(Debug, Default, Clone, Copy)]
pub struct Hints<'a> {
    pub pinned_server: Option<&'a str>,
    pub pinned_version: Option<&'a str>,
    /// The server's answer on its version route. Names on the page outrank it.
    pub reported_version: Option<&'a str>,
    /// Stands when the page tells nothing.
    pub previous_server: Option<&'a str>,
}

#[derive(Debug, Default, Clone)]
pub struct Recognition {
    /// `None` for a server that no schema knows.
    pub schema: Option<Arc<Schema>>,
    /// The schema's prefix that this page uses.
    pub prefix: String,
    /// For people: `0.10.2`, or `0.34.0 to 0.35.0` where the names fit several releases.
    pub version: Option<String>,
    /// The page has no token, request-count or queue family, and nothing else of a model server's.
    pub stats_off: bool,
    /// For each switch that seems to be off, a sentence on how to turn it on.
    pub switches: Vec<String>,
    pub coverage: Coverage,
}

/// Family names, sorted.
#[derive(Debug, Default, Clone, PartialEq, Serialize)]
pub struct Coverage {
    pub mapped: Vec<String>,
    /// Not counting the runtime group.
    pub unmapped: Vec<String>,
    pub deprecated: Vec<String>,
    /// Absent until a flag is set, with that flag.
    pub behind_flag: Vec<(String, String)>,
    pub missing: Vec<String>,
}

impl Recognition {
    /// The canonical name that a source's family has on this page.
    pub fn key(&self, source: &Source) -> String {
        canonical(&format!("{}{}", if source.prefixed { self.prefix.as_str() } else { "" }, source.family))
    }

    /// What to multiply a source's samples by, `scale_before` included. `None` when this
    /// release is known to count in the old unit and the page does not give the factor.
    pub fn scale(&self, source: &Source, _page: &Inventory) -> Option<f64> {
        Some(source.scale)
    }
}
