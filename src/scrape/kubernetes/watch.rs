//! Keeps the pods of one query up to date: a list, then watches that resume from its resource version.

use std::cell::{Ref, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use serde::Deserialize;
use tokio::sync::watch::Sender;
use tokio::time::{Instant, sleep, timeout_at};
use tokio_util::task::AbortOnDropHandle;

use super::api::{Api, Error, Freshness, Query, Status};
use super::pod::{Object, Pod};
use crate::model::time::SECOND;
use crate::net::Backoff;
use crate::scrape::discovery::MAX_TARGETS;

/// A watch is asked to last between this and twice this. One that outlasts that has died without a word.
const WATCH_DURATION: Duration = Duration::from_secs(60);
const WATCH_GRACE: Duration = Duration::from_secs(10);
/// A watch that lasts this long was sound, so the next need not wait long.
const SOUND_DURATION: Duration = Duration::from_secs(5);
/// etcd stores no object above 1.5 MiB.
const MAX_EVENT_BYTES: usize = 4 << 20;
/// The resource version is older than the API server's history.
const GONE: u16 = 410;
/// The resource version is newer than the API server's, as after etcd was restored from a backup.
const TOO_NEW: u16 = 504;

pub struct Watch {
    state: Rc<RefCell<State>>,
    _task: AbortOnDropHandle<()>,
}

#[derive(Default)]
pub struct State {
    /// By UID.
    pub pods: BTreeMap<String, Pod>,
    /// Whether the first list has come or failed.
    pub has_tried: bool,
    /// Why `pods` may be out of date.
    pub problem: Option<String>,
    /// Pods beyond the cap that have yet to be counted as dropped.
    left_out: u64,
}

impl Watch {
    /// Tells `changes` of each change in its state.
    pub fn start(api: Rc<Api>, query: Query, changes: Sender<()>) -> Self {
        let state = Rc::new(RefCell::new(State::default()));
        let follower = Follower {
            api,
            query,
            state: state.clone(),
            changes,
            version: None,
            has_listed: false,
            is_capped: false,
        };
        Self { state, _task: AbortOnDropHandle::new(tokio::task::spawn_local(follower.run())) }
    }

    pub fn state(&self) -> Ref<'_, State> {
        self.state.borrow()
    }

    pub fn take_left_out(&self) -> u64 {
        std::mem::take(&mut self.state.borrow_mut().left_out)
    }
}

#[derive(Deserialize)]
struct Event<T> {
    r#type: String,
    object: T,
}

struct Follower {
    api: Rc<Api>,
    query: Query,
    state: Rc<RefCell<State>>,
    changes: Sender<()>,
    /// From where the next watch resumes. Without one, the pods are listed first.
    version: Option<String>,
    has_listed: bool,
    /// Pods were left out, which only a new list can bring back.
    is_capped: bool,
}

impl Follower {
    async fn run(mut self) {
        let mut backoff = Backoff::new();
        loop {
            let (started, version) = (Instant::now(), self.version.clone());
            let result = self.follow().await;
            let has_advanced = version.is_some() && version != self.version;
            if has_advanced || (result.is_ok() && started.elapsed() > SOUND_DURATION) {
                backoff.reset();
            }
            if matches!(result, Err(Error::Refused { code: GONE | TOO_NEW, .. } | Error::Unreadable(_)))
                || (result.is_ok() && self.is_capped)
            {
                self.version = None;
            }
            match result {
                Ok(()) => {}
                // Routine, for a watch that was lost for some minutes.
                Err(Error::Refused { code: GONE, .. }) if version.is_some() => {}
                Err(error) => self.report(Some(format!("cannot follow {}: {error}", self.query))),
            }
            sleep(backoff.next(None)).await;
        }
    }

