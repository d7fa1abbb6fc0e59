//! Finds a target's addresses or pods once, and says why there are none.

use std::collections::BTreeSet;
use std::rc::Rc;

use tokio::time::timeout;

use super::diagnosis::{Status, Subject, abridged_list};
use super::wait::MAX_WAIT;
use crate::config::{self, Settings};
use crate::scrape::Description;
use crate::scrape::kubernetes::{Survey, survey};

const CHECK: &str = "discovery";

pub async fn check_dns(target: config::Target, subject: &mut Subject) -> Vec<Description> {
    let target = Rc::new(target);
    let host = target.url.host();
    let found = timeout(MAX_WAIT, tokio::net::lookup_host((host, target.url.port()))).await;
    let addresses: BTreeSet<_> = found.into_iter().flatten().flatten().map(|address| address.ip()).collect();
    match addresses.len() {
        0 => subject.problem(
            CHECK,
            format!("DNS gives no address for {host}, so nothing is scraped"),
            "check the name; a headless Service lists only the pods that match its selector and are ready",
        ),
        count => subject.ok(CHECK, format!("addresses in DNS: {count}")),
    }
    addresses.into_iter().map(|ip| Description::new(target.clone(), Some(ip))).collect()
}

pub async fn check_pods(
    target: &config::Target,
    settings: &Settings,
    subject: &mut Subject,
) -> Vec<Description> {
    let Survey { targets, matched, problems, near_labels } = survey(target, settings).await;
    let pods = target.kubernetes.pods();
    for problem in &problems {
        subject.add_message(Status::Problem, CHECK, problem, "check that `kubectl get pods` works");
    }
    if !targets.is_empty() {
        subject.ok(CHECK, format!("{pods}: {matched}, of which {} can be scraped", targets.len()));
    } else if matched > 0 {
        subject.problem(
            CHECK,
            format!("{pods}: {matched}, of which none can be scraped"),
            "a pod must be running, and must not have the annotation prometheus.io/scrape: \"false\"",
        );
    } else if problems.is_empty() {
        let mut remedy =
            "compare the selector and the namespaces with `kubectl get pods -A --show-labels`".to_owned();
        if !near_labels.is_empty() {
            remedy += &format!("; pods there have {}", abridged_list(&Vec::from_iter(near_labels)));
        }
        // Many nodes of a healthy fleet run no model server.
        let status = if target.kubernetes.node.is_some() { Status::Note } else { Status::Problem };
        subject.add(status, CHECK, format!("there are no {pods}, so nothing is scraped"), remedy);
    }
    targets
}
