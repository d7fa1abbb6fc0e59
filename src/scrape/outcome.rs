//! What one request for a metrics page can bring.

use std::time::Duration;

use crate::engine::PageError;
use crate::net;
use crate::schema::Catalog;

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

    /// The message. For a closed port it adds the server's switches that close the port, or every
    /// server's if `server` is unknown.
    pub fn explain(&self, catalog: &Catalog, server: Option<&str>) -> String {
        let mut message = self.to_string();
        if *self != Self::Net(net::Error::Refused) {
            return message;
        }
        for schema in catalog.schemas() {
            if server.is_none_or(|server| server == schema.server)
                && let Some(advice) = &schema.closed_port_advice
            {
                message = format!("{}. {advice}", message.trim_end_matches('.'));
            }
        }
        message
    }
}
