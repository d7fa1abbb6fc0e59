//! What must hold between keys, and the values that depend on others.

use std::collections::BTreeMap;
use std::fmt::Display;

use config::{Value, ValueKind};

use super::auth::{check_cloud_limits, complete_auth};
use super::diagnostics::{Diagnostics, InvalidValue};
use super::environment::Environment;
use super::key::Key;
use super::settings::{
    Access, Destination, Discover, Kubernetes, METRICS_PATH, Protocol, Settings, TRACES_PATH, Target,
};
use super::sources::otel;
use super::url::Url;
use super::validate::{is_nil, origin_of};

const MIN_USEFUL_MEMORY: usize = 16 << 20;
const MAX_BOUNDS: usize = 256;
const GRPC_ENDPOINT: &str = "http://127.0.0.1:4317";

/// `tree` is the validated one from which `settings` came.
pub fn apply(settings: &mut Settings, tree: &Value, env: &Environment, diagnostics: &Diagnostics) {
    let root = Given { key: Key::default(), value: Some(tree), origin: origin_of(tree), diagnostics };
    let targets = root.get("targets");
    for (target, given) in settings.targets.iter().zip(targets.items()) {
        check_access(&target.access, &given);
        check_kubernetes(target, &given);
    }
    for (exporter, given) in settings.exporters.iter_mut().zip(root.get("exporters").items()) {
        let destination = &mut exporter.destination;
        if destination.protocol == Protocol::Grpc && !given.get("endpoint").is_set() {
            destination.endpoint = Url::from_static(GRPC_ENDPOINT);
        }
        complete_endpoint(destination, METRICS_PATH, &given, env);
        check_access(&destination.access, &given);
        complete_auth(destination, "monitoring", &given, env);
        if exporter.events && exporter.events_destination().is_none() {
            given.get("events").error(
                "needs an endpoint that ends in /v1/metrics, beside which /v1/logs is found; \
                 set events_endpoint, or set it to false",
            );
        }
    }
    complete_forward(&mut settings.spans.forward, &root.get("spans").get("forward"), env);
    check_cloud_limits(settings, &root);
    check_distinct_targets(&settings.targets, &targets);
    check_distinct_listeners(settings, &root);
    leave_port_to_target(settings, &root.get("admin").get("listen"));
    check_buckets(&settings.metrics.buckets, &root.get("metrics").get("buckets"));
    check_objectives(&root.get("objectives"));
    if settings.limits.max_memory.is_some_and(|bytes| bytes < MIN_USEFUL_MEMORY) {
        root.get("limits")
            .get("max_memory")
            .warn("is less than the process itself needs; write a size with its unit, such as 128MiB");
    }
}

/// What the user wrote for one key. It tells a default from a set value, and gives a message its origin.
pub(super) struct Given<'a> {
    key: Key,
    value: Option<&'a Value>,
    /// The parent's, if the key is absent.
    origin: &'a str,
    diagnostics: &'a Diagnostics,
}

impl<'a> Given<'a> {
    pub fn get(&self, name: &str) -> Self {
        let value = match self.kind() {
            ValueKind::Table(entries) => entries.get(name),
            _ => None,
        };
        self.nested(self.key.child(name), value)
    }

    /// One for each item of the deserialised list. Nil items are not in that, but count in the indices shown.
    pub fn items(&self) -> Vec<Self> {
        let ValueKind::Array(items) = self.kind() else { return Vec::new() };
        let present = items.iter().enumerate().filter(|(_, item)| !is_nil(item));
        present.map(|(index, item)| self.nested(self.key.item(index), Some(item))).collect()
    }

    fn nested(&self, key: Key, value: Option<&'a Value>) -> Self {
        Self { key, value, origin: value.map_or(self.origin, origin_of), diagnostics: self.diagnostics }
    }

    fn kind(&self) -> &'a ValueKind {
        self.value.map_or(&ValueKind::Nil, |value| &value.kind)
    }

    /// The settings then hold the default, from which no rule should conclude anything.
    fn is_refused(&self) -> bool {
        self.diagnostics.is_refused(&self.key)
    }

    /// Whether it was given a value, valid or not.
    pub fn is_set(&self) -> bool {
        !matches!(self.kind(), ValueKind::Nil) || self.is_refused()
    }

    /// Whether the key is there, even as null.
    pub fn is_written(&self) -> bool {
        self.value.is_some()
    }

    fn has_keys_set(&self) -> bool {
        matches!(self.kind(), ValueKind::Table(entries) if entries.keys().any(|name| self.get(name).is_set()))
    }

    pub fn error(&self, problem: impl Display) {
        self.diagnostics.error(&self.key, self.origin, problem);
    }

    pub fn warn(&self, problem: &str) {
        self.diagnostics.warn(&self.key, self.origin, problem);
    }
}

/// Two URLs that differ only in a user name or a password lead to one server.
fn check_distinct_targets(targets: &[Target], given: &Given<'_>) {
    if targets.is_empty() {
        given.warn("is empty, so nothing is scraped; list a server's metrics page");
    }
    let mut first_with_url = BTreeMap::new();
    for (target, given) in targets.iter().zip(given.items()) {
        let url = given.get("url");
        if url.is_refused() {
            continue;
        }
        let first = first_with_url.entry(target.distinct_name()).or_insert(given.key.clone());
        if *first != given.key {
            url.error(format!("{} is also {first}, and would be counted twice; keep one", target.url));
        }
    }
}

fn check_kubernetes(target: &Target, given: &Given<'_>) {
    let section = given.get("kubernetes");
    if target.discover == Discover::Kubernetes {
        if target.kubernetes.selector.is_none() {
            section.get("selector").warn("is not set, so every pod is scraped; write one, such as app=vllm");
        }
    } else if target.kubernetes != Kubernetes::default() && !given.get("discover").is_refused() {
        section.warn("has no effect; set the target's discover to kubernetes");
    }
}

