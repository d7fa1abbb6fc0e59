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
    /// `prefill`, `decode` or `frontend`, in a fleet that splits requests. Otherwise it comes from the page.
    pub role: Option<Role>,
    /// Resource attributes of this target alone.
    pub attributes: BTreeMap<String, String>,
    /// `dns`: every address behind the host's name is a target.
    #[default(Discover::None)]
    pub discover: Discover,
    #[serde(flatten)]
    pub access: Access,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Discover {
    None,
    Dns,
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
