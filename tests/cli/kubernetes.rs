//! `discover: kubernetes` in `run`, `doctor`, `top` and `cost`. No server here shows a start time.

use std::process::Command;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::backend::{Backend, FINISHED};
use crate::support::cluster::{Cluster, LONG_AGO, TARGETS, now, pod};
use crate::support::mock::listen;
use crate::support::server::{Server, State};
use crate::support::sidecar::{self, Sidecar};
use crate::support::{Finished, eventually, finish, infertap};

fn command(cluster: &Cluster, backend: &Backend, set: &[&str]) -> Command {
    let mut command = sidecar::command(&[&[TARGETS], set].concat());
    command.args(["--otlp-endpoint", &backend.url()]).env("KUBECONFIG", cluster.kubeconfig());
    command
}

/// Waits until exactly these pods are targets, and each is up.
fn await_pods(sidecar: &Sidecar, names: &[&str]) {
    sidecar.await_status(&format!("the pods {names:?}"), |status| {
        let targets = status["targets"].as_array().unwrap();
        let is_up = |name: &&str| {
            let has_name =
                |target: &Value| target["url"].as_str().unwrap().ends_with(&format!("models/{name}"));
            targets.iter().any(|target| has_name(target) && target["state"] == "up")
        };
        targets.len() == names.len() && names.iter().all(is_up)
    });
}

fn finished_by(backend: &Backend, name: &str) -> f64 {
    let points = backend.named(FINISHED);
    points.iter().rfind(|point| point.resource["k8s.pod.name"] == name).unwrap().value
}

fn having_served(requests: u64) -> Server {
    let server = Server::busy();
    server.state().finished = requests;
    server
}

#[test]
fn old_pods_count_from_now_new_ones_whole_and_terminating_ones_until_they_are_gone() {
    let servers = [Server::busy(), Server::busy(), Server::busy()];
    let [a, b, mut c] = [("a", 0), ("b", 1), ("c", 2)].map(|(name, at)| pod(name, &servers[at], LONG_AGO));
    let (cluster, backend) = (Cluster::of(&[a, b, c.clone()]), Backend::start());
    let sidecar = Sidecar::start(&mut command(&cluster, &backend, &[]));
    await_pods(&sidecar, &["a", "b", "c"]);
    servers[0].serve(3);

    let (new, relabelled) = (having_served(20), Server::busy());
    cluster.state().apply(&pod("new", &new, &now()));
    cluster.state().apply(&pod("relabelled", &relabelled, LONG_AGO));
    c["metadata"]["deletionTimestamp"] = json!(now());
    cluster.state().apply(&c);
    await_pods(&sidecar, &["a", "b", "c", "new", "relabelled"]);
    servers[2].await_scrapes(3);
    servers[2].serve(100);
    servers[2].await_scrapes(3);
    cluster.state().delete(&c);
    await_pods(&sidecar, &["a", "b", "new", "relabelled"]);

    // Its address goes to another pod, which has served more than it had.
    servers[2].state().finished = 5000;
    cluster.state().apply(&pod("heir", &servers[2], &now()));
    await_pods(&sidecar, &["a", "b", "new", "relabelled", "heir"]);
    sidecar.stop();
    backend.assert_counted(3 + 20 + 100 + 5000);
    assert_eq!(["c", "heir"].map(|name| finished_by(&backend, name)), [100.0, 5000.0]);
    assert_eq!(cluster.lists(), 1, "each watch resumes from the last");

    let points = backend.named(FINISHED);
    let resource = &points.iter().find(|point| point.resource["k8s.pod.uid"] == "uid-a").unwrap().resource;
    let keys =
        ["service.name", "service.instance.id", "k8s.deployment.name", "k8s.node.name", "server.address"];
    assert_eq!(keys.map(|key| &resource[key]), ["chat", "models.a", "chat", "gpu-1", "127.0.0.1"]);
}

#[test]
fn a_pod_that_was_loading_counts_whole_and_one_with_a_wrong_clock_does_not() {
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let ahead = Server::busy();
    let mut loading = pod("loading", &ahead, LONG_AGO);
    loading["metadata"]["annotations"]["prometheus.io/port"] =
        json!(socket.local_addr().unwrap().port().to_string());
    loading["status"]["conditions"] = json!([{"type": "Ready", "status": "False"}]);
    let cluster = Cluster::of(&[loading, pod("ahead", &ahead, "2200-01-01T00:00:00Z")]);
    let backend = Backend::start();
    let sidecar = Sidecar::start(&mut command(&cluster, &backend, &[]));
    sidecar.await_log("of models/loading is down", 1);
    let _loaded = Server::on(listen(socket), State { finished: 6, ..State::default() });
    await_pods(&sidecar, &["loading", "ahead"]);
    sidecar.stop();
    backend.assert_counted(6);
}

#[test]
fn an_outage_a_reload_a_rotated_token_and_a_410_stop_no_scrape() {
    let (stays, leaves, comes) = (Server::busy(), Server::busy(), having_served(10));
    let leaving = pod("leaves", &leaves, LONG_AGO);
    let (cluster, backend) =
        (Cluster::of(&[pod("stays", &stays, LONG_AGO), leaving.clone()]), Backend::start());
    let file = cluster.folder.path().join("infertap.yaml");
    std::fs::write(&file, "metrics: {operation: chat}").unwrap();
    let sidecar = Sidecar::start(command(&cluster, &backend, &[]).env("INFERTAP_CONFIG", &file));
    await_pods(&sidecar, &["stays", "leaves"]);

    cluster.state().refusal = Some(("", 503));
    sidecar.await_status("the outage", |status| status["discovery_errors"].to_string().contains("503"));
    std::fs::write(&file, "metrics: {operation: chat, exclude: [none]}").unwrap();
    sidecar.signal(Signal::HUP);
    sidecar.await_log("reloaded", 1);
    stays.serve(4);
    stays.await_scrapes(3);

    cluster.state().delete(&leaving);
    cluster.state().apply(&pod("comes", &comes, &now()));
    cluster.state().compact();
    cluster.rotate_token("second-token");
    cluster.state().refusal = None;
    await_pods(&sidecar, &["stays", "comes"]);
    sidecar.await_status("no error", |status| status["discovery_errors"] == json!([]));
    sidecar.stop();
    backend.assert_counted(4 + 10);
}

