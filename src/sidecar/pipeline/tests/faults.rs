use super::world::{Reply, World, setup};
use crate::engine::setup::Setup;

const STEPS: usize = 30;

/// Each schedule has a cumulative exporter and a delta one.
fn schedules(setup: &Setup, seeds: std::ops::Range<u64>) {
    for seed in seeds {
        let (mut world, mut random) = (World::new(setup), fastrand::Rng::with_seed(seed));
        // Some schedules are one long outage, and some nearly none.
        let outage = random.f64();
        for _ in 0..STEPS {
            world.serve(random.u64(0..3));
            match random.u8(0..20) {
                0..=3 => world.scrape(),
                4 => world.miss(),
                5..=8 => world.export(),
                9 => world.restart_sidecar(),
                10 => world.restart_server(),
                11 | 12 => world.disk.0.borrow_mut().fuse = Some((random.u32(0..12), random.f64())),
                13 => world.reload(setup),
                _ => {
                    let replies = [Reply::Accept, Reply::Accept, Reply::Accept, Reply::Lose, Reply::Die];
                    let reply =
                        if random.f64() < outage { Reply::Refuse } else { replies[random.usize(..5)] };
                    world.attempt(random.usize(..2), reply);
                }
            }
        }
        world.heal();
        world.assert_exact(&format!("seed {seed}"));
    }
}

#[test]
fn random_faults_leave_exact_totals() {
    schedules(&setup(&[]), 0..700);
}

#[test]
fn random_faults_leave_exact_totals_with_queues_that_are_always_full() {
    schedules(&setup(&["exporters.0.max_queue_bytes=1KiB", "exporters.1.max_queue_bytes=1KiB"]), 1000..1700);
}

#[test]
fn random_faults_leave_exact_totals_with_split_requests_and_exponential_buckets() {
    let each = ["max_request_points=2", "histograms=exponential", "max_queue_bytes=4KiB"];
    let set: Vec<String> =
        each.iter().flat_map(|it| [0, 1].map(|at| format!("exporters.{at}.{it}"))).collect();
    schedules(&setup(&set.iter().map(String::as_str).collect::<Vec<_>>()), 2000..2700);
}

#[test]
fn a_long_outage_keeps_to_the_cap_and_gives_up_only_time_resolution() {
    let mut world =
        World::new(&setup(&["exporters.0.max_queue_bytes=16KiB", "exporters.1.max_queue_bytes=16KiB"]));
    world.round(3);
    let one_export = world.pipeline.outboxes[0].queue.bytes();
    for _ in 0..200 {
        world.round(3);
        for outbox in &world.pipeline.outboxes {
            assert!(outbox.queue.bytes() <= (16 << 10) + one_export);
        }
    }
    assert!(world.dropped("queue_full") > 0 && world.dropped("exports_merged") > 0);
    world.deliver();
    world.assert_exact("without a further export");
    assert_eq!(world.disk.0.borrow().files.keys().filter(|name| name.starts_with("request")).count(), 0);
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
