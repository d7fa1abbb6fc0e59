//! An HTTP/1.1 server whose answers a test dictates.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

pub struct Canned {
    /// `http://HOST:PORT`.
    pub url: String,
    paths: Arc<Mutex<Vec<String>>>,
}

impl Canned {
    /// `answer` gives a status and a body for a path, and for how often it was asked before.
    pub fn start(answer: impl Fn(&str, usize) -> (u16, String) + Send + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server =
            Self { url: format!("http://{}", listener.local_addr().unwrap()), paths: Arc::default() };
        let paths = server.paths.clone();
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let Some(path) = read_request(&stream) else { continue };
                let mut paths = paths.lock().unwrap();
                let (status, body) = answer(&path, paths.iter().filter(|asked| **asked == path).count());
                paths.push(path);
                let head =
                    format!("HTTP/1.1 {status} -\r\nconnection: close\r\ncontent-length: {}", body.len());
                stream.write_all(format!("{head}\r\n\r\n{body}").as_bytes()).ok();
            }
        });
        server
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
        self.paths.lock().unwrap().clone()
    }
}

fn read_request(stream: &TcpStream) -> Option<String> {
    let mut reader = BufReader::new(stream);
    let head: Vec<_> =
        reader.by_ref().lines().map_while(Result::ok).take_while(|it| !it.is_empty()).collect();
    let length = head.iter().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    reader.read_exact(&mut vec![0; length.unwrap_or(0)]).ok()?;
    Some(head.first()?.split(' ').nth(1)?.to_owned())
}

/// A URL that refuses connections while the socket lives.
pub fn refusing() -> (tokio::net::TcpSocket, String) {
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let url = format!("http://{}", socket.local_addr().unwrap());
    (socket, url)
}
