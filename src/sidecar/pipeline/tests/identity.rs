//! Whose totals and baselines a target gets, and what is written for it.

use std::rc::Rc;

use super::server::Server;
use super::target_faults::{TargetFault, Then};
use super::world::{World, setup};
use crate::engine::setup::Setup;
use crate::model::time::SECOND;
use crate::scrape::Description;

const FIXED_ID: &str = "resource={service.instance.id: pod}";

fn at(url: &str, more: &[&str]) -> Setup {
    setup(&[&[&*format!("targets=[{{url: '{url}'}}]")], more].concat())
}

/// The only server is now read at this URL, whatever the sidecar makes of that.
fn move_to(world: &mut World, setup: &Setup) {
    world.reload(setup);
    world.servers[0].0 = world.pipeline.key_of(&Description::fixed(&setup.settings.targets[0])).unwrap();
}

#[test]
fn a_respelt_url_counts_on_without_a_gap() {
    for id in [&[][..], &[FIXED_ID]] {
        let mut world = World::new(&at("localhost:8000", id));
        for url in ["127.0.0.1:8000", "http://localhost:8000/metrics/", "localhost:8000"] {
            world.round(2);
            world.serve(3);
            move_to(&mut world, &at(url, id));
        }
        world.heal();
        world.assert_exact("respelt");
    }
}

#[test]
fn a_url_that_is_respelt_across_a_restart_counts_on_too() {
    let mut world = World::new(&at("localhost:8000", &[FIXED_ID]));
    world.round(2);
    world.serve(3);
    world.setup = at("127.0.0.1:8000", &[FIXED_ID]);
    world.restart_sidecar();
    world.heal();
    assert_eq!(world.pipeline.targets.len(), 1);
    world.assert_exact("restarted");
}

#[test]
fn another_query_is_another_server_even_with_the_same_start_time() {
    for id in [&[][..], &[FIXED_ID]] {
        let mut world = World::new(&at("proxy/metrics?pod=hunter2", id));
        world.round(2);
        let started = world.now - world.now % (3600 * SECOND) - 3600 * SECOND;
        world.servers[0].1.replace_with_replica(started, 1_000_000);
        move_to(&mut world, &at("proxy/metrics?pod=hunter3", id));
        world.scrape();
        assert_eq!(world.pipeline.targets.len(), if id.is_empty() { 2 } else { 1 });
        for target in world.pipeline.targets.values() {
            assert!(
                !format!("{} {:?} {:?}", target.label, target.location, target.engine.identity())
                    .contains("hunter")
            );
        }
        world.serve(3);
        world.heal();
        world.assert_exact("another query");
    }
}

#[test]
fn targets_that_differ_only_in_a_query_are_two() {
    let mut world = World::new(&setup(&["targets=['proxy/metrics?pod=a', 'proxy/metrics?pod=b']"]));
    world.round(2);
    world.deliver();
    world.assert_exact("both");
    let [a, b] = [0, 1].map(|server| &world.pipeline.targets[&world.servers[server].0]);
    assert!(a.label != b.label && a.location.path != b.location.path);
    assert_ne!(a.engine.identity().resource, b.engine.identity().resource);
}

#[test]
fn a_server_under_one_name_and_then_another_and_back_counts_once() {
    let mut world = World::new(&at("pod.test:8000", &[]));
    for url in ["pod.other.test:8000", "pod.test:8000", "pod.other.test:8000"] {
        world.round(2);
        move_to(&mut world, &at(url, &[]));
        world.scrape();
    }
    world.heal();
    world.assert_exact("two names");
}

fn discovering() -> World {
    let mut world = World::new(&setup(&["targets=[{url: 'pods:8000', discover: dns}]"]));
    world.servers.clear();
    world
}

fn discover(world: &mut World, ip: &str) -> u64 {
    let description = Description::new(Rc::new(world.setup.settings.targets[0].clone()), ip.parse().ok());
    world.pipeline.watch(&description, world.now)
}

/// One that starts now, and serves five requests in the minute before DNS names it.
fn new_pod(world: &mut World) -> Server {
    let mut pod = Server::new("new".into(), 0);
    pod.restart(world.now);
    pod.serve(5);
    world.now += 60 * SECOND;
    pod
}

#[test]
fn a_discovered_pod_counts_whole_only_if_it_started_after_the_search() {
    let mut world = discovering();
    let old = Server::new("old".into(), world.now - 600 * SECOND);
    let new = new_pod(&mut world);
    world.reload(&world.setup.clone());
    world.servers = vec![(discover(&mut world, "10.0.0.1"), old), (discover(&mut world, "10.0.0.2"), new)];
    world.scrape();
    world.serve(1);
    world.heal();
    world.assert_exact("six for the new pod, one for the old");
}

#[test]
fn a_pod_that_is_forgotten_and_named_again_is_not_new() {
    let mut world = discovering();
    let pod = new_pod(&mut world);
    world.servers = vec![(discover(&mut world, "10.0.0.1"), pod)];
    world.heal();
    world.pipeline.retire(|_| true, world.now);
    for _ in 0..3 {
        world.now += 100 * SECOND;
        world.heal();
    }
    assert!(world.pipeline.targets.is_empty());
    discover(&mut world, "10.0.0.1");
    world.heal();
    world.assert_exact("named again");
}

#[test]
fn a_kill_while_the_folder_is_read_only_counts_nothing_twice() {
    let setup = setup(&[]);
    let mut world = World::new(&setup);
    world.suffer(&TargetFault::ReadOnlyFolder { then: Then::IsKilled }, &setup);
    world.assert_exact("restarted");
    world.serve(4);
    world.restart_sidecar();
    world.heal();
    world.assert_exact("the folder is trusted again");
}

#[test]
fn a_fleet_is_written_at_exports_and_when_a_server_changes() {
    let urls: Vec<_> = (0..9).map(|host| format!("pod-{host}:8000")).collect();
    let mut world = World::new(&setup(&[&format!("targets={urls:?}")]));
    world.disk.contents().bytes_written = 0;
    world.serve(2);
    world.scrape();
    assert_eq!(world.disk.contents().bytes_written, 0);
    world.fail_scrape(0);
    world.servers[0].1.restart(world.now);
    world.serve(3);
    world.restart_sidecar();
    world.heal();
    world.assert_exact("killed between exports");
}
