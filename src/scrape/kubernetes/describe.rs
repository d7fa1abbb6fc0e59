//! From a pod to a target: its page, its attributes and its role.

use std::collections::{BTreeMap, BTreeSet};
use std::net::{IpAddr, SocketAddr};
use std::rc::Rc;

use super::pod::Pod;
use crate::config::{self, Url};
use crate::model::{Role, StableHash};
use crate::scrape::description::{Description, PodFacts};

/// The first that names a role counts.
const ROLE_LABELS: [&str; 4] = [
    "llm-d.ai/role",
    "disaggregatedset.x-k8s.io/role",
    "nvidia.com/dynamo-sub-component-type",
    "nvidia.com/dynamo-component-type",
];
/// Operators' labels for the resource that the user wrote, which names the service better than the pod's owner.
const WORKLOAD_LABELS: [&str; 4] = [
    "serving.kserve.io/inferenceservice",
    "nvidia.com/dynamo-graph-deployment-name",
    "leaderworkerset.sigs.k8s.io/name",
    "ray.io/cluster",
];
/// The owners that the semantic conventions have a `k8s.KIND.name` for.
const OWNER_KINDS: [&str; 4] = ["ReplicaSet", "StatefulSet", "DaemonSet", "Job"];
/// The characters in which Kubernetes writes a pod template's hash.
const HASH_ALPHABET: &str = "bcdfghjklmnpqrstvwxz2456789";

/// `selected` is in the order of the settings. A page that several targets select goes to the first, so that
/// it counts once. `resource` is the setting of that name.
pub fn all<'a>(
    selected: impl Iterator<Item = (&'a config::Target, &'a Pod)>,
    resource: &BTreeMap<String, String>,
) -> Vec<Description> {
    let pages: Vec<_> =
        selected.filter_map(|(target, pod)| Some((target, pod, page(target, pod)?))).collect();
    let mut sharing: BTreeMap<_, Vec<&Pod>> = BTreeMap::new();
    for (_, pod, url) in &pages {
        sharing.entry(place(pod, url)).or_default().push(pod);
    }
    let mut described: BTreeMap<&str, BTreeSet<String>> = BTreeMap::new();
    let mut descriptions = Vec::new();
    for (target, pod, url) in pages {
        if sharing[&place(pod, &url)].iter().any(|other| yields_place(pod, other)) {
            continue;
        }
        let pages_of_pod = described.entry(&pod.uid).or_default();
        let page =
            format!("{}{}", url.port(), url.expose().path_and_query().map_or("", |path| path.as_str()));
        let suffix = match pages_of_pod.is_empty() {
            true => String::new(),
            false => format!("-{:012x}", StableHash::of(&page).finish() >> 16),
        };
        if pages_of_pod.insert(page) {
            descriptions.push(describe(target, pod, url, &suffix, resource));
        }
    }
    descriptions
}

/// Where only one pod can answer: at a page, or on a node's network at a whole port.
fn place(pod: &Pod, url: &Url) -> (IpAddr, u16, String) {
    let path = if pod.has_host_network { "" } else { url.expose().path().trim_end_matches('/') };
    (pod.address, url.port(), path.to_owned())
}

/// Whether `other`, which shows the same place, is the one that answers there. On a node's network the first to
/// bind keeps the port. Elsewhere an address is given out again only once its pod has stopped, which the API may
/// be slow to show, so the later pod has it.
fn yields_place(pod: &Pod, other: &Pod) -> bool {
    if pod.has_host_network {
        (other.started, &other.uid) < (pod.started, &pod.uid)
    } else {
        other.uid != pod.uid && (other.started, !other.is_terminating) > (pod.started, !pod.is_terminating)
    }
}

