//! `discover: kubernetes`: a target for each running pod that a selector matches.
//!
//! A [`watch`] keeps the pods of one query up to date, through the [`api`] server that [`kubeconfig`] finds.
//! [`describe`] turns them into targets.

mod api;
mod describe;
mod exec;
mod kubeconfig;
mod pod;
mod survey;
#[cfg(test)]
mod tests;
mod watch;

use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use api::{Api, Query};
pub use survey::{Survey, survey};
use tokio::sync::watch::{Receiver, Sender};
use watch::Watch;

use super::discovery::Update;
use crate::config::{self, Discover, Settings};

/// Changes within this time make one update, so that a rollout does not describe the fleet at every event.
const DEBOUNCE: Duration = Duration::from_millis(100);

/// The running watches. They outlast a reload, which therefore needs no answer from the API server.
#[derive(Default)]
pub struct Watches {
    by_query: BTreeMap<Query, Rc<Watch>>,
    changes: Sender<()>,
}

impl Watches {
    /// Starts the watches that the settings need, and ends the others. Needs a `LocalSet`.
    ///
    /// One source serves all the targets with `discover: kubernetes`, since they may select the same pod.
    pub(super) fn source(&mut self, settings: &Settings) -> Option<Pods> {
        let mut previous = std::mem::take(&mut self.by_query);
        let api = Rc::new(Api::default());
        let mut selections = Vec::new();
        for target in settings.targets.iter().filter(|target| target.discover == Discover::Kubernetes) {
            for query in Query::all_of(&target.kubernetes) {
                let watch = self.by_query.entry(query).or_insert_with_key(|query| {
                    let start = || Rc::new(Watch::start(api.clone(), query.clone(), self.changes.clone()));
                    previous.remove(query).unwrap_or_else(start)
                });
                selections.push((target.clone(), watch.clone()));
            }
        }
        let mut changes = self.changes.subscribe();
        changes.mark_changed();
        (!selections.is_empty()).then(|| Pods { selections, resource: settings.resource.clone(), changes })
    }
}

pub struct Pods {
    /// In the order of the settings.
    selections: Vec<(config::Target, Rc<Watch>)>,
    resource: BTreeMap<String, String>,
    changes: Receiver<()>,
}

impl Pods {
    /// The first update comes when every query has been answered or has failed. A watch that has failed
    /// keeps the pods that it knows.
    pub(super) async fn next(&mut self) -> Update {
        // Each watch's task holds a sender, so the channel is never closed.
        while self.changes.changed().await.is_ok() {
            tokio::time::sleep(DEBOUNCE).await;
            self.changes.mark_unchanged();
            if self.selections.iter().all(|(_, watch)| watch.state().has_tried) {
                break;
            }
        }
        let left_out = self.selections.iter().map(|(_, watch)| watch.take_left_out()).sum();
        let states: Vec<_> = self.selections.iter().map(|(target, watch)| (target, watch.state())).collect();
        let selected =
            states.iter().flat_map(|(target, state)| state.pods.values().map(|pod| (*target, pod)));
        Update::Found { targets: describe::all(selected, &self.resource), left_out }
    }

    pub(super) fn problems(&self) -> Vec<String> {
        self.selections.iter().filter_map(|(_, watch)| watch.state().problem.clone()).collect()
    }
}
