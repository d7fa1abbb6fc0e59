//! Which schemas a page needs.

use std::cmp::Reverse;
use std::sync::Arc;

use super::old_names::OldNaming;
use super::{Catalog, Recognition, Schema};
use crate::model::Role;
use crate::prom::{Inventory, canonical};

/// What is known apart from the page.
#[derive(Debug, Default, Clone, Copy)]
pub struct Hints<'a> {
    pub pinned_server: Option<&'a str>,
    pub pinned_version: Option<&'a str>,
    pub pinned_role: Option<Role>,
    /// The server's answer on its version route. It is ignored where the page's names contradict it.
    pub reported_version: Option<&'a str>,
    /// The server of the last page, which is kept while nothing on this one identifies a server.
    pub previous_server: Option<&'a str>,
    /// The rest of what the last page was taken for. Unlike `previous_server`, it is lost at a restart.
    pub previous: Option<&'a Recognition>,
    /// Some series of earlier pages is on this one, as a proxy's are while the server behind it is down.
    pub has_earlier_series: bool,
}

/// How many of a page's families, the runtime's apart, a schema knows and does not know.
struct Overlap {
    known: usize,
    unknown: usize,
}

impl Catalog {
    /// The page's own server, if it has one, and then those that share the page, the highest rank first.
    pub(super) fn identify(&self, page: &Inventory, hints: &Hints) -> Vec<&Arc<Schema>> {
        let own = self.best(page, hints, |schema| !schema.facts.shares_page);
        let sharing = self.schemas().iter().filter(|schema| schema.facts.shares_page);
        let mut sharing: Vec<_> = sharing.filter(|schema| rank(schema, page, hints).is_some()).collect();
        sharing.sort_by_key(|schema| Reverse(rank(schema, page, hints)));
        own.into_iter().chain(sharing).collect()
    }

    /// What the page's passed-through families are named after. `main` is its first schema.
    pub(super) fn old_naming(&self, main: &Schema, page: &Inventory, hints: &Hints) -> Option<OldNaming> {
        // A page without its server no longer shows the server's prefix.
        if let Some(previous) = hints.previous
            && previous.schema.as_ref().is_some_and(|schema| schema.server == main.server)
            && self.overlap(main, page).known == 0
        {
            return previous.old_naming.clone();
        }
        let old = self.old_schemas();
        let is_old = |schema: &Schema| {
            old.covers(schema, page)
                || (old.has(&schema.server) && hints.pinned_server == Some(&schema.server))
        };
        old.naming(self.best(page, hints, is_old)?, page)
    }

    /// Of the eligible schemas: the pinned one, one with a strong sign, the previous one, or one with a
    /// weak sign. Of equal signs, the last loaded wins, so a user's schema goes before a built-in one.
    fn best(
        &self,
        page: &Inventory,
        hints: &Hints,
        is_eligible: impl Fn(&Schema) -> bool,
    ) -> Option<&Arc<Schema>> {
        let eligible = || self.schemas().iter().filter(|schema| is_eligible(schema));
        let ranked = eligible().filter_map(|schema| Some((rank(schema, page, hints)?, schema)));
        if let Some((_, schema)) = ranked.max_by_key(|(rank, _)| *rank) {
            return Some(schema);
        }
        if let Some(previous) = eligible().find(|schema| hints.previous_server == Some(&schema.server)) {
            let overlap = self.overlap(previous, page);
            let is_another_server = overlap.known == 0 && overlap.unknown > 0 && !hints.has_earlier_series;
            if !is_another_server {
                return Some(previous);
            }
        }
        let signs = eligible().flat_map(|schema| schema.facts.signs.iter().map(move |sign| (sign, schema)));
        let shown =
            signs.filter(|(sign, schema)| sign.is_on(page) && self.overlap(schema, page).unknown == 0);
        shown.max_by_key(|(sign, _)| sign.priority).map(|(_, schema)| schema)
    }

    fn overlap(&self, schema: &Schema, page: &Inventory) -> Overlap {
        let prefix = canonical(schema.facts.prefix_on(page));
        let own = page.families.iter().filter(|family| !self.is_runtime(&family.key));
        let known =
            own.clone().filter(|family| schema.facts.position(&prefix, &family.key).is_some()).count();
        Overlap { known, unknown: own.count() - known }
    }
}

/// How strong a schema's claim to a page is.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Rank {
    /// The priority of its best strong sign.
    Sign(i32),
    Pinned,
}

pub(super) fn rank(schema: &Schema, page: &Inventory, hints: &Hints) -> Option<Rank> {
    if hints.pinned_server == Some(&schema.server) {
        return Some(Rank::Pinned);
    }
    let shown = schema.facts.signs.iter().filter(|sign| !sign.weak && sign.is_on(page));
    shown.map(|sign| Rank::Sign(sign.priority)).max()
}
