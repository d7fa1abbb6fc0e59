//! The two requests that discovery makes of the API server: to list pods, and to watch them.

use std::fmt;
use std::time::Duration;

use http::header::ACCEPT;
use http::{HeaderValue, Method};
use serde::Deserialize;
use tokio::sync::Mutex;

use super::exec::Credential;
use super::kubeconfig::Cluster;
use super::pod::Object;
use crate::config;
use crate::model::text::Printable;
use crate::net::{self, Body, Peer, Reply, percent_encoded};

/// A pod takes 5 to 30 kB of JSON.
const PODS_PER_PAGE: usize = 100;
const MAX_PAGES: usize = 2000;
const MAX_PAGE_BYTES: usize = 32 << 20;
const MAX_REFUSAL_BYTES: usize = 16 << 10;
const MAX_MESSAGE_CHARS: usize = 400;
const TIMEOUT: Duration = Duration::from_secs(30);

/// Which pods one list or watch is about.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Query {
    pub selector: Option<String>,
    /// `None` for all.
    pub namespace: Option<String>,
    pub node: Option<String>,
}

impl Query {
    /// One for each namespace, so that a Role in each is enough.
    pub fn all_of(settings: &config::Kubernetes) -> Vec<Self> {
        let within =
            |namespace| Self { selector: settings.selector.clone(), namespace, node: settings.node.clone() };
        match settings.namespaces.as_slice() {
            [] => vec![within(None)],
            namespaces => namespaces.iter().cloned().map(Some).map(within).collect(),
        }
    }

    fn path(&self, more: &[(&str, Option<&str>)]) -> String {
        let scope = self.namespace.as_ref().map(|name| format!("namespaces/{}/", percent_encoded(name)));
        let node = self.node.as_ref().map(|node| format!("spec.nodeName={node}"));
        let own = [("labelSelector", self.selector.as_deref()), ("fieldSelector", node.as_deref())];
        let given = own
            .iter()
            .chain(more)
            .filter_map(|(name, value)| Some(format!("{name}={}", percent_encoded((*value)?))));
        format!("/api/v1/{}pods?{}", scope.unwrap_or_default(), given.collect::<Vec<_>>().join("&"))
    }
}

impl fmt::Display for Query {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { selector, namespace, node } = self.clone();
        let namespaces = Vec::from_iter(namespace);
        formatter.write_str(&config::Kubernetes { selector, namespaces, node, ..Default::default() }.pods())
    }
}

/// Every message reads "cause; remedy", and is printable and free of secrets.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{}", Printable(.0))]
    Kubeconfig(String),
    #[error("the API server at {server} cannot be reached: {cause}")]
    Net { server: config::Url, cause: net::Error },
    #[error("the API server answers {code} ({}); {}", Printable(message), remedy(*code))]
    Refused { code: u16, message: String },
    #[error("the API server's answer cannot be read ({}); check its address and its health", Printable(.0))]
    Unreadable(String),
}

fn remedy(code: u16) -> &'static str {
    match code {
        400 | 422 => "check kubernetes.selector, which is written as for `kubectl get pods -l`",
        401 => "log in again, or check the token or client certificate",
        403 => {
            "grant this account `list` and `watch` on pods, by a ClusterRole, or by a Role in each of \
             kubernetes.namespaces"
        }
        404 => "check the address in the kubeconfig",
        _ => "check the API server's health",
    }
}

/// The body of a refusal, and the object of a watch's `ERROR` event.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Status {
    pub code: u16,
    message: String,
}

impl From<Status> for Error {
    fn from(Status { code, message }: Status) -> Self {
        // A semicolon would be taken for the start of the remedy.
        Self::Refused { code, message: message.replace("; ", ", ").chars().take(MAX_MESSAGE_CHARS).collect() }
    }
}

