//! How well a schema covers a page.

use std::cell::RefCell;
use std::sync::{Arc, Weak};

use serde::Serialize;

/// How many distinct coverages [`Coverage::interned`] remembers.
const MAX_INTERNED: usize = 16;

thread_local! {
    /// Newest first.
    static INTERNED: RefCell<Vec<Weak<Coverage>>> = const { RefCell::new(Vec::new()) };
}

/// The families of a page and its schema, by what became of them. Each list is sorted.
#[derive(Debug, Default, Clone, PartialEq, Serialize)]
pub struct Coverage {
    /// On the page and in the schema.
    pub mapped: Vec<String>,
    /// On the page but not in the schema, the runtime group apart.
    pub unmapped: Vec<String>,
    /// Mapped, and deprecated in the page's release.
    pub deprecated: Vec<String>,
    /// Absent until a flag is set, each with that flag.
    pub behind_flag: Vec<(String, String)>,
    /// Expected of the page's release, but absent.
    pub missing: Vec<String>,
}

impl Coverage {
    /// How many families are in each state, by the names that users see.
    pub fn counts(&self) -> [(&'static str, usize); 5] {
        [
            ("mapped", self.mapped.len()),
            ("unmapped", self.unmapped.len()),
            ("deprecated", self.deprecated.len()),
            ("behind_flag", self.behind_flag.len()),
            ("missing", self.missing.len()),
        ]
    }

    /// Adds what another schema makes of the same page.
    pub(super) fn merge(&mut self, other: &Self) {
        self.unmapped.retain(|family| other.unmapped.binary_search(family).is_ok());
        merge_sorted(&mut self.mapped, &other.mapped);
        merge_sorted(&mut self.deprecated, &other.deprecated);
        merge_sorted(&mut self.behind_flag, &other.behind_flag);
        merge_sorted(&mut self.missing, &other.missing);
    }

    /// Returns a shared copy, if an equal one is in use. The servers of a fleet mostly have the same
    /// coverage.
    pub(super) fn interned(self) -> Arc<Self> {
        INTERNED.with_borrow_mut(|interned| {
            if let Some(equal) = interned.iter().filter_map(Weak::upgrade).find(|known| **known == self) {
                return equal;
            }
            let coverage = Arc::new(self);
            interned.retain(|known| known.strong_count() > 0);
            interned.insert(0, Arc::downgrade(&coverage));
            interned.truncate(MAX_INTERNED);
            coverage
        })
    }
}

fn merge_sorted<T: Clone + Ord>(list: &mut Vec<T>, more: &[T]) {
    list.extend_from_slice(more);
    list.sort();
    list.dedup();
}
