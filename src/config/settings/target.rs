//! Which servers are scraped, and how often.

use std::collections::BTreeMap;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smart_default::SmartDefault;

use super::access::Access;
use crate::config::notation::{Auto, Interval, Notation, ServerName, Share, TargetUrl, Timeout, Version};
use crate::config::url::Url;
use crate::model::Role;
use crate::model::text::Printable;

#[derive(Debug, Clone, PartialEq, SmartDefault, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[schemars(extend("x-shorthand" = "url"))]
pub struct Target {
    /// The metrics page. `http://` and `/metrics` may be left out.
    #[default(Url::from_static("http://127.0.0.1:8000/metrics"))]
    #[serde(with = "TargetUrl")]
    pub url: Url,
    /// A server of `infertap schema list`, such as `vllm`, `triton` or `dynamo`. `auto` recognises it.
    #[serde(with = "Auto::<ServerName>")]
    pub server: Option<String>,
    /// The server's version, such as `"0.10.2"`. `auto` recognises it.
    #[serde(with = "Auto::<Version>")]
    pub version: Option<String>,
    /// The model's name, for servers that name none.
    pub model: Option<String>,
    /// `prefill`, `decode` or `frontend`, in a fleet that splits requests. Otherwise it comes from the pod's
    /// labels or the page.
    pub role: Option<Role>,
    /// Resource attributes of this target alone.
    pub attributes: BTreeMap<String, String>,
    /// `dns`: every address behind the host's name is a target. `kubernetes`: every selected pod is, and its
    /// address replaces the host.
    #[default(Discover::None)]
    pub discover: Discover,
    /// Which pods, with `discover: kubernetes`.
    pub kubernetes: Kubernetes,
    #[serde(flatten)]
    pub access: Access,
}

impl Target {
    /// What it scrapes, as a name without secrets. Targets that select different pods may have one URL.
    pub fn distinct_name(&self) -> String {
        match self.discover {
            Discover::None | Discover::Dns => self.url.distinct_name(),
            Discover::Kubernetes => format!("{} of {}", self.url.distinct_name(), self.kubernetes.pods()),
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Discover {
    None,
    Dns,
    Kubernetes,
}

#[derive(Debug, Clone, PartialEq, SmartDefault, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Kubernetes {
    /// A label selector, as for `kubectl get pods -l`. Without one, every pod is scraped.
    pub selector: Option<String>,
    /// Empty: all.
    pub namespaces: Vec<String>,
    /// Only this node's pods. The chart sets it in mode `node`.
    pub node: Option<String>,
    /// Pod labels to copy, as `k8s.pod.label.KEY`.
    pub labels: Vec<String>,
    /// Obey a pod's `prometheus.io/port`, `path`, `scheme` and `scrape: "false"`.
    #[default(true)]
    pub annotations: bool,
}

impl Kubernetes {
    /// Which pods it selects, in words.
    pub fn pods(&self) -> String {
        let namespaces = Some(self.namespaces.join(", ")).filter(|list| !list.is_empty());
        let parts = [("with", &self.selector), ("in", &namespaces), ("on node", &self.node)];
        let parts =
            parts.iter().filter_map(|(word, part)| Some(format!(" {word} {}", Printable(part.as_ref()?))));
        format!("pods{}", parts.collect::<String>())
    }
}

#[derive(Debug, Clone, PartialEq, SmartDefault, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Scrape {
    /// While the server has work.
    #[default(Duration::from_secs(1))]
    #[serde(with = "Interval")]
    pub interval: Duration,
    /// While nothing moves.
    #[default(Duration::from_secs(5))]
    #[serde(with = "Interval")]
    pub idle_interval: Duration,
    /// While the server answers with its statistics switched off.
    #[default(Duration::from_secs(30))]
    #[serde(with = "Interval")]
    pub stats_off_interval: Duration,
    /// For one scrape. It may exceed the interval.
    #[default(Duration::from_secs(5))]
    #[serde(with = "Timeout")]
    pub timeout: Duration,
    /// Slow answers stretch the interval to keep to this share of the time. 1 never does.
    #[default(0.2)]
    #[serde(with = "Share")]
    pub max_server_share: f64,
    /// Ask the server's version route, once each time the server starts.
    #[default(true)]
    pub ask_version: bool,
    /// Between look-ups for targets with `discover: dns`.
    #[default(Duration::from_secs(10))]
    #[serde(with = "Interval")]
    pub discover_interval: Duration,
}
