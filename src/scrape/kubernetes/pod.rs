//! The few fields of the API's `Pod` that discovery reads, and what it keeps of them.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::time::UNIX_EPOCH;

use serde::Deserialize;

use crate::model::Nanos;
use crate::model::time::nanos;

/// A pod as the API server sends it. Every other field is skipped unread.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Object {
    pub metadata: Metadata,
    spec: Spec,
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Metadata {
    pub uid: String,
    pub resource_version: String,
    pub labels: Option<BTreeMap<String, String>>,
    name: String,
    namespace: String,
    annotations: Option<Annotations>,
    owner_references: Option<Vec<Owner>>,
    creation_timestamp: Option<String>,
    deletion_timestamp: Option<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
pub struct Annotations {
    #[serde(rename = "prometheus.io/scrape")]
    pub scrape: Option<String>,
    #[serde(rename = "prometheus.io/scheme")]
    pub scheme: Option<String>,
    #[serde(rename = "prometheus.io/port")]
    pub port: Option<String>,
    #[serde(rename = "prometheus.io/path")]
    pub path: Option<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Owner {
    pub kind: String,
    pub name: String,
    controller: Option<bool>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    node_name: Option<String>,
    host_network: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    phase: String,
    #[serde(rename = "podIP")]
    pod_ip: String,
    start_time: Option<String>,
    conditions: Option<Vec<Condition>>,
    container_statuses: Option<Vec<ContainerStatus>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Condition {
    r#type: String,
    status: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ContainerStatus {
    state: ContainerState,
}

#[derive(Default, Deserialize)]
struct ContainerState {
    running: Option<Running>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Running {
    started_at: Option<String>,
}

/// A pod that runs, and so may be scraped.
#[derive(Debug, Clone, PartialEq)]
pub struct Pod {
    pub uid: String,
    pub name: String,
    pub namespace: String,
    pub node: Option<String>,
    pub address: IpAddr,
    pub labels: BTreeMap<String, String>,
    pub annotations: Annotations,
    pub owner: Option<Owner>,
    /// None of its running containers began before this.
    pub started: Option<Nanos>,
    pub has_host_network: bool,
    pub is_unready: bool,
    pub is_terminating: bool,
}

impl Object {
    /// `None` for a pod that has yet to start, or has ended. One that has ended still shows the address that
    /// it has given back.
    pub fn into_running(self) -> Option<Pod> {
        let Self { metadata, spec, status } = self;
        if ["Pending", "Succeeded", "Failed"].contains(&status.phase.as_str()) {
            return None;
        }
        let containers = status.container_statuses.iter().flatten();
        let starts = containers.filter_map(|container| time(&container.state.running.as_ref()?.started_at));
        let is_unready = |condition: &Condition| condition.r#type == "Ready" && condition.status == "False";
        Some(Pod {
            address: status.pod_ip.parse().ok()?,
            started: starts.min().or(time(&status.start_time)).or(time(&metadata.creation_timestamp)),
            uid: metadata.uid,
            name: metadata.name,
            namespace: metadata.namespace,
            node: spec.node_name,
            labels: metadata.labels.unwrap_or_default(),
            annotations: metadata.annotations.unwrap_or_default(),
            owner: metadata.owner_references.into_iter().flatten().max_by_key(|owner| owner.controller),
            has_host_network: spec.host_network,
            is_unready: status.conditions.iter().flatten().any(is_unready),
            is_terminating: metadata.deletion_timestamp.is_some(),
        })
    }
}

fn time(stamp: &Option<String>) -> Option<Nanos> {
    humantime::parse_rfc3339(stamp.as_deref()?).ok()?.duration_since(UNIX_EPOCH).ok().map(nanos)
}
