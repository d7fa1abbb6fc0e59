//! What exporting needs to know of a target.

use crate::config::Layout;
use crate::model::translation::Naming;
use crate::model::{Nanos, Snapshot};

pub trait Source {
    /// Its running totals.
    fn snapshot(&self, layout: Layout, time: Nanos) -> Snapshot;
    /// Takes out of a snapshot the metrics that such a backend would add to others.
    fn drop_namesakes(&self, snapshot: &mut Snapshot, naming: Naming);
    /// When it left the settings or discovery, if it has. Its totals no longer change.
    fn retired_since(&self) -> Option<Nanos>;
}
