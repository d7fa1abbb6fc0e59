//! What one request for a metrics page can bring.

use std::time::Duration;

use crate::engine::PageError;
use crate::net;
use crate::schema::{Catalog, Schema};

/// A request that has ended. Its page has not been parsed yet.
#[derive(Debug, Clone)]
pub struct Scrape<'a> {
    pub page: Result<Page<'a>, net::Error>,
    pub took: Duration,
}

#[derive(Debug, Clone, Copy)]
pub struct Page<'a> {
    pub body: &'a [u8],
    pub content_type: &'a str,
}

impl<'a> Scrape<'a> {
    /// For a page that is already at hand, such as a recorded one.
    pub fn of_page(body: &'a [u8], content_type: &'a str) -> Self {
        Self { page: Ok(Page { body, content_type }), took: Duration::ZERO }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum ScrapeError {
    #[error(transparent)]
    Net(#[from] net::Error),
    #[error(transparent)]
    Page(#[from] PageError),
}

impl ScrapeError {
    /// A value for a counter's attribute.
    pub fn reason(&self) -> &'static str {
        match self {
            Self::Net(error) => error.reason(),
            Self::Page(error) => error.reason(),
        }
    }

    /// The message. It adds what the schemas advise on a closed port, or a wrong port or path: the server's, or
    /// every server's if `server` is unknown.
    pub fn explain(&self, catalog: &Catalog, server: Option<&str>) -> String {
        let mut message = self.to_string();
        for schema in catalog.schemas() {
            if server.is_none_or(|server| server == schema.server)
                && let Some(advice) = self.advice_of(schema)
            {
                message = format!("{}. {advice}", message.trim_end_matches('.'));
            }
        }
        message
    }

    fn advice_of(&self, schema: &Schema) -> Option<String> {
        match self {
            Self::Net(net::Error::Refused) => schema.closed_port_advice.clone(),
            Self::Net(net::Error::Status(400 | 404)) | Self::Page(PageError::Foreign(_)) => {
                path_advice(schema).or_else(|| port_advice(schema))
            }
            // As from a gRPC port.
            Self::Net(net::Error::Protocol(_)) => port_advice(schema),
            _ => None,
        }
    }
}

fn path_advice(schema: &Schema) -> Option<String> {
    let path = schema.metrics_path.as_ref()?;
    let switches = schema.facts.switches.iter().filter(|switch| switch.main);
    let switches: String = switches.map(|switch| format!(" {}", switch.advice)).collect();
    Some(format!("{} has its page at {path}.{switches}", schema.facts.title))
}

fn port_advice(schema: &Schema) -> Option<String> {
    Some(format!("{} has its page on port {}, not on its API's.", schema.facts.title, schema.metrics_port?))
}
