use std::net::Ipv4Addr;
use std::rc::Rc;

use super::world::{World, setup};
use crate::model::time::SECOND;
use crate::scrape::Description;
use crate::sidecar::pipeline::Pipeline;
use crate::sidecar::pipeline::exporting::MAX_RETIRED;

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
        world.now -= 600 * SECOND;
        if restart {
            world.restart_sidecar();
        }
        world.round(2);
    }
    world.deliver();
    world.assert_exact("the backend checks each point's time");
}

#[test]
fn a_reload_forgets_none_of_a_large_fleet_before_discovery_can_answer() {
    let mut setup = setup(&["targets=[{url: 'pods.invalid:8000', discover: dns}]"]);
    setup.settings.exporters.clear();
    let (mut pipeline, settings) = (Pipeline::new(setup.clone()), Rc::new(setup.settings.targets[0].clone()));
    let fleet = MAX_RETIRED + 10;
    let watch_all = |pipeline: &mut Pipeline, now| {
        for pod in 0..fleet {
            let address = Ipv4Addr::from_bits(Ipv4Addr::LOCALHOST.to_bits() + pod as u32);
            pipeline.watch(&Description::new(settings.clone(), Some(address.into())), now);
        }
    };
    watch_all(&mut pipeline, SECOND);
    pipeline.reload(setup.clone(), 2 * SECOND);
    pipeline.export(3 * SECOND);
    assert_eq!(pipeline.targets.len(), fleet);

    // Those that discovery itself has dropped keep to the cap.
    watch_all(&mut pipeline, 4 * SECOND);
    pipeline.export(5 * SECOND);
    pipeline.retire(|_| true, 6 * SECOND);
    pipeline.export(7 * SECOND);
    assert_eq!(pipeline.targets.len(), MAX_RETIRED);
}
