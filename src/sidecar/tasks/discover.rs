//! Keeps a scrape task running for each target that a source of discovery names.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use tokio::time::Instant;
use tracing::{info, warn};

use super::scrape;
use super::shared::Shared;
use super::task::{Task, spawn};
use crate::model::clock;
use crate::model::drops::DropReason;
use crate::scrape::discovery::{Source, Update};
use crate::scrape::{Description, Scraper};

pub async fn run(shared: Rc<Shared>, mut source: Source) {
    let mut fleet = Fleet { shared, members: BTreeMap::new(), draining: BTreeMap::new() };
    let mut problems = Vec::new();
    loop {
        fleet.update(source.next().await);
        let previous = std::mem::replace(&mut problems, source.problems());
        report(&fleet.shared, &previous, &problems);
    }
}

/// Logs a source's problems as they come and go, and keeps them for `/status`.
fn report(shared: &Shared, previous: &[String], problems: &[String]) {
    let errors = &mut shared.monitor.borrow_mut().discovery_errors;
    errors.retain(|error| problems.contains(error) || !previous.contains(error));
    for problem in problems {
        if errors.insert(problem.clone()) {
            warn!("{problem}");
        }
    }
    if problems.is_empty() && !previous.is_empty() {
        info!("discovery works again");
    }
}

/// One source's targets.
struct Fleet {
    shared: Rc<Shared>,
    /// By the description's key.
    members: BTreeMap<u64, Member>,
    /// The last scrapes of those that have left, by the same key.
    draining: BTreeMap<u64, Task>,
}

struct Member {
    /// In the pipeline.
    key: u64,
    description: Description,
    _scraping: Task,
}

impl Fleet {
    fn update(&mut self, update: Update) {
        match update {
            Update::Found { targets, left_out } => {
                self.shared.count_drop(DropReason::TooManyAddresses, left_out);
                self.keep_only(&targets.iter().map(|target| target.key).collect());
                self.add_or_change(targets);
            }
            // The cause may be DNS itself or a Service without pods, so targets that answer are kept.
            Update::Failed => self.keep_only(&self.answering()),
        }
    }

    fn keep_only(&mut self, keys: &BTreeSet<u64>) {
        self.draining.retain(|_, task| !task.is_finished());
        let gone: Vec<u64> = self.members.keys().copied().filter(|key| !keys.contains(key)).collect();
        for gone in gone {
            let Some(Member { key, description, .. }) = self.members.remove(&gone) else { continue };
            if description.pod.is_some() {
                info!("{} is gone", description.label());
            } else if let Some(ip) = description.address {
                info!("{} no longer leads to {ip}", description.settings.url);
            }
            // A pod was named until it was gone, and its address may by now be another's.
            if description.pod.is_none() && self.answers(key) {
                self.draining.insert(gone, spawn(scrape::drain(self.shared.clone(), key, description)));
            } else {
                self.shared.pipeline.borrow_mut().retire(|other| other == key, clock::now());
            }
        }
    }

    fn add_or_change(&mut self, mut targets: Vec<Description>) {
        targets.retain(|new| self.members.get(&new.key).is_none_or(|member| member.description != *new));
        let mut pipeline = self.shared.pipeline.borrow_mut();
        let start = Instant::now();
        let count = targets.len();
        for (index, description) in targets.into_iter().enumerate() {
            self.draining.remove(&description.key);
            // A fixed target has been there since the reload, and one that was draining never left.
            let is_live =
                |key: u64| pipeline.targets.get(&key).is_some_and(|target| target.retired.is_none());
            let key = match pipeline.key_of(&description) {
                Some(key) if is_live(key) && description.pod.is_none() => key,
                _ => pipeline.watch(&description, clock::now()),
            };
            let mut scraper = Scraper::new(pipeline.settings(), &description);
            scraper.stagger(start, pipeline.settings().scrape.interval, index, count);
            let task = spawn(scrape::run(self.shared.clone(), key, description.clone(), scraper));
            self.members.insert(description.key, Member { key, description, _scraping: task });
        }
    }

    fn answers(&self, key: u64) -> bool {
        self.shared.pipeline.borrow().targets.get(&key).is_some_and(|target| target.failure.is_none())
    }

    fn answering(&self) -> BTreeSet<u64> {
        let answering = self.members.iter().filter(|(_, member)| self.answers(member.key));
        answering.map(|(key, _)| *key).collect()
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;
    use std::time::Duration;

    use tokio::io::AsyncWriteExt;

    use super::*;
    use crate::config::Layout;
    use crate::engine::tests::{number, setup};
    use crate::model::names;
    use crate::net::testing;

    /// Each page shows 100 more tokens than the last, up to 300.
    async fn draining_pod() -> u16 {
        let pages = Cell::new(0);
        let pod = testing::tcp(move |mut stream| {
            let tokens = 100 * pages.replace(pages.get() + 1).min(3);
            async move {
                testing::read_head(&mut stream).await;
                let page = format!("vllm:generation_tokens_total{{model_name=\"m\"}} {tokens}\n");
                let head = format!("HTTP/1.1 200 OK\r\nconnection: close\r\ncontent-length: {}", page.len());
                stream.write_all(format!("{head}\r\n\r\n{page}").as_bytes()).await.unwrap();
            }
        });
        pod.await.port()
    }

    #[test]
    fn a_pod_that_leaves_is_scraped_until_it_is_idle() {
        testing::local(async {
            let setup = setup(&format!(
                "targets: [{{url: 'pods.invalid:{}', discover: dns}}]\n\
                 scrape: {{interval: 10ms, idle_interval: 10ms, timeout: 1m, ask_version: false}}\n\
                 export: {{interval: 10ms}}",
                draining_pod().await
            ));
            let pod = Description::new(Rc::new(setup.settings.targets[0].clone()), "127.0.0.1".parse().ok());
            let shared = Shared::new(setup);
            let mut fleet =
                Fleet { shared: shared.clone(), members: BTreeMap::new(), draining: BTreeMap::new() };
            let deadline = Instant::now() + Duration::from_secs(60);
            let target = |holds: fn(&crate::scrape::Target) -> bool| {
                shared
                    .wait_until(deadline, move |shared| shared.pipeline.borrow().targets.values().all(holds))
            };
            fleet.update(Update::Found { targets: vec![pod.clone()], left_out: 0 });
            assert!(target(|target| target.scrapes > 0).await);
            fleet.update(Update::Found { targets: Vec::new(), left_out: 0 });
            assert!(target(|target| target.retired.is_some()).await);
            let snapshot = shared.pipeline.borrow().targets[&pod.key].engine.snapshot(Layout::Explicit, 0);
            assert_eq!(number(&snapshot, names::TOKENS, &[]), Some(300.0));
        });
    }
}