#[test]
fn an_address_that_is_reused_during_an_outage_counts_once() {
    let server = Server::busy();
    let old = pod("old", &server, LONG_AGO);
    let (cluster, backend) = (Cluster::of(std::slice::from_ref(&old)), Backend::start());
    let sidecar = Sidecar::start(&mut command(&cluster, &backend, &[]));
    await_pods(&sidecar, &["old"]);
    cluster.state().refusal = Some(("", 503));
    cluster.state().delete(&old);
    cluster.state().apply(&pod("heir", &server, &now()));
    server.state().finished = 30;
    server.await_scrapes(3);
    cluster.state().refusal = None;
    await_pods(&sidecar, &["heir"]);
    server.serve(2);
    sidecar.stop();
    backend.assert_counted(32);
}

#[test]
fn totals_survive_a_rollout_and_a_pod_that_started_in_the_gap_counts_whole() {
    let (server, in_gap) = (Server::busy(), having_served(50));
    let (cluster, backend) = (Cluster::of(&[pod("a", &server, LONG_AGO)]), Backend::start());
    let state = format!("state_dir={}", cluster.folder.path().join("state").display());
    let first = Sidecar::start(&mut command(&cluster, &backend, &[&state]));
    await_pods(&first, &["a"]);
    server.serve(3);
    first.stop();
    server.serve(4);
    let stopped = now();
    eventually("the next second", || now() != stopped);
    cluster.state().apply(&pod("in-gap", &in_gap, &now()));
    let second = Sidecar::start(&mut command(&cluster, &backend, &[&state]));
    await_pods(&second, &["a", "in-gap"]);
    second.stop();
    backend.assert_counted(3 + 4 + 50);
}

fn inspect(cluster: &Cluster, args: &[&str]) -> Finished {
    let mut command = infertap(&[args[0], "--set", TARGETS, "--set", "exporters=[]"]);
    finish(command.args(&args[1..]).env("KUBECONFIG", cluster.kubeconfig()))
}

#[test]
fn doctor_examines_each_pod_and_explains_refusals_and_selectors_that_match_nothing() {
    let server = Server::busy();
    let cluster = Cluster::of(&[pod("a", &server, LONG_AGO)]);
    let found = inspect(&cluster, &["doctor"]).stdout;
    assert!(found.contains(&format!("{} of models/a\n  ok", server.url())), "{found}");

    let says = |set: &str, words: &[&str]| {
        let finished = inspect(&cluster, &["doctor", "--set", &format!("targets.0.kubernetes.{set}")]);
        assert!(
            finished.code == Some(1) && words.iter().all(|it| finished.stdout.contains(it)),
            "{finished:?}"
        );
    };
    says("selector=app=vlm", &["there are no pods with app=vlm", "pods there have app=vllm"]);
    cluster.state().refusal = Some(("watch=", 403));
    says(
        "namespaces=models",
        &["cannot watch pods with app=vllm in models", "-> grant this account `list` and"],
    );
    cluster.state().refusal = Some(("", 400));
    says("selector=app in", &["cannot list", "-> check kubernetes.selector"]);
}

#[test]
fn top_and_cost_show_each_pod_or_why_there_is_none() {
    let servers = [Server::busy(), Server::busy()];
    let cluster = Cluster::of(&[pod("a", &servers[0], LONG_AGO), pod("b", &servers[1], LONG_AGO)]);
    let top = ["top", "--count", "1", "--interval", "50ms"];
    let shown = inspect(&cluster, &top).stdout;
    assert!(shown.contains("of models/a model=m") && shown.contains("of models/b model=m"), "{shown}");
    let scrapes = servers.each_ref().map(Server::scrapes);
    assert_eq!(inspect(&cluster, &["cost"]).code, Some(0));
    assert_eq!(servers.each_ref().map(Server::scrapes), scrapes.map(|before| before + 1));
    cluster.state().refusal = Some(("", 403));
    for command in [&top[..], &["cost"]] {
        let refused = inspect(&cluster, command);
        assert!(refused.code == Some(1) && refused.stderr.contains("answers 403"), "{refused:?}");
    }
}

#[test]
fn an_exec_plugin_is_run_once_and_again_when_its_token_is_refused() {
    let servers = [Server::busy(), Server::busy()];
    let (cluster, backend) = (Cluster::of(&[pod("a", &servers[0], LONG_AGO)]), Backend::start());
    let script =
        r#"echo >>"$FOLDER/runs"; read token <"$FOLDER/token"; echo "{\"status\": {\"token\": \"$token\"}}""#;
    let env = json!([{"name": "FOLDER", "value": cluster.folder.path()}]);
    cluster.write_kubeconfig(json!({"exec": {"command": "/bin/sh", "args": ["-c", script], "env": env}}));
    let sidecar = Sidecar::start(&mut command(&cluster, &backend, &[]));
    await_pods(&sidecar, &["a"]);
    cluster.rotate_token("second-token");
    cluster.state().apply(&pod("b", &servers[1], LONG_AGO));
    await_pods(&sidecar, &["a", "b"]);
    assert_eq!(std::fs::read(cluster.folder.path().join("runs")).unwrap().len(), 2);
}
