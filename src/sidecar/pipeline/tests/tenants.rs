//! Which exporter gets a backlog when the settings change.

use super::network::{Answer, Network};
use super::world::{World, setup};
use crate::engine::setup::Setup;
use crate::export::Next;

fn deltas(exporters: &[&str]) -> Setup {
    let exporters: Vec<String> =
        exporters.iter().map(|keys| format!("{{temporality: delta, {keys}}}")).collect();
    setup(&[&format!("exporters=[{}]", exporters.join(", "))])
}

/// The first of `before` has a backlog. Returns which of `after` has it then, by reload and restart alike.
#[track_caller]
fn heir(before: &[&str], after: &[&str]) -> Option<usize> {
    let mut heirs = Vec::new();
    for is_restart in [false, true] {
        let mut world = World::new(&deltas(before));
        world.round(4);
        for exporter in 1..before.len() {
            while world.attempt(exporter, super::world::Reply::Accept) {}
        }
        let secrets =
            world.disk.contents().files.values().any(|file| file.windows(6).any(|text| text == b"secret"));
        assert!(!secrets);
        world.setup = deltas(after);
        if is_restart {
            world.restart_sidecar();
        } else {
            world.pipeline.reload(world.setup.clone(), world.now);
            world.write_all();
        }
        let exporters = &mut world.pipeline.exporters;
        heirs.push(
            exporters.routes().into_iter().position(|route| matches!(exporters.next(route), Next::Send(_))),
        );
    }
    assert_eq!(heirs[0], heirs[1]);
    heirs[0]
}

#[test]
fn a_backlog_never_goes_to_another_tenant() {
    for [a, b] in [
        ["headers: {x-scope-orgid: a}", "headers: {x-scope-orgid: b}"],
        ["headers: {x-customer: a, api-key: secret}", "headers: {x-customer: b, api-key: secret}"],
        ["endpoint: 'http://a:secret@host'", "endpoint: 'http://b:secret@host'"],
        ["headers: {authorization: 'Basic MTp4'}", "headers: {authorization: 'Basic Mjp4'}"],
        ["endpoint: 'http://host/?db=a'", "endpoint: 'http://host/?db=b'"],
        ["endpoint: one, headers: {api-key: secret-a}", "endpoint: two, headers: {api-key: secret-b}"],
        ["name: a", "name: b"],
    ] {
        assert_eq!(heir(&[a, b], &[b, a]), Some(1), "{a}");
        assert_eq!(heir(&[a], &[b]), None, "{a}");
    }
}

#[test]
fn a_client_is_a_tenant_and_its_secret_is_not() {
    let client = |endpoint: &str, id: &str, file: &str| {
        format!(
            "endpoint: {endpoint}, auth: {{oauth2: {{token_url: issuer, client_id: {id}, client_secret_file: {file}}}}}"
        )
    };
    let (a, b) = (client("host", "a", "secret-1"), client("host", "b", "secret-1"));
    assert_eq!(heir(&[&a], &[&b]), None);
    assert_eq!(heir(&[&a, &b], &[&b, &a]), Some(1));
    assert_eq!(heir(&[&a], &[&client("moved", "a", "secret-2")]), Some(0));
    assert_eq!(heir(&["endpoint: host, bearer_token_file: Cargo.toml"], &[&a]), Some(0));
    assert_eq!(heir(&["endpoint: one, auth: {google: {}}"], &[&a]), None);
}

#[test]
fn keys_alone_tell_tenants_apart() {
    let [a, b, c, d] = ["a", "b", "c", "d"].map(|key| format!("headers: {{dd-api-key: secret-{key}}}"));
    assert_eq!(heir(&[&a, &b], &[&b, &a]), Some(1));
    assert_eq!(heir(&[&a, &b], &[&b]), None);
    assert_eq!(heir(&[&a, &b], &[&b, &c]), Some(1));
    assert_eq!(heir(&[&a, &b], &[&c, &d]), Some(0));
    assert_eq!(heir(&[&a, &b], &[&c]), None);
}

#[test]
fn a_backlog_follows_its_tenant() {
    for [before, after] in [
        ["headers: {api-key: secret-1}", "headers: {api-key: secret-2}"],
        ["headers: {authorization: secret}", "bearer_token_file: Cargo.toml"],
        ["endpoint: 'http://a:secret-1@host'", "endpoint: 'http://a:secret-2@host'"],
        ["endpoint: old, headers: {api-key: secret}", "endpoint: new, headers: {api-key: secret}"],
        ["endpoint: host", "endpoint: host, headers: {x-scope-orgid: forgotten}"],
        ["name: a, endpoint: old, headers: {x-org: typo}", "name: a, endpoint: new, headers: {x-org: right}"],
    ] {
        assert_eq!(heir(&[before], &[after]), Some(0), "{before}");
    }
}

#[test]
fn another_layout_or_temporality_loses_nothing_from_a_full_queue() {
    for change in ["histograms=exponential", "histograms=server", "temporality=cumulative"] {
        let full = "exporters.1.max_queue_bytes=1KiB";
        let mut network = Network::new(World::new(&setup(&[full])));
        for _ in 0..5 {
            network.world.round(3);
            network.round_trip(|_| Answer::TurnAway);
        }
        network.world.reload(&setup(&[full, &format!("exporters.1.{change}")]));
        network.world.round(2);
        network.deliver();
        network.world.assert_exact(change);
    }
}
