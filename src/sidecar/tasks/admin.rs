//! The admin routes.

use std::net::SocketAddr;
use std::rc::Rc;
use std::time::Duration;

use http::{HeaderValue, Method, Request, Response, header};
use http_body_util::Either;
use hyper::body::Incoming;
use tokio::net::TcpListener;

use super::large_answers::{self, Answer, MetricsReaders};
use super::shared::Shared;
use super::{drain, flush};
use crate::model::drops::DropReason;
use crate::model::time::{InvalidDuration, parse_duration};
use crate::net::{self, Body};

const MAX_LISTED_TARGETS: usize = 20;

pub async fn listen(shared: Rc<Shared>, listener: TcpListener) {
    let max_connections = shared.settings(|settings| settings.limits.max_connections);
    let counting = shared.clone();
    let on_displaced = move || counting.count_drop(DropReason::TooManyConnections, 1);
    let readers = Rc::new(MetricsReaders::default());
    net::serve(listener, max_connections, on_displaced, move |request, peer| {
        route(shared.clone(), readers.clone(), request, peer)
    })
    .await;
}

async fn route(
    shared: Rc<Shared>,
    readers: Rc<MetricsReaders>,
    request: Request<Incoming>,
    peer: SocketAddr,
) -> Answer {
    let is_read = matches!(*request.method(), Method::GET | Method::HEAD);
    let response = match request.uri().path() {
        // Never anything else: a sidecar that is not ready takes the model's pod out of service.
        "/healthz" | "/readyz" if is_read => text(200, "ok"),
        "/status" if is_read => match large_answers::status(&shared).await {
            Ok(answer) => return answer,
            Err(_) => text(503, "no memory is left for this answer; try again, or raise limits.max_memory"),
        },
        "/metrics" if is_read => return readers.answer(shared, request.headers()),
        "/flush" if !peer.ip().is_loopback() => {
            text(403, "/flush is for loopback only; call it from inside the pod or host")
        }
        "/flush" if request.method() == Method::POST => match drain_limit(request.uri().query()) {
            Ok(limit) => flush_now(&shared, limit).await,
            Err(remedy) => text(400, &format!("drain is no time; {remedy}")),
        },
        "/flush" => wrong_method("POST"),
        "/healthz" | "/readyz" | "/status" | "/metrics" => wrong_method("GET, HEAD"),
        _ => text(404, "no such route; there are /healthz, /readyz, /status, /metrics and POST /flush"),
    };
    response.map(Either::Left)
}

fn text(status: u16, message: &str) -> Response<Body> {
    net::respond(status, "text/plain; charset=utf-8", format!("{message}\n"))
}

fn wrong_method(allowed: &'static str) -> Response<Body> {
    let mut response = text(405, &format!("this route takes {allowed}"));
    response.headers_mut().insert(header::ALLOW, HeaderValue::from_static(allowed));
    response
}

fn drain_limit(query: Option<&str>) -> Result<Option<Duration>, InvalidDuration> {
    let mut pairs =
        query.unwrap_or_default().split('&').map(|pair| pair.split_once('=').unwrap_or((pair, "")));
    let Some((_, limit)) = pairs.find(|(key, _)| *key == "drain") else { return Ok(None) };
    parse_duration(&percent_encoding::percent_decode_str(limit).decode_utf8_lossy()).map(Some)
}

async fn flush_now(shared: &Shared, drain_limit: Option<Duration>) -> Response<Body> {
    if shared.pipeline.borrow().setup().is_idle
        && let Some(error) = &shared.monitor.borrow().settings_error
    {
        return text(503, &format!("nothing is watched, since the settings are refused: {error}"));
    }
    if !shared.settings(|settings| settings.enabled) {
        return text(200, "nothing to flush: the sidecar is switched off");
    }
    let (status, mut lines) = match drain_limit {
        // A hook that fails can stop a shutdown, and the backend's state is no reason for that.
        Some(limit) => (200, drain::run(shared, limit).await),
        None => {
            flush::scrape_in_full(shared).await;
            let undelivered = flush::push_in_full(shared).await;
            if undelivered.is_empty() { (200, vec!["flushed".into()]) } else { (503, undelivered) }
        }
    };
    let pipeline = shared.pipeline.borrow();
    let down = pipeline.live_targets().filter_map(|target| {
        let failure = target.failure.as_ref()?;
        Some(format!("{} is down: {}", target.label, failure.message))
    });
    lines.extend(down.take(MAX_LISTED_TARGETS));
    text(status, &lines.join("\n"))
}
