//! A server whose answers a test dictates.

use std::collections::BTreeMap;
use std::sync::Mutex;

use super::mock::{Answer, Mock};

pub struct Canned {
    /// `http://HOST:PORT`.
    pub url: String,
    mock: Mock,
}

impl Canned {
    /// `answer` gives a status and a body for a path, and for how often it was asked before.
    pub fn start(answer: impl Fn(&str, usize) -> (u16, String) + Send + 'static) -> Self {
        let shared = Mutex::new((answer, BTreeMap::<String, usize>::new()));
        let mock = Mock::start(move |request| {
            let (answer, asked) = &mut *shared.lock().unwrap();
            let times = asked.entry(request.path.clone()).or_default();
            let (status, body) = answer(&request.path, std::mem::replace(times, *times + 1));
            Answer::new(status, body)
        });
        Self { url: mock.url(), mock }
    }

    /// Serves `page(n)` at the nth request for `/metrics`, and takes any export to `/v1/metrics`.
    pub fn pages(page: impl Fn(usize) -> String + Send + 'static) -> Self {
        Self::start(move |path, nth| match path {
            "/metrics" => (200, page(nth)),
            "/v1/metrics" => (200, String::new()),
            _ => (404, String::new()),
        })
    }

    pub fn metrics_url(&self) -> String {
        format!("{}/metrics", self.url)
    }

    pub fn asked(&self) -> Vec<String> {
        self.mock.requests().into_iter().map(|request| request.path).collect()
    }
}

/// A URL that refuses connections while the socket lives.
pub fn refusing() -> (tokio::net::TcpSocket, String) {
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let url = format!("http://{}", socket.local_addr().unwrap());
    (socket, url)
}