fn check_distinct_listeners(settings: &Settings, root: &Given<'_>) {
    let Some(address) = &settings.spans.listen else { return };
    let takes_free_port = address.ends_with(":0");
    let is_shared = settings.admin.listen.as_ref() == Some(address);
    if is_shared && !takes_free_port && !root.get("admin").get("listen").is_refused() {
        root.get("spans").get("listen").error("is also admin.listen; give it a port of its own");
    }
}

/// The sidecar starts first, so a server on its default port would never get that.
fn leave_port_to_target(settings: &mut Settings, listen: &Given<'_>) {
    let Some(address) = settings.admin.listen.as_ref().filter(|_| !listen.is_set()) else { return };
    let has_port = |url: &Url| {
        matches!(url.host(), "127.0.0.1" | "localhost" | "0.0.0.0")
            && address.ends_with(&format!(":{}", url.port()))
    };
    if settings.targets.iter().any(|target| has_port(&target.url)) {
        listen.warn("is off, since a target has its default port; choose another, or nothing can flush");
        settings.admin.listen = None;
    }
}

fn check_buckets(buckets: &BTreeMap<String, Vec<f64>>, given: &Given<'_>) {
    for (name, bounds) in buckets {
        if bounds.len() > MAX_BOUNDS {
            given.get(name).error(format!("has {} bounds; keep {MAX_BOUNDS} at most", bounds.len()));
        } else if !bounds.is_sorted_by(|lower, upper| lower < upper) {
            given.get(name).error("is out of order; list each bound once, from the least to the greatest");
        }
    }
}

fn check_objectives(given: &Given<'_>) {
    let mut first_with_name = BTreeMap::new();
    for objective in given.items() {
        if !["ttft", "tpot", "duration"].iter().any(|limit| objective.get(limit).is_set()) {
            objective.error("has no limit; set ttft, tpot or duration, such as `ttft: 500ms`");
        }
        let name = objective.get("name");
        let ValueKind::String(text) = name.kind() else { continue };
        let first = first_with_name.entry(text).or_insert(objective.key.clone());
        if *first != objective.key {
            name.error(format!("is also the name of {first}; give each a name of its own"));
        }
    }
}

fn check_access(access: &Access, given: &Given<'_>) {
    let tls = given.get("tls");
    for (half, other_half) in [("cert_file", "key_file"), ("key_file", "cert_file")] {
        if tls.get(half).is_set() && !tls.get(other_half).is_set() {
            tls.get(half).error(format!("is half of a client certificate; set {other_half} too"));
        }
    }

    // A header has one value, whichever key sets it.
    let mut set_by = BTreeMap::new();
    for name in access.headers.keys() {
        set_by.insert(name.as_str(), format!("headers.{name}"));
    }
    for name in access.header_files.keys() {
        if let Some(other) = set_by.insert(name, format!("header_files.{name}")) {
            given.get("header_files").get(name).error(format!("sets the same header as {other}; keep one"));
        }
    }
    if access.bearer_token_file.is_some()
        && let Some(other) = set_by.get("authorization")
    {
        given.get("bearer_token_file").error(format!("sets the same header as {other}; keep one"));
    }
}

fn complete_forward(forward: &mut Option<Destination>, given: &Given<'_>, env: &Environment) {
    // Forwarding is off by default, and `{}` leaves it so.
    if !given.has_keys_set() {
        *forward = None;
    }
    let Some(destination) = forward else { return };
    if !given.get("endpoint").is_set() {
        given.get("endpoint").error("is missing; write the URL to which spans are passed on");
    }
    complete_endpoint(destination, TRACES_PATH, given, env);
    check_access(&destination.access, given);
    complete_auth(destination, "xray", given, env);
}

/// Turns the base URL that was given into the whole one, and warns of likely errors in it.
fn complete_endpoint(destination: &mut Destination, signal_path: &str, given: &Given<'_>, env: &Environment) {
    let endpoint = given.get("endpoint");
    if let ValueKind::String(text) = endpoint.kind() {
        let whole_url = if otel::is_endpoint_variable(endpoint.origin) {
            otel::whole_url(endpoint.origin, text, destination.protocol, env, given.diagnostics)
        } else {
            with_signal_path(destination, signal_path, given)
        };
        match whole_url {
            Ok(url) => destination.endpoint = url,
            Err(problem) => return endpoint.error(problem),
        }
    } else if destination.protocol != Protocol::Grpc {
        return;
    }
    match (destination.protocol, destination.endpoint.port()) {
        (Protocol::Grpc, 4318) => {
            endpoint.warn("port 4318 usually takes HTTP; for the protocol grpc, use 4317");
        }
        (Protocol::HttpProtobuf | Protocol::HttpJson, 4317) => {
            endpoint.warn("port 4317 usually takes gRPC; set the protocol to grpc, or use 4318");
        }
        _ => {}
    }
    if !destination.endpoint.is_tls() && given.get("tls").has_keys_set() {
        given.get("tls").warn("has no effect on an http:// endpoint; begin the endpoint with https://");
    }
}

fn with_signal_path(
    destination: &Destination,
    signal_path: &str,
    given: &Given<'_>,
) -> Result<Url, InvalidValue> {
    let url = &destination.endpoint;
    if destination.protocol == Protocol::Grpc || *given.get("append_path").kind() == ValueKind::Boolean(false)
    {
        return Ok(url.clone());
    }
    let path = url.path().trim_end_matches('/');
    if path.ends_with(signal_path) { url.with_path(path) } else { url.join(signal_path) }
}
