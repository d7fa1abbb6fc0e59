use std::fs;

use serde_json::{Value, json};

use super::describe;
use super::kubeconfig::Cluster;
use super::pod::{Object, Pod};
use crate::engine::tests::setup;
use crate::model::Role;
use crate::scrape::Description;

/// `changes` are JSON pointers into a running pod, each with its new value.
fn pod(name: &str, changes: &[(&str, Value)]) -> Option<Pod> {
    let mut object = json!({
        "metadata": {
            "name": name, "namespace": "ns", "uid": format!("uid-{name}"), "labels": null, "annotations": null,
            "ownerReferences": null, "deletionTimestamp": null, "creationTimestamp": "2020-01-01T00:00:00Z",
        },
        "spec": {"hostNetwork": false},
        "status": {"phase": "Running", "podIP": "10.0.0.1", "containerStatuses": null},
    });
    for (pointer, value) in changes {
        *object.pointer_mut(pointer).unwrap() = value.clone();
    }
    serde_json::from_value::<Object>(object).unwrap().into_running()
}

/// Each of the `targets` selects every pod.
fn described(targets: &str, pods: &[Option<Pod>]) -> Vec<Description> {
    let settings = setup(targets).settings;
    let selected =
        settings.targets.iter().flat_map(|target| pods.iter().flatten().map(move |pod| (target, pod)));
    describe::all(selected, &settings.resource)
}

fn labels(descriptions: &[Description]) -> Vec<String> {
    descriptions.iter().map(Description::label).collect()
}

const ONE: &str = "targets: [{url: 'pod:8000', discover: kubernetes}]";

#[test]
fn only_a_running_pod_with_an_address_is_a_target() {
    for phase in ["Pending", "Succeeded", "Failed"] {
        assert_eq!(pod("a", &[("/status/phase", json!(phase))]), None);
    }
    assert_eq!(pod("a", &[("/status/podIP", json!(""))]), None);
    let on_ipv6 = described(ONE, &[pod("a", &[("/status/podIP", json!("fd00::1"))])]);
    assert_eq!(labels(&on_ipv6), ["http://[fd00::1]:8000/metrics of ns/a"]);
}

#[test]
fn a_pod_that_waited_for_a_gpu_starts_with_its_first_container() {
    let running = |at: &str| json!({"state": {"running": {"startedAt": at}}});
    let containers =
        json!([running("2020-01-02T00:00:09Z"), {"state": {"waiting": {}}}, running("2020-01-02T00:00:00Z")]);
    let started = pod("a", &[("/status/containerStatuses", containers)]).unwrap().started;
    assert_eq!(started, Some(1_577_923_200_000_000_000));
}

#[test]
fn annotations_give_the_page_unless_they_make_no_sense() {
    for (url, annotations, expected) in [
        (
            "pod:8000",
            json!({"prometheus.io/port": " 9090", "prometheus.io/path": "stats"}),
            "http://10.0.0.1:9090/stats",
        ),
        (
            "pod:8000",
            json!({"prometheus.io/port": "99999", "prometheus.io/path": "/a b"}),
            "http://10.0.0.1:8000/metrics",
        ),
        ("pod:8000", json!({"prometheus.io/path": "@elsewhere/"}), "http://10.0.0.1:8000/metrics"),
        ("pod:8000", json!({"prometheus.io/scheme": "https"}), "https://10.0.0.1:8000/metrics"),
        ("https://pod:8000", json!({"prometheus.io/scheme": "http"}), "https://10.0.0.1:8000/metrics"),
        ("pod:80/a?model=m", json!({"prometheus.io/path": "/b"}), "http://10.0.0.1/b?model=m"),
    ] {
        let targets = format!("targets: [{{url: '{url}', discover: kubernetes}}]");
        let found = described(&targets, &[pod("a", &[("/metadata/annotations", annotations)])]);
        assert_eq!(labels(&found), [format!("{expected} of ns/a")]);
    }
    let refusing = [pod(
        "a",
        &[("/metadata/annotations", json!({"prometheus.io/scrape": "false", "prometheus.io/port": "1"}))],
    )];
    assert_eq!(described(ONE, &refusing), []);
    let deaf = "targets: [{url: 'pod:8000', discover: kubernetes, kubernetes: {annotations: false}}]";
    assert_eq!(labels(&described(deaf, &refusing)), ["http://10.0.0.1:8000/metrics of ns/a"]);
}

#[test]
fn a_page_counts_once_and_each_page_of_a_pod_has_its_own_instance() {
    let targets = "targets:
      - {url: 'pod:8000', discover: kubernetes, kubernetes: {selector: a}, attributes: {service.instance.id: x}}
      - {url: 'pod:8000', discover: kubernetes, kubernetes: {selector: b}}
      - {url: 'pod:8001', discover: kubernetes, kubernetes: {selector: a}}";
    let [first, second] = described(targets, &[pod("a", &[])]).try_into().unwrap();
    assert_ne!(first.key, second.key);
    assert_eq!(first.settings.attributes["service.instance.id"], "ns.a");
    assert_eq!(second.settings.attributes["service.instance.id"].strip_prefix("ns.a-").unwrap().len(), 12);
}

