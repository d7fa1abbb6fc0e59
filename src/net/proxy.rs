//! HTTP proxies, as the environment names them.

use http::{HeaderValue, StatusCode};
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::dial::{self, Stream, is_loopback};
use super::error::Error;
use super::tls;
use crate::config::{Tls, Url};

const MAX_ANSWER_BYTES: usize = 8192;
const WANTS_PASSWORD: &str = "wants a valid user:password in its URL (status 407)";

/// Holds `None` if the variable names no usable proxy. Every request then fails, since connecting
/// directly would hide the error.
#[derive(Clone)]
pub struct Proxy(Option<Intercept>);

impl Proxy {
    /// The proxy for `url`, if it has one. A proxy's loopback is not ours, so loopback is always direct.
    pub fn choose(url: &Url, grpc: bool, environment: impl Fn(&str) -> Option<String>) -> Option<Self> {
        if is_loopback(url) {
            return None;
        }
        let variable = |name: &str| {
            let values = [name, &name.to_lowercase()].map(&environment);
            values.into_iter().flatten().map(|value| value.trim().to_owned()).find(|value| !value.is_empty())
        };
        let address = if url.is_tls() {
            variable("HTTPS_PROXY")?
        } else if grpc {
            // gRPC's own libraries use HTTPS_PROXY for plain text too.
            variable("HTTP_PROXY").or_else(|| variable("HTTPS_PROXY"))?
        } else {
            variable("HTTP_PROXY")?
        };
        if is_exempt(url, &variable("NO_PROXY").unwrap_or_default()) {
            return None;
        }
        let proxy = Matcher::builder().all(address).build().intercept(url.expose());
        Some(Self(proxy.filter(|proxy| matches!(proxy.uri().scheme_str(), Some("http" | "https")))))
    }

    pub(super) fn authorization(&self) -> Option<&HeaderValue> {
        self.0.as_ref()?.basic_auth()
    }

    fn url(&self) -> Option<Url> {
        self.0.as_ref()?.uri().to_string().parse().ok()
    }

    fn error(&self, problem: &str) -> Error {
        let at = self.url().map(|url| format!("at {url} ")).unwrap_or_default();
        Error::Proxy(format!("{at}{problem}"))
    }

    /// For status 403 or 407, in answer to a request that the proxy was to pass on.
    pub(super) fn refused_request(&self, status: StatusCode) -> Error {
        if status == StatusCode::PROXY_AUTHENTICATION_REQUIRED {
            self.error(WANTS_PASSWORD)
        } else {
            self.error("refused the request with status 403, or passed on the backend's refusal")
        }
    }

    pub(super) async fn connect(&self) -> Result<Stream, Error> {
        let url = self.url().ok_or_else(|| self.error("is not an http:// or https:// URL"))?;
        let connect = async {
            let stream = dial::host(url.host(), url.port()).await?;
            if url.is_tls() {
                tls::handshake(stream, url.host(), &Tls::default(), None, tls::ALPN_HTTP1).await
            } else {
                Ok(stream)
            }
        };
        connect.await.map_err(|error| self.error(&format!("is out of reach ({})", error.reason())))
    }