#[derive(Deserialize)]
struct List {
    metadata: ListMetadata,
    items: Option<Vec<Object>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ListMetadata {
    resource_version: String,
    r#continue: Option<String>,
}

/// Where a list may come from.
#[derive(Clone, Copy, PartialEq)]
pub enum Freshness {
    Latest,
    /// The API server's cache, which may lag, and is not paged.
    Cached,
}

/// The kubeconfig or the service account's files are read for each request, so a rotation is never missed.
#[derive(Default)]
pub struct Api {
    /// What the kubeconfig's `exec` plugin last printed. It is kept until the API server refuses it.
    credential: Mutex<Option<Credential>>,
}

impl Api {
    /// Gives each pod to `take`, a page at a time. Returns the resource version from which to watch.
    pub async fn list(
        &self,
        query: &Query,
        freshness: Freshness,
        mut take: impl FnMut(Object),
    ) -> Result<String, Error> {
        let limit = PODS_PER_PAGE.to_string();
        let mut next_page: Option<String> = None;
        let mut body = Vec::new();
        for _ in 0..MAX_PAGES {
            let version = (freshness == Freshness::Cached && next_page.is_none()).then_some("0");
            let paging =
                [("limit", Some(&*limit)), ("continue", next_page.as_deref()), ("resourceVersion", version)];
            let mut reply = self.get(&query.path(&paging)).await?;
            let read = in_time(reply.read(&mut body, MAX_PAGE_BYTES)).await;
            read.map_err(|error| Error::Unreadable(error.reason().replace('_', " ")))?;
            let List { metadata, items } =
                serde_json::from_slice(&body).map_err(|error| Error::Unreadable(error.to_string()))?;
            items.into_iter().flatten().for_each(&mut take);
            next_page = metadata.r#continue.filter(|token| !token.is_empty());
            if next_page.is_none() {
                return Ok(metadata.resource_version);
            }
        }
        Err(Error::Unreadable(format!("its list has over {MAX_PAGES} pages")))
    }

    /// The body has a line for each change since `version`. The API server ends it after `duration`.
    pub async fn watch(&self, query: &Query, version: &str, duration: Duration) -> Result<Reply, Error> {
        self.get(&query.path(&[
            ("watch", Some("true")),
            ("resourceVersion", Some(version)),
            ("allowWatchBookmarks", Some("true")),
            ("timeoutSeconds", Some(&duration.as_secs().to_string())),
        ]))
        .await
    }

    async fn get(&self, path: &str) -> Result<Reply, Error> {
        match self.get_once(path).await {
            Err(Error::Refused { code: 401, .. }) if self.credential.lock().await.take().is_some() => {
                self.get_once(path).await
            }
            result => result,
        }
    }

    async fn get_once(&self, path: &str) -> Result<Reply, Error> {
        let mut peer = self.peer().await.map_err(Error::Kubeconfig)?;
        let server = peer.url().clone();
        // A gateway may serve a cluster under a path.
        let path = format!("{}{path}", server.expose().path().trim_end_matches('/'));
        let headers = [(ACCEPT, HeaderValue::from_static("application/json"))];
        let mut reply = match in_time(peer.send(Method::GET, Some(&path), &headers, Body::default())).await {
            Ok(reply) if reply.status.is_success() => return Ok(reply),
            Ok(refusal) => refusal,
            Err(cause) => return Err(Error::Net { server, cause }),
        };
        // The code alone will do, if the body cannot be read.
        let mut body = Vec::new();
        in_time(reply.read(&mut body, MAX_REFUSAL_BYTES)).await.ok();
        let message = match serde_json::from_slice::<Status>(&body) {
            Ok(status) => peer.redact(&status.message),
            Err(_) => reply.status.canonical_reason().unwrap_or_default().to_owned(),
        };
        Err(Status { code: reply.status.as_u16(), message }.into())
    }

    async fn peer(&self) -> Result<Peer, String> {
        let mut cluster = Cluster::find(|name| std::env::var(name).ok())?;
        if let Some(plugin) = &cluster.plugin {
            let mut kept = self.credential.lock().await;
            let credential = match kept.take() {
                Some(credential) => credential,
                None => plugin.run().await?,
            };
            cluster.log_in(kept.insert(credential));
        }
        Ok(Peer::new(&cluster.server, &cluster.access).with_inline_tls(cluster.tls).via(cluster.proxy))
    }
}

async fn in_time<T>(step: impl Future<Output = Result<T, net::Error>>) -> Result<T, net::Error> {
    tokio::time::timeout(TIMEOUT, step).await.unwrap_or(Err(net::Error::Timeout))
}
