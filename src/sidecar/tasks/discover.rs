//! Keeps one scrape going for each address behind a name.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::rc::Rc;

use tracing::{info, warn};

use super::scrape;
use super::shared::Shared;
use super::task::Task;
use crate::config::Target;
use crate::model::clock;
use crate::model::drops::DropReason;
use crate::sidecar::pipeline::target_key;

const MAX_ADDRESSES: usize = 4096;

pub async fn run(shared: Rc<Shared>, target: Target) {
    let mut fleet = Fleet { shared, target, scrapes: BTreeMap::new() };
    let mut is_failing = false;
    loop {
        let url = &fleet.target.url;
        let found = tokio::net::lookup_host((url.host().to_owned(), url.port())).await;
        if let Some(error) = found.as_ref().err().filter(|_| !is_failing) {
            warn!(
                "{url}: the name has no addresses ({error}); check it, and that its Service has ready pods"
            );
        }
        is_failing = found.is_err();
        fleet.follow(found.ok().map(|found| found.map(|address| address.ip()).collect()));
        tokio::time::sleep(fleet.shared.settings(|settings| settings.scrape.discover_interval)).await;
    }
}

struct Fleet {
    shared: Rc<Shared>,
    target: Target,
    scrapes: BTreeMap<IpAddr, Task>,
}

impl Fleet {
    /// A failed look-up may be DNS's fault or a Service without pods, so those that answer are kept.
    fn follow(&mut self, found: Option<BTreeSet<IpAddr>>) {
        let mut found = found.unwrap_or_else(|| self.answering());
        // A dual-stack pod has an address in each family, and must count once.
        if found.iter().any(IpAddr::is_ipv4) {
            found.retain(IpAddr::is_ipv4);
        }
        self.shared
            .count_drop(DropReason::TooManyAddresses, found.len().saturating_sub(MAX_ADDRESSES) as u64);
        let found: BTreeSet<IpAddr> = found.into_iter().take(MAX_ADDRESSES).collect();
        self.scrapes.retain(|ip, _| {
            if !found.contains(ip) {
                info!("{} no longer leads to {ip}", self.target.url);
                let gone = target_key(&self.target, Some(*ip));
                self.shared.pipeline.borrow_mut().retire(|key| key == gone, clock::now());
            }
            found.contains(ip)
        });
        for (place, ip) in found.iter().enumerate() {
            let start = || scrape::spawn(&self.shared, &self.target, Some(*ip), (place, found.len()));
            self.scrapes.entry(*ip).or_insert_with(start);
        }
    }

    fn answering(&self) -> BTreeSet<IpAddr> {
        let pipeline = self.shared.pipeline.borrow();
        let watched = |ip: &IpAddr| pipeline.targets.get(&target_key(&self.target, Some(*ip)));
        self.scrapes.keys().copied().filter(|ip| watched(ip).is_some_and(|it| it.failure.is_none())).collect()
    }
}