#[test]
fn of_two_pods_at_one_port_only_the_one_that_answers_there_is_a_target() {
    let terminating = ("/metadata/deletionTimestamp", json!("2020-01-03T00:00:00Z"));
    let later = ("/metadata/creationTimestamp", json!("2020-01-02T00:00:00Z"));
    let on_node = ("/spec/hostNetwork", json!(true));
    let reused = [pod("old", std::slice::from_ref(&terminating)), pod("new", std::slice::from_ref(&later))];
    assert_eq!(labels(&described(ONE, &reused)), ["http://10.0.0.1:8000/metrics of ns/new"]);
    let stale = [pod("old", &[]), pod("new", std::slice::from_ref(&later))];
    assert_eq!(labels(&described(ONE, &stale)), ["http://10.0.0.1:8000/metrics of ns/new"]);
    let own_path = ("/metadata/annotations", json!({"prometheus.io/path": "/other"}));
    let apart = [pod("old", std::slice::from_ref(&terminating)), pod("new", &[later.clone(), own_path])];
    assert_eq!(described(ONE, &apart).len(), 2);
    let shared = [pod("old", &[terminating, on_node.clone()]), pod("new", &[later, on_node])];
    assert_eq!(labels(&described(ONE, &shared)), ["http://10.0.0.1:8000/metrics of ns/old"]);
}

#[test]
fn the_workload_names_the_service_unless_the_settings_do() {
    for (kind, owner, service, attribute) in [
        ("ReplicaSet", "my-chat-5d9c7b6f4", "my-chat", "k8s.deployment.name"),
        ("ReplicaSet", "my-llama", "my-llama", "k8s.replicaset.name"),
        ("StatefulSet", "chat", "chat", "k8s.statefulset.name"),
        ("Job", "batch", "batch", "k8s.job.name"),
    ] {
        let owners =
            json!([{"kind": kind, "name": owner, "controller": true}, {"kind": "Other", "name": "x"}]);
        let pods = [pod("a", &[("/metadata/ownerReferences", owners)])];
        let attributes = &described(ONE, &pods)[0].settings.attributes;
        assert_eq!([&attributes["service.name"], &attributes[attribute]], [service; 2]);
        let named = described(&format!("{ONE}\nresource: {{service.name: mine}}"), &pods);
        assert_eq!(named[0].settings.attributes.get("service.name"), None);
    }
}

#[test]
fn labels_give_the_role_and_are_copied_on_request() {
    let labelled =
        |role: &str| [pod("a", &[("/metadata/labels", json!({"llm-d.ai/role": role, "team": "ml"}))])];
    for (value, role) in
        [("decode", Some(Role::Decode)), ("encode-prefill", Some(Role::Prefill)), ("prefill-decode", None)]
    {
        assert_eq!(described(ONE, &labelled(value))[0].settings.role, role);
    }
    let targets = "targets: [{discover: kubernetes, role: prefill, kubernetes: {labels: [team, absent]}}]";
    let settings = &described(targets, &labelled("decode"))[0].settings;
    assert_eq!(settings.role, Some(Role::Prefill));
    let copied = settings.attributes.iter().filter(|(key, _)| key.starts_with("k8s.pod.label."));
    assert_eq!(format!("{:?}", Vec::from_iter(copied)), r#"[("k8s.pod.label.team", "ml")]"#);
}

#[test]
fn kubeconfigs_merge_with_the_first_winning_and_paths_start_at_their_file() {
    let folder = tempfile::tempdir().unwrap();
    let path = |name: &str| folder.path().join(name);
    let first = "\u{feff}current-context: b\r\nclusters: null\r\nusers:\r\n- {name: u, user: {token: 12345, client-key: key.pem}}\r\n";
    let second = "current-context: a
contexts: [{name: a, context: {cluster: none}}, {name: b, context: {cluster: c, user: u}}]
clusters: [{name: c, cluster: {server: 'https://api.invalid/k8s/c1', certificate-authority-data: Q0E=}}]
users: [{name: u, user: {token: other}}]";
    for (name, text) in
        [("first", first), ("second", second), ("key.pem", "KEY"), ("broken", "token: [hunter2")]
    {
        fs::write(path(name), text).unwrap();
    }
    let find = |names: &[&str]| {
        let list = std::env::join_paths(names.iter().map(|name| path(name))).unwrap().into_string().unwrap();
        Cluster::find(|variable| (variable == "KUBECONFIG").then(|| list.clone()))
    };
    let cluster = find(&["absent", "first", "second"]).unwrap();
    assert_eq!(cluster.server.to_string(), "https://api.invalid/k8s/c1");
    assert_eq!(cluster.access.headers["authorization"], "Bearer 12345");
    assert_eq!((cluster.tls.ca.unwrap(), cluster.tls.key.unwrap()), (b"CA".to_vec(), b"KEY".to_vec()));
    for (name, expected) in
        [("absent", "no kubeconfig at"), ("second", "no cluster \"none\""), ("broken", "not valid YAML")]
    {
        let error = find(&[name]).err().unwrap();
        assert!(error.contains(expected) && !error.contains("hunter2"), "{error}");
    }
}

#[test]
fn a_pod_uses_its_service_account() {
    let account = tempfile::tempdir().unwrap();
    let find = || Cluster::of_pod("fd00::1", "6443", account.path());
    assert!(find().err().unwrap().contains("automountServiceAccountToken"));
    fs::write(account.path().join("token"), "t").unwrap();
    let Cluster { server, access, .. } = find().unwrap();
    assert_eq!(server.to_string(), "https://[fd00::1]:6443");
    assert_eq!(access.bearer_token_file, Some(account.path().join("token")));
    assert_eq!(access.tls.ca_file, Some(account.path().join("ca.crt")));
}
