//! What must hold between keys, and the values that depend on others.

use std::collections::BTreeMap;

use serde_json::{Map, Value};

use super::defaults::GRPC_ENDPOINT;
use super::kind::child;
use super::mistakes::Findings;
use super::tree::{Node, Source, Typed};
use super::{Environment, Settings, Target, Url, otel};

pub const METRICS_PATH: &str = "/v1/metrics";
pub const TRACES_PATH: &str = "/v1/traces";

pub type Rule = fn(&mut Checked<'_>);

/// A section whose keys have each been checked alone.
pub struct Checked<'a> {
    pub values: &'a mut Map<String, Value>,
    pub node: &'a Node,
    pub key: &'a str,
    pub env: &'a Environment,
    pub findings: &'a mut Findings,
}

impl Checked<'_> {
    fn source(&self, dotted: &str) -> Source {
        dotted.split('.').fold(self.node, Node::within).source.clone()
    }

    fn mistake(&mut self, dotted: &str, problem: &str) {
        self.findings.mistake(&child(self.key, dotted), &self.source(dotted), problem);
    }

    fn warn(&mut self, dotted: &str, problem: &str) {
        self.findings.warn(&child(self.key, dotted), &self.source(dotted), problem);
    }

    fn text(&self, name: &str) -> Option<&str> {
        self.values.get(name).and_then(Value::as_str)
    }

    fn is_grpc(&self) -> bool {
        self.text("protocol") == Some("grpc")
    }
}

/// Targets are told apart by their URLs as shown, so two may not differ in a secret alone.
pub fn distinct_targets(root: &mut Checked<'_>) {
    let Some(Value::Array(targets)) = root.values.get("targets") else { return };
    if targets.is_empty() {
        return root.warn("targets", "is empty, so nothing is scraped; list a server's metrics page");
    }
    let urls: Vec<Option<Url>> = targets
        .iter()
        .map(|target| match target.as_object()?.get("url") {
            Some(url) => url.as_str()?.parse().ok(),
            None => Some(Target::default().url),
        })
        .collect();
    // Empty items have no value, but count in the indices that people see.
    let Typed::List(items) = &root.node.within("targets").typed else { return };
    let indices = items.iter().enumerate().filter(|(_, item)| !matches!(item.typed, Typed::Nothing));
    let mut seen = BTreeMap::new();
    for ((index, _), url) in indices.zip(urls) {
        let Some(url) = url else { continue };
        let first = *seen.entry(url.to_string()).or_insert(index);
        if first != index {
            let problem = format!("{url} is also targets.{first}, and would be counted twice; keep one");
            root.mistake(&format!("targets.{index}.url"), &problem);
        }
    }
}

pub fn distinct_listeners(root: &mut Checked<'_>) {
    let listen = |section: &str| root.values.get(section).and_then(|section| section.get("listen"));
    let default = Settings::default().admin.listen;
    let admin = listen("admin").map_or(default.as_deref(), Value::as_str);
    if admin.is_some_and(|admin| !admin.ends_with(":0")) && admin == listen("spans").and_then(Value::as_str) {
        root.mistake("spans.listen", "is also admin.listen; give it a port of its own");
    }
}

pub fn certificate_with_key(tls: &mut Checked<'_>) {
    for (given, needed) in [("cert_file", "key_file"), ("key_file", "cert_file")] {
        if tls.values.contains_key(given) && !tls.values.contains_key(needed) {
            tls.mistake(given, &format!("is half of a client certificate; set {needed} too"));
        }
    }
}

pub fn one_value_a_header(access: &mut Checked<'_>) {
    let names = |map: &'static str| {
        let entries = access.values.get(map).and_then(Value::as_object).into_iter().flatten();
        entries.map(move |(name, _)| (name.clone(), child(map, name)))
    };
    let token =
        access.text("bearer_token_file").map(|_| ("authorization".into(), "bearer_token_file".into()));
    let all: Vec<(String, String)> = names("headers").chain(names("header_files")).chain(token).collect();
    let mut seen = BTreeMap::new();
    for (name, key) in &all {
        if let Some(other) = seen.insert(name, key) {
            access.mistake(key, &format!("sets the same header as {other}; keep one"));
        }
    }
}

pub fn metrics_endpoint(exporter: &mut Checked<'_>) {
    if exporter.is_grpc() {
        exporter.values.entry("endpoint").or_insert(GRPC_ENDPOINT.into());
    }
    finish_endpoint(exporter, METRICS_PATH);
}

pub fn traces_endpoint(forward: &mut Checked<'_>) {
    if !forward.values.contains_key("endpoint") {
        forward.mistake("endpoint", "is missing; write the URL to which spans are passed on");
    }
    finish_endpoint(forward, TRACES_PATH);
}

fn finish_endpoint(destination: &mut Checked<'_>, signal_path: &str) {
    let url = match whole_url(destination, signal_path) {
        None => return,
        Some(Err(problem)) => return destination.mistake("endpoint", &problem),
        Some(Ok(url)) => url,
    };
    match (destination.text("protocol"), url.port()) {
        (Some("grpc"), 4318) => {
            destination.warn("endpoint", "port 4318 usually takes HTTP; for the protocol grpc, use 4317");
        }
        (None | Some("http/protobuf" | "http/json"), 4317) => {
            destination
                .warn("endpoint", "port 4317 usually takes gRPC; set the protocol to grpc, or use 4318");
        }
        _ => {}
    }
    if !url.is_tls()
        && destination.values.get("tls").and_then(Value::as_object).is_some_and(|tls| !tls.is_empty())
    {
        destination.warn("tls", "has no effect on an http:// endpoint; begin the endpoint with https://");
    }
    destination.values.insert("endpoint".to_owned(), url.expose().to_string().into());
}

fn whole_url(destination: &mut Checked<'_>, signal_path: &str) -> Option<Result<Url, String>> {
    let (text, grpc) = (destination.text("endpoint")?.to_owned(), destination.is_grpc());
    Some(match destination.source("endpoint") {
        Source::Variable(name) if [otel::GENERIC_ENDPOINT, otel::METRICS_ENDPOINT].contains(&&*name) => {
            let url = otel::endpoint(&text, grpc, destination.env, destination.findings);
            if grpc || &*name == otel::METRICS_ENDPOINT {
                url
            } else {
                url.and_then(|url| url.join(signal_path))
            }
        }
        _ if grpc || destination.values.get("append_path") == Some(&Value::Bool(false)) => text.parse(),
        _ => text.parse().and_then(|url: Url| {
            url.join(if url.path().trim_end_matches('/').ends_with(signal_path) { "" } else { signal_path })
        }),
    })
}
