//! A Kubernetes API server that lists and watches the pods that a test gives it.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, SystemTime};

use serde_json::{Value, json};
use tempfile::TempDir;

use super::mock::{Answer, Mock, Request};
use super::server::Server;

pub const TARGETS: &str = "targets=[{url: 'pod:1', discover: kubernetes, kubernetes: {selector: app=vllm}}]";
pub const LONG_AGO: &str = "2020-01-01T00:00:00Z";
const PODS_PER_PAGE: usize = 2;

#[derive(Default)]
pub struct State {
    pods: BTreeMap<String, Value>,
    /// The resource version of each is its position, from 1.
    events: Vec<Value>,
    /// A watch from before this version is gone.
    compacted: usize,
    pub token: String,
    /// Requests whose path holds the text get the status.
    pub refusal: Option<(&'static str, u16)>,
}

pub struct Cluster {
    pub mock: Mock,
    pub folder: TempDir,
    state: Arc<Mutex<State>>,
}

/// A running pod of the Deployment `chat`, whose annotation leads to `server`.
pub fn pod(name: &str, server: &Server, started: &str) -> Value {
    json!({
        "metadata": {
            "name": name, "namespace": "models", "uid": format!("uid-{name}"),
            "labels": {"app": "vllm", "pod-template-hash": "5d9c7b6f4"},
            "annotations": {"prometheus.io/port": server.mock.port.to_string()},
            "ownerReferences": [{"kind": "ReplicaSet", "name": "chat-5d9c7b6f4", "controller": true}],
        },
        "spec": {"nodeName": "gpu-1"},
        "status": {"phase": "Running", "podIP": "127.0.0.1", "startTime": started},
    })
}

pub fn now() -> String {
    humantime::format_rfc3339_seconds(SystemTime::now()).to_string()
}

impl Cluster {
    pub fn of(pods: &[Value]) -> Self {
        let state = Arc::new(Mutex::new(State::default()));
        let shared = state.clone();
        let mock = Mock::start(move |request| {
            loop {
                if let Some(answer) = shared.lock().unwrap().answer(request) {
                    return answer;
                }
                std::thread::sleep(Duration::from_millis(5));
            }
        });
        let cluster = Self { mock, folder: TempDir::new().unwrap(), state };
        cluster.write_kubeconfig(json!({"tokenFile": "token"}));
        cluster.rotate_token("first-token");
        pods.iter().for_each(|pod| cluster.state().apply(pod));
        cluster
    }

    pub fn kubeconfig(&self) -> PathBuf {
        self.folder.path().join("kubeconfig")
    }

    pub fn write_kubeconfig(&self, user: Value) {
        let kubeconfig = json!({
            "current-context": "test",
            "contexts": [{"name": "test", "context": {"cluster": "mock", "user": "me"}}],
            "clusters": [{"name": "mock", "cluster": {"server": self.mock.url()}}],
            "users": [{"name": "me", "user": user}],
        });
        std::fs::write(self.kubeconfig(), kubeconfig.to_string()).unwrap();
    }

    pub fn rotate_token(&self, token: &str) {
        std::fs::write(self.folder.path().join("token"), token).unwrap();
        self.state().token = token.to_owned();
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    /// How many lists have begun.
    pub fn lists(&self) -> usize {
        let is_first_page = |path: &str| path.contains("limit=") && !path.contains("continue=");
        self.mock.requests().iter().filter(|request| is_first_page(&request.path)).count()
    }
}

impl State {
    pub fn apply(&mut self, pod: &Value) {
        let known = self.pods.insert(pod["metadata"]["uid"].to_string(), pod.clone());
        self.record(if known.is_some() { "MODIFIED" } else { "ADDED" }, pod.clone());
    }

    pub fn delete(&mut self, pod: &Value) {
        self.pods.remove(&pod["metadata"]["uid"].to_string());
        self.record("DELETED", pod.clone());
    }

    pub fn compact(&mut self) {
        self.compacted = self.events.len();
    }

    fn record(&mut self, kind: &str, mut pod: Value) {
        pod["metadata"]["resourceVersion"] = json!((self.events.len() + 1).to_string());
        self.events.push(json!({"type": kind, "object": pod}));
    }

    /// A watch waits for events, and ends after them, so that the client must resume.
    fn answer(&self, request: &Request) -> Option<Answer> {
        let status =
            |code: u16| json!({"kind": "Status", "status": "Failure", "code": code, "message": "no"});
        let parameter = |name: &str| {
            request.path.split(['?', '&']).find_map(|pair| pair.strip_prefix(name)?.strip_prefix('='))
        };
        if request.header("authorization") != Some(&format!("Bearer {}", self.token)) {
            return Some(Answer::new(401, status(401).to_string()));
        }
        if let Some((_, code)) = self.refusal.filter(|(text, _)| request.path.contains(text)) {
            return Some(Answer::new(code, status(code).to_string()));
        }
        if parameter("watch").is_some() {
            let version: usize = parameter("resourceVersion").unwrap().parse().unwrap();
            let gone = [json!({"type": "ERROR", "object": status(410)})];
            let events = if version < self.compacted { &gone } else { &self.events[version..] };
            let lines: String = events.iter().map(|event| format!("{event}\n")).collect();
            return (!lines.is_empty() || parameter("timeoutSeconds") == Some("3"))
                .then(|| Answer::new(200, lines));
        }
        let is_selected = |pod: &&Value| match parameter("labelSelector").and_then(|it| it.split_once("%3D"))
        {
            Some((key, value)) => pod["metadata"]["labels"][key] == value,
            None => true,
        };
        let first: usize = parameter("continue").map_or(0, |token| token.parse().unwrap());
        let items: Vec<_> = self.pods.values().filter(is_selected).skip(first).take(PODS_PER_PAGE).collect();
        let next =
            if items.len() == PODS_PER_PAGE { (first + PODS_PER_PAGE).to_string() } else { String::new() };
        let metadata = json!({"resourceVersion": self.events.len().to_string(), "continue": next});
        Some(Answer::new(200, json!({"metadata": metadata, "items": items}).to_string()))
    }
}
