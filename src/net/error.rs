//! Why a request failed.

use crate::budget::OverBudget;
use crate::model::text::Printable;

/// Every message is printable and free of secrets.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("connection refused; check that the server has started and listens on this port")]
    Refused,
    #[error("the host's name does not resolve ({0}); check its spelling and DNS")]
    Resolve(String),
    #[error("cannot connect ({0}); check the address and any firewall on the way")]
    Connect(String),
    #[error("TLS failed: {0}")]
    Tls(String),
    #[error("the proxy {0}; check HTTPS_PROXY and HTTP_PROXY, or list this host in NO_PROXY")]
    Proxy(String),
    #[error("{0}")]
    Credentials(String),
    #[error("the connection ended before the answer did ({0}); check that the server is running")]
    Dropped(String),
    #[error("the answer cannot be read ({0}); check the URL's scheme and port")]
    Protocol(String),
    #[error("a redirect {0}; set the URL to the final address")]
    Redirect(&'static str),
    #[error("HTTP status {status}; {remedy}", status = .0, remedy = status_remedy(*.0))]
    Status(u16),
    #[error("the answer is too large; check the URL, or raise limits.max_body_bytes")]
    TooLarge,
    #[error("no complete answer in time; check the server's load, or raise the timeout")]
    Timeout,
    #[error(
        "the page is too large or slow for the memory that is left; check the server, or raise limits.max_memory"
    )]
    OverBudget,
    #[error("the process has too many open files; raise its hard limit (ulimit -Hn)")]
    Descriptors,
}

impl Error {
    /// The `reason` under which it is counted.
    pub fn reason(&self) -> &'static str {
        match self {
            Self::Refused => "refused",
            Self::Resolve(_) => "dns",
            Self::Connect(_) => "connect",
            Self::Tls(_) => "tls",
            Self::Proxy(_) => "proxy",
            Self::Credentials(_) => "credentials",
            Self::Dropped(_) => "dropped",
            Self::Protocol(_) => "protocol",
            Self::Redirect(_) => "redirect",
            Self::Status(_) => "status",
            Self::TooLarge => "too_large",
            Self::Timeout => "timeout",
            Self::OverBudget => "memory_limit",
            Self::Descriptors => "open_files",
        }
    }
}

impl From<OverBudget> for Error {
    fn from(_: OverBudget) -> Self {
        Self::OverBudget
    }
}

impl From<hyper::Error> for Error {
    fn from(error: hyper::Error) -> Self {
        let mut root: &dyn std::error::Error = &error;
        while let Some(source) = root.source() {
            root = source;
        }
        let detail = Printable(&root.to_string()).to_string();
        // TLS 1.3 rejects a client certificate only after the handshake, so the error arrives here.
        // It is matched by its text, since HTTP/2 does not keep its type.
        if detail.contains("fatal alert") {
            Self::Tls(format!("{detail}; check tls.cert_file and tls.key_file"))
        } else if error.is_parse() {
            Self::Protocol(detail)
        } else {
            Self::Dropped(detail)
        }
    }
}

fn status_remedy(status: u16) -> &'static str {
    match status {
        401 | 403 => "check the credentials in headers, header_files or bearer_token_file",
        400 | 404 | 405 => "check the URL's path and port",
        503 => "wait, since the server may still be loading",
        _ => "see the server's log",
    }
}
