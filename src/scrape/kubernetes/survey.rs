//! One look at a target's pods, which also finds out why there are none.

use std::collections::BTreeSet;
use std::time::Duration;

use super::api::{Api, Error, Freshness, Query};
use super::describe;
use super::pod::Object;
use crate::config::{self, Settings};
use crate::scrape::Description;
use crate::scrape::discovery::MAX_TARGETS;

/// A refusal comes at once.
const WATCH_TRIAL: Duration = Duration::from_secs(3);
const MAX_NEAR_LABELS: usize = 1000;

#[derive(Default)]
pub struct Survey {
    pub targets: Vec<Description>,
    /// How many pods the selector matches, running or not.
    pub matched: usize,
    /// Each reads "cause; remedy".
    pub problems: Vec<String>,
    /// If it matches none: the `key=value` labels that pods there do have, under the keys that it mentions.
    pub near_labels: BTreeSet<String>,
}

pub async fn survey(target: &config::Target, settings: &Settings) -> Survey {
    let (api, queries) = (Api::default(), Query::all_of(&target.kubernetes));
    let mut survey = Survey::default();
    let mut pods = Vec::new();
    for query in &queries {
        let take = |object: Object| {
            survey.matched += 1;
            if pods.len() < MAX_TARGETS {
                pods.extend(object.into_running());
            }
        };
        let problem = match api.list(query, Freshness::Latest, take).await {
            Ok(version) => {
                try_watch(&api, query, &version).await.map(|error| format!("cannot watch {query}: {error}"))
            }
            Err(error) => Some(format!("cannot list {query}: {error}")),
        };
        survey.problems.extend(problem);
    }
    survey.targets = describe::all(pods.iter().map(|pod| (target, pod)), &settings.resource);
    if survey.matched == 0 && survey.problems.is_empty() {
        for query in queries {
            add_near_labels(&api, query, &mut survey.near_labels).await;
        }
    }
    survey
}

async fn try_watch(api: &Api, query: &Query, version: &str) -> Option<Error> {
    tokio::time::timeout(WATCH_TRIAL, api.watch(query, version, WATCH_TRIAL)).await.ok()?.err()
}

/// They are only a hint, so a failure is no error.
async fn add_near_labels(api: &Api, mut query: Query, near: &mut BTreeSet<String>) {
    let Some(selector) = query.selector.take() else { return };
    let words: Vec<&str> = selector.split([',', '=', '!', ' ', '(', ')']).collect();
    let take = |object: Object| {
        for (key, value) in object.metadata.labels.into_iter().flatten() {
            if words.contains(&key.as_str()) && near.len() < MAX_NEAR_LABELS {
                near.insert(format!("{key}={value}"));
            }
        }
    };
    tokio::time::timeout(WATCH_TRIAL, api.list(&query, Freshness::Latest, take)).await.ok();
}