/// `None` if the pod asks not to be scraped. An annotation that makes no sense is passed over, and none can
/// switch TLS off, which would expose the target's credentials.
fn page(target: &config::Target, pod: &Pod) -> Option<Url> {
    let url = &target.url;
    let said = if target.kubernetes.annotations { &pod.annotations } else { &Default::default() };
    let says =
        |value: &Option<String>, word| value.as_ref().is_some_and(|it| it.trim().eq_ignore_ascii_case(word));
    if says(&said.scrape, "false") {
        return None;
    }
    let port = said.port.as_ref().and_then(|port| port.trim().parse().ok()).filter(|port| *port != 0);
    let address = SocketAddr::new(pod.address, port.unwrap_or(url.port()));
    let is_tls = url.is_tls() || says(&said.scheme, "https");
    let path = said.path.as_deref().map(str::trim).filter(|path| !path.is_empty());
    url.at(is_tls, address, path).or_else(|| url.at(is_tls, address, None))
}

/// `suffix` tells a pod's further pages from its first.
fn describe(
    target: &config::Target,
    pod: &Pod,
    url: Url,
    suffix: &str,
    resource: &BTreeMap<String, String>,
) -> Description {
    let mut settings = config::Target { url, role: target.role.or_else(|| role(pod)), ..target.clone() };
    let attributes = &mut settings.attributes;
    let mut add = |key: &str, value: &str| {
        attributes.entry(key.to_owned()).or_insert_with(|| value.to_owned());
    };
    add("k8s.pod.uid", &pod.uid);
    add("k8s.pod.name", &pod.name);
    add("k8s.namespace.name", &pod.namespace);
    if let Some(node) = &pod.node {
        add("k8s.node.name", node);
    }
    if let Some(owner) = pod.owner.as_ref().filter(|owner| OWNER_KINDS.contains(&owner.kind.as_str())) {
        add(&format!("k8s.{}.name", owner.kind.to_lowercase()), &owner.name);
    }
    if let Some(deployment) = deployment(pod) {
        add("k8s.deployment.name", deployment);
    }
    for (key, value) in target.kubernetes.labels.iter().filter_map(|key| pod.labels.get_key_value(key)) {
        add(&format!("k8s.pod.label.{key}"), value);
    }
    for (key, value) in [("service.name", workload(pod)), ("service.namespace", &pod.namespace)] {
        if !resource.contains_key(key) {
            add(key, value);
        }
    }
    // Not the user's to set: one id for every pod would make their streams overwrite each other.
    attributes.insert("service.instance.id".to_owned(), format!("{}.{}{suffix}", pod.namespace, pod.name));
    Description {
        key: StableHash::of(&pod.uid).and(suffix).finish(),
        address: Some(pod.address),
        settings: Rc::new(settings),
        pod: Some(Rc::new(PodFacts {
            uid: pod.uid.clone(),
            name: format!("{}/{}", pod.namespace, pod.name),
            started: pod.started,
            is_unready: pod.is_unready,
            is_terminating: pod.is_terminating,
        })),
    }
}

fn role(pod: &Pod) -> Option<Role> {
    // llm-d's `encode-prefill` also encodes images. Its `prefill-decode` and `both` do the whole request.
    let named = |value: &String| Role::named(value.strip_prefix("encode-").unwrap_or(value));
    ROLE_LABELS.iter().find_map(|label| named(pod.labels.get(*label)?))
}

/// A Deployment names each ReplicaSet after itself and its template's hash. Asking the API would need more rights.
fn deployment(pod: &Pod) -> Option<&str> {
    let (name, hash) =
        pod.owner.as_ref().filter(|owner| owner.kind == "ReplicaSet")?.name.rsplit_once('-')?;
    let is_hash = match pod.labels.get("pod-template-hash") {
        Some(label) => label == hash,
        None => hash.len() >= 5 && hash.chars().all(|letter| HASH_ALPHABET.contains(letter)),
    };
    is_hash.then_some(name)
}

fn workload(pod: &Pod) -> &str {
    let label = |key: &str| pod.labels.get(key).map(String::as_str);
    let of_kserve = label("app.kubernetes.io/part-of") == Some("llminferenceservice");
    label("app.kubernetes.io/name")
        .filter(|_| of_kserve)
        .or_else(|| WORKLOAD_LABELS.into_iter().find_map(label))
        .or_else(|| deployment(pod))
        .or(pod.owner.as_ref().map(|owner| owner.name.as_str()))
        .unwrap_or(&pod.name)
}
