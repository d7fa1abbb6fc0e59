use super::world::{World, setup};
use crate::model::time::SECOND;

#[test]
fn a_corrected_endpoint_gets_the_backlog() {
    let mut world = World::new(&setup(&["exporters.1.endpoint=typo:1"]));
    world.round(4);
    world.reload(&setup(&[]));
    world.deliver();
    assert_eq!(world.backends["delta"].tokens(), 28.0);
}

#[test]
fn exporters_keep_their_own_queues_when_reordered() {
    let of = |order: [&str; 2]| {
        let [a, b] = order.map(|host| format!("{{endpoint: '{host}:1', temporality: delta}}"));
        setup(&[&format!("exporters=[{a}, {b}]")])
    };
    let mut world = World::new(&of(["a", "b"]));
    world.round(4);
    while world.attempt(0, super::world::Reply::Accept) {}
    world.setup = of(["b", "a"]);
    world.restart_sidecar();
    world.heal();
    world.assert_exact("reordered");
}

#[test]
fn a_new_delta_exporter_is_not_sent_all_history_at_once() {
    let mut world = World::new(&setup(&["exporters=[cumulative:1]"]));
    world.round(100);
    world.reload(&setup(&[]));
    world.round(1);
    world.deliver();
    assert_eq!([world.backends["cumulative"].tokens(), world.backends["delta"].tokens()], [707.0, 7.0]);
}

#[test]
fn another_layout_loses_and_repeats_nothing() {
    let mut world = World::new(&setup(&[]));
    for layout in ["exponential", "server", "explicit"] {
        world.round(3);
        world.reload(&setup(&[&format!("exporters.1.histograms={layout}")]));
    }
    world.round(3);
    world.deliver();
    world.assert_exact("layouts");
}

#[test]
fn a_removed_exporter_is_counted_and_leaves_no_file() {
    let mut world = World::new(&setup(&[]));
    world.round(1);
    world.reload(&setup(&["exporters=[]"]));
    assert!(world.dropped("exporter_removed") > 0);
    assert!(world.disk.contents().files.keys().all(|name| name.starts_with("target")));
}

#[test]
fn a_removed_target_stays_until_its_last_totals_are_delivered() {
    let mut world =
        World::new(&setup(&["exporters.0.max_queue_bytes=1KiB", "exporters.1.max_queue_bytes=1KiB"]));
    world.round(1);
    world.serve(5);
    world.scrape();
    world.pipeline.retire(|_| true, world.now);
    for _ in 0..5 {
        world.now += 3600 * SECOND;
        world.export();
    }
    world.deliver();
    world.assert_exact("retired during an outage");
    world.export();
    assert!(world.pipeline.targets.is_empty());
    assert!(!world.disk.contents().files.keys().any(|name| name.starts_with("target")));
}

#[test]
fn what_is_served_while_switched_off_is_left_out() {
    let mut world = World::new(&setup(&[]));
    world.round(2);
    world.serve(50);
    world.pipeline.leave_out_until(world.now);
    world.scrape();
    world.round(1);
    world.deliver();
    assert_eq!(world.backends["cumulative"].totals(), [21.0, 3.0, 3.0]);
}