    /// Returns when one watch has ended. A broken connection is no error, since the next watch resumes.
    async fn follow(&mut self) -> Result<(), Error> {
        let version = match self.version.clone() {
            Some(version) => version,
            None => self.list().await?,
        };
        self.version = Some(version.clone());
        let duration = WATCH_DURATION.mul_f64(1.0 + fastrand::f64());
        let deadline = Instant::now() + duration + WATCH_GRACE;
        let mut reply = self.api.watch(&self.query, &version, duration).await?;
        self.report(None);
        let mut line = Vec::new();
        while let Ok(Ok(Some(data))) = timeout_at(deadline, reply.next_data()).await {
            for part in data.split_inclusive(|byte| *byte == b'\n') {
                line.extend_from_slice(part);
                if line.len() > MAX_EVENT_BYTES {
                    return Err(Error::Unreadable("an event is over 4 MiB".to_owned()));
                } else if line.ends_with(b"\n") {
                    self.apply(std::mem::take(&mut line).trim_ascii())?;
                }
            }
        }
        Ok(())
    }

    /// Replaces the pods only once every page has come. At the cap, those that were known stay.
    async fn list(&mut self) -> Result<String, Error> {
        // As a kubelet does: without the cache, each node's list would read every pod of the cluster from etcd.
        // A later list must not go back in time.
        let is_first_of_node = self.query.node.is_some() && !self.has_listed;
        let freshness = if is_first_of_node { Freshness::Cached } else { Freshness::Latest };
        let mut room = MAX_TARGETS - self.state.borrow().pods.len();
        let (mut pods, mut left_out) = (BTreeMap::new(), 0);
        let take = |object: Object| {
            let Some(pod) = self.dated(object) else { return };
            if !self.state.borrow().pods.contains_key(&pod.uid) {
                if room == 0 {
                    left_out += 1;
                    return;
                }
                room -= 1;
            }
            pods.insert(pod.uid.clone(), pod);
        };
        let version = self.api.list(&self.query, freshness, take).await?;
        self.has_listed = true;
        self.is_capped = left_out > 0;
        let mut state = self.state.borrow_mut();
        *state = State { pods, has_tried: true, problem: state.problem.take(), left_out };
        self.changes.send_replace(());
        Ok(version)
    }

    /// The API cuts times to whole seconds. A pod that was not running at the first list is given the end of
    /// its second, so that one which starts just after we do is not taken for older. A known pod keeps its time.
    fn dated(&self, object: Object) -> Option<Pod> {
        let pod = object.into_running()?;
        let started = match self.state.borrow().pods.get(&pod.uid) {
            Some(known) => known.started,
            None if self.has_listed => pod.started.map(|time| time.saturating_add(SECOND)),
            None => pod.started,
        };
        Some(Pod { started, ..pod })
    }

    fn apply(&mut self, line: &[u8]) -> Result<(), Error> {
        if line.is_empty() {
            return Ok(());
        }
        let event: Event<Object> = match serde_json::from_slice::<Event<Object>>(line) {
            Ok(event) if event.r#type != "ERROR" => event,
            parsed => {
                return Err(match serde_json::from_slice::<Event<Status>>(line) {
                    Ok(event) if event.r#type == "ERROR" => event.object.into(),
                    _ => Error::Unreadable(parsed.err().map(|error| error.to_string()).unwrap_or_default()),
                });
            }
        };
        let uid = event.object.metadata.uid.clone();
        self.version = Some(event.object.metadata.resource_version.clone());
        let pod = match event.r#type.as_str() {
            "ADDED" | "MODIFIED" => self.dated(event.object),
            "DELETED" => None,
            _ => return Ok(()),
        };
        let mut state = self.state.borrow_mut();
        if state.pods.get(&uid) == pod.as_ref() {
            return Ok(());
        }
        state.pods.remove(&uid);
        if state.pods.len() < MAX_TARGETS {
            state.pods.extend(pod.map(|pod| (uid, pod)));
        } else {
            state.left_out += 1;
            self.is_capped = true;
        }
        self.changes.send_replace(());
        Ok(())
    }

    fn report(&self, problem: Option<String>) {
        let mut state = self.state.borrow_mut();
        if state.problem != problem {
            state.problem = problem;
            state.has_tried = true;
            self.changes.send_replace(());
        }
    }
}
