use super::world::{World, setup};

#[test]
fn a_long_outage_keeps_to_the_cap_and_gives_up_only_time_resolution() {
    let mut world =
        World::new(&setup(&["exporters.0.max_queue_bytes=16KiB", "exporters.1.max_queue_bytes=16KiB"]));
    world.round(3);
    let one_export = world.queued_bytes()[0];
    for _ in 0..200 {
        world.round(3);
        for bytes in world.queued_bytes() {
            assert!(bytes <= (16 << 10) + one_export);
        }
    }
    assert!(world.dropped("queue_full") > 0 && world.dropped("exports_merged") > 0);
    world.deliver();
    world.assert_exact("without a further export");
    assert_eq!(world.disk.contents().files.keys().filter(|name| name.starts_with("request")).count(), 0);
}

#[test]
fn requests_keep_to_the_limits_on_points_and_bytes() {
    let mut world =
        World::new(&setup(&["exporters.0.max_request_points=3", "exporters.1.max_request_bytes=2kB"]));
    world.round(5);
    world.deliver();
    world.assert_exact("split");
    let (by_points, by_bytes) = (&world.backends["cumulative"].requests, &world.backends["delta"].requests);
    assert!(by_points.len() > 1 && by_points.iter().all(|(points, _)| *points <= 3), "{by_points:?}");
    assert!(by_bytes.len() > 1 && by_bytes.iter().all(|(_, bytes)| *bytes <= 2000), "{by_bytes:?}");
}

#[test]
fn a_clock_that_steps_back_moves_no_point_back() {
    let mut world = World::new(&setup(&[]));
    for restart in [false, true] {
        world.round(2);
        world.now -= 600 * crate::model::time::SECOND;
        if restart {
            world.restart_sidecar();
        }
        world.round(2);
    }
    world.deliver();
    world.assert_exact("the backend checks each point's time");
}