    /// Asks the proxy for a `CONNECT` tunnel.
    pub(super) async fn tunnel(&self, to: &Url) -> Result<Stream, Error> {
        let mut stream = self.connect().await?;
        let authority = format!("{}:{}", to.expose().host().unwrap_or_default(), to.port());
        let mut request = format!("CONNECT {authority} HTTP/1.1\r\nHost: {authority}\r\n");
        if let Some(authorization) = self.authorization().and_then(|value| value.to_str().ok()) {
            request += &format!("Proxy-Authorization: {authorization}\r\n");
        }
        request += "\r\n";

        let dropped = |error| self.error(&format!("dropped the connection ({error})"));
        stream.write_all(request.as_bytes()).await.map_err(dropped)?;
        stream.flush().await.map_err(dropped)?;
        // Byte by byte, since an HTTP/2 server's first frame may follow at once.
        let mut answer = Vec::new();
        while !answer.ends_with(b"\r\n\r\n") && answer.len() < MAX_ANSWER_BYTES {
            answer.push(stream.read_u8().await.map_err(dropped)?);
        }
        let status = String::from_utf8_lossy(&answer).split_whitespace().nth(1).map(str::parse::<u16>);
        match status {
            Some(Ok(200..=299)) if answer.len() < MAX_ANSWER_BYTES => Ok(stream),
            Some(Ok(407)) => Err(self.error(WANTS_PASSWORD)),
            Some(Ok(status)) => Err(self.error(&format!("refused a tunnel with status {status}"))),
            _ => Err(self.error("does not answer in HTTP")),
        }
    }
}

/// Whether `NO_PROXY` lists the URL. hyper-util's matcher knows neither `host:port` entries nor that
/// `*` covers IP addresses, so such entries are rewritten for it first.
fn is_exempt(url: &Url, no_proxy: &str) -> bool {
    let port = format!(":{}", url.port());
    let entries = no_proxy.split([',', ' ']).map(|entry| match entry.strip_suffix(&port).unwrap_or(entry) {
        "*" => url.host(),
        entry => entry.trim_start_matches('*').trim_matches(['[', ']']),
    });
    let entries = entries.collect::<Vec<_>>().join(",");
    Matcher::builder().all("proxy").no(entries).build().intercept(url.expose()).is_none()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chosen(url: &str, grpc: bool, variables: &[(&str, &str)]) -> Option<String> {
        let environment =
            |name: &str| variables.iter().find(|(key, _)| *key == name).map(|(_, value)| value.to_string());
        let proxy = Proxy::choose(&url.parse().unwrap(), grpc, environment)?;
        Some(proxy.0.map_or("unusable".to_owned(), |proxy| proxy.uri().host().unwrap().to_owned()))
    }

    #[test]
    fn the_scheme_picks_the_variable_in_either_case() {
        let both = [("HTTP_PROXY", ""), ("http_proxy", "plain:1"), ("HTTPS_PROXY", "http://secure:1")];
        assert_eq!(chosen("http://backend.invalid", false, &both).unwrap(), "plain");
        for loopback in ["http://127.0.0.1:4318", "https://localhost", "http://[::1]:4317"] {
            assert_eq!(chosen(loopback, false, &both), None);
        }
        assert_eq!(chosen("https://backend.invalid", false, &both).unwrap(), "secure");
        assert_eq!(chosen("http://backend.invalid", false, &both[2..]), None);
        assert_eq!(chosen("http://backend.invalid", true, &both[2..]).unwrap(), "secure");
        assert_eq!(chosen("http://localhost", true, &both[2..]), None);
        assert_eq!(chosen("http://a.invalid", false, &[("HTTP_PROXY", "socks5://b:1")]).unwrap(), "unusable");
    }

    #[test]
    fn no_proxy_exempts_names_networks_ports_and_everything() {
        for (url, list, exempt) in [
            ("http://a.corp.invalid", "x, corp.invalid", true),
            ("http://a.corp.invalid", "*.corp.invalid", true),
            ("http://acorp.invalid", "corp.invalid", false),
            ("http://192.0.2.1:4318", "192.0.2.0/24", true),
            ("http://192.0.2.1:4318", "192.0.2.1:4318", true),
            ("http://192.0.2.1:4318", "192.0.2.1:4317", false),
            ("http://192.0.2.1:4318", "*", true),
            ("http://[2001:db8::1]:4318", "[2001:db8::1]:4318", true),
        ] {
            let variables = [("HTTP_PROXY", "proxy.invalid:1"), ("no_proxy", list)];
            assert_eq!(chosen(url, false, &variables).is_none(), exempt, "{url} with {list}");
        }
    }
}
