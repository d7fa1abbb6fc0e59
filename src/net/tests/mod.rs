mod access;
mod fetching;
mod serving;

use std::net::SocketAddr;
use std::rc::Rc;
use std::time::Duration;

use super::testing::{self, Log};
use super::{Client, Error, respond};
use crate::config::Access;

const LONG: Duration = Duration::from_secs(60);
const CAP: usize = 2 << 20;

fn client(url: &str, access: &Access) -> Client {
    Client::new(&url.parse().unwrap(), access)
}

fn plain(address: SocketAddr) -> Client {
    client(&format!("http://{address}/metrics"), &Access::default())
}

async fn get(client: &mut Client, path: Option<&str>) -> Result<String, Error> {
    let mut body = b"left over".to_vec();
    let result = client.get(path, "text/plain", &mut body, CAP, LONG).await;
    assert!(result.is_ok() || (body.is_empty() && body.capacity() <= 64 << 10));
    result.map(|_| String::from_utf8(body).unwrap())
}

/// Answers with the path that was asked for, but redirects `/dir/go?X` to `X` and `/loop` to itself.
async fn echo() -> (SocketAddr, Log<(http::HeaderMap, SocketAddr)>) {
    let log = Log::default();
    let seen = Rc::clone(&log);
    let address = testing::http(move |request, peer| {
        seen.borrow_mut().push((request.headers().clone(), peer));
        let target = request.uri().to_string();
        let location = target.strip_prefix("/dir/go?").or((target == "/loop").then_some("/loop"));
        let mut response = respond(if location.is_some() { 307 } else { 200 }, "text/x", target.clone());
        response.headers_mut().extend(location.map(|to| (http::header::LOCATION, to.parse().unwrap())));
        async { response }
    });
    (address.await, log)
}
