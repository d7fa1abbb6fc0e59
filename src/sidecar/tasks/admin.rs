//! The admin routes.

use std::net::SocketAddr;
use std::rc::Rc;

use http::{HeaderValue, Method, Request, Response, header};
use hyper::body::Incoming;
use tokio::net::TcpListener;
use tokio::time::Instant;

use super::flush;
use super::shared::Shared;
use crate::config::Layout;
use crate::model::clock;
use crate::model::drops::DropReason;
use crate::net::{self, Body};
use crate::prom;

pub async fn listen(shared: Rc<Shared>, listener: TcpListener) {
    let (max_connections, counting) = (shared.settings(|it| it.limits.max_connections), shared.clone());
    let on_displaced = move || counting.count_drop(DropReason::TooManyConnections, 1);
    net::serve(listener, max_connections, on_displaced, move |request, peer| {
        route(shared.clone(), request, peer)
    })
    .await;
}

async fn route(shared: Rc<Shared>, request: Request<Incoming>, peer: SocketAddr) -> Response<Body> {
    let is_read = matches!(*request.method(), Method::GET | Method::HEAD);
    match request.uri().path() {
        // Never anything else: a sidecar that is not ready takes the model's pod out of service.
        "/healthz" | "/readyz" if is_read => text(200, "ok"),
        "/status" if is_read => match serde_json::to_string_pretty(&shared.status()) {
            Ok(json) => net::respond(200, "application/json", json + "\n"),
            Err(error) => text(500, &error.to_string()),
        },
        "/metrics" if is_read => {
            net::respond(200, "text/plain; version=0.0.4; charset=utf-8", metrics(&shared))
        }
        "/flush" if !peer.ip().is_loopback() => {
            text(403, "/flush is for loopback only; call it from inside the pod or host")
        }
        "/flush" if request.method() == Method::POST => flush_now(&shared).await,
        "/flush" => wrong_method("POST"),
        "/healthz" | "/readyz" | "/status" | "/metrics" => wrong_method("GET, HEAD"),
        _ => text(404, "no such route; there are /healthz, /readyz, /status, /metrics and POST /flush"),
    }
}

fn text(status: u16, message: &str) -> Response<Body> {
    net::respond(status, "text/plain; charset=utf-8", format!("{message}\n"))
}

fn wrong_method(allowed: &'static str) -> Response<Body> {
    let mut response = text(405, &format!("this route takes {allowed}"));
    response.headers_mut().insert(header::ALLOW, HeaderValue::from_static(allowed));
    response
}

fn metrics(shared: &Shared) -> String {
    let (mut page, now) = (prom::Page::default(), clock::now());
    page.add(&shared.health(shared.status(), now));
    let pipeline = shared.pipeline.borrow();
    let layout = if pipeline.only_server_layout() { Layout::Server } else { Layout::Explicit };
    pipeline.live_targets().for_each(|watched| page.add(&watched.engine.snapshot(layout, now)));
    page.finish()
}

async fn flush_now(shared: &Shared) -> Response<Body> {
    let (enabled, to_scrape, to_push) =
        shared.settings(|it| (it.enabled, it.scrape.timeout, it.export.shutdown_timeout));
    if let Some(error) =
        shared.settings_error.borrow().as_ref().filter(|_| shared.pipeline.borrow().setup().is_idle)
    {
        return text(503, &format!("nothing is watched, since the settings are refused: {error}"));
    }
    if !enabled {
        return text(200, "nothing to flush: the sidecar is switched off");
    }
    // One scrape may be under way, and ours follows it.
    flush::scrape_all(shared, to_scrape * 2).await;
    let undelivered = flush::push_all(shared, Instant::now() + to_push).await;
    let pipeline = shared.pipeline.borrow();
    let down = pipeline
        .live_targets()
        .filter_map(|it| Some(format!("{} is down: {}", it.label, it.failure.as_ref()?.1)));
    let (status, verdict) =
        if undelivered.is_empty() { (200, vec!["flushed".into()]) } else { (503, undelivered) };
    text(status, &verdict.into_iter().chain(down.take(20)).collect::<Vec<_>>().join("\n"))
}
