//! Fetches one target's page, and its version where that helps.

use std::net::SocketAddr;
use std::time::Duration;

use crate::config::{Settings, Target};
use crate::engine::{Engine, PageError, Repair, ScrapeFailure, Scraped};
use crate::model::Nanos;
use crate::model::time::SECOND;
use crate::net::{self, Client, Fetched};
use crate::schema::Catalog;

/// Some client libraries rename samples when asked for OpenMetrics.
const ACCEPT: &str = "text/plain;version=0.0.4,*/*;q=0.1";
const MAX_VERSION_BYTES: usize = 4096;
const MAX_VERSION_CHARS: usize = 64;
const VERSION_TIMEOUT: Duration = Duration::from_secs(1);
/// A series that keeps resetting must not double the requests to its server.
const DOUBT_AT_MOST_EVERY: Nanos = 60 * SECOND;

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum ScrapeError {
    #[error(transparent)]
    Net(#[from] net::Error),
    #[error(transparent)]
    Page(#[from] PageError),
}

impl ScrapeError {
    pub fn reason(&self) -> &'static str {
        match self {
            Self::Net(error) => error.reason(),
            Self::Page(error) => error.reason(),
        }
    }

    /// The message, and for a closed port the switches that close it.
    pub fn explain(&self, catalog: &Catalog, server: Option<&str>) -> String {
        let schemas = catalog.schemas().iter().filter(|schema| server.is_none_or(|it| it == schema.server));
        let advice = schemas.filter_map(|schema| schema.closed_port_advice.as_deref());
        let advice = advice.filter(|_| *self == Self::Net(net::Error::Refused));
        advice.fold(self.to_string(), |text, advice| format!("{}. {advice}", text.trim_end_matches('.')))
    }
}

pub struct Scraper {
    client: Client,
    /// What precedes `/metrics` in the URL's path.
    base_path: String,
    is_loopback: bool,
    timeout: Duration,
    max_bytes: usize,
    may_ask_version: bool,
    /// Until a scrape fails or a series begins again, the same server is still there.
    has_asked_version: bool,
    /// Before this time, a series that begins again is not taken for a new server.
    next_doubt: Nanos,
}

impl Scraper {
    /// With an `address`, connects there, whatever the URL's host resolves to.
    pub fn new(settings: &Settings, target: &Target, address: Option<SocketAddr>) -> Self {
        let client = Client::new(&target.url, &target.access);
        let path = target.url.expose().path().trim_end_matches('/');
        Self {
            client: address.into_iter().fold(client, Client::connect_to),
            base_path: path.strip_suffix("/metrics").unwrap_or_default().to_owned(),
            is_loopback: address.map_or_else(|| net::is_loopback(&target.url), |to| to.ip().is_loopback()),
            timeout: settings.scrape.timeout,
            max_bytes: settings.limits.max_body_bytes,
            may_ask_version: settings.scrape.ask_version && target.version.is_none(),
            has_asked_version: false,
            next_doubt: 0,
        }
    }

    /// Fetches a page into `body` and gives it to the engine.
    pub async fn scrape(&mut self, engine: &mut Engine, body: &mut Vec<u8>) -> Result<Scraped, ScrapeError> {
        let fetched = self.fetch(body).await;
        let scraped = self.digest(engine, fetched, body, crate::model::clock::now())?;
        if let Some(path) = self.version_route(engine) {
            engine.report_version(self.version(&path).await);
        }
        Ok(scraped)
    }

    pub async fn fetch(&mut self, body: &mut Vec<u8>) -> Result<Fetched, net::Error> {
        self.client.get(None, ACCEPT, body, self.max_bytes, self.timeout).await
    }

    /// Tells the engine what came of a fetch.
    pub fn digest(
        &mut self,
        engine: &mut Engine,
        fetched: Result<Fetched, net::Error>,
        body: &[u8],
        now: Nanos,
    ) -> Result<Scraped, ScrapeError> {
        match fetched {
            Ok(page) => {
                let resets = engine.repairs().of(Repair::Reset);
                let scraped = engine.ingest(body, &page.content_type, now)?;
                if engine.repairs().of(Repair::Reset) > resets && now >= self.next_doubt {
                    (self.has_asked_version, self.next_doubt) =
                        (false, now.saturating_add(DOUBT_AT_MOST_EVERY));
                }
                Ok(scraped)
            }
            Err(error) => {
                let is_closed = self.is_loopback && error == net::Error::Refused;
                engine.handle_failure(if is_closed {
                    ScrapeFailure::NoServer
                } else {
                    ScrapeFailure::Inconclusive
                });
                if error != net::Error::Timeout && std::mem::take(&mut self.has_asked_version) {
                    engine.report_version(None);
                }
                Err(error.into())
            }
        }
    }

    /// Where to ask for the version, if that is due. Only a route that the schema names is ever asked.
    pub fn version_route(&self, engine: &Engine) -> Option<String> {
        let route = engine.recognition().schema.as_ref()?.version_path.as_deref()?;
        (self.may_ask_version && !self.has_asked_version).then(|| format!("{}{route}", self.base_path))
    }

    /// The version is only a hint, so no answer is no error.
    pub async fn version(&mut self, route: &str) -> Option<String> {
        self.has_asked_version = true;
        let (mut body, timeout) = (Vec::new(), self.timeout.min(VERSION_TIMEOUT));
        self.client.get(Some(route), "application/json", &mut body, MAX_VERSION_BYTES, timeout).await.ok()?;
        let answer: serde_json::Value = serde_json::from_slice(&body).ok()?;
        Some(answer.get("version")?.as_str()?.chars().take(MAX_VERSION_CHARS).collect())
    }
}
