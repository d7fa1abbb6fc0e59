//! Random schedules of faults, after which every backend must have exact totals. A failure shrinks to a
//! short schedule.

use proptest::prelude::*;

use super::seeded;
use super::target_faults::{TargetFault, target_fault};
use super::world::{Reply, World, setup};
use crate::engine::setup::Setup;

/// For each test. `PROPTEST_CASES` overrides it.
const SCHEDULES: u32 = 150;
const MAX_STEPS: usize = 45;
const SERVERS: usize = 3;
const VARIANTS: usize = 5;

#[derive(Debug, Clone)]
enum Step {
    Scrape {
        server: usize,
    },
    FailScrape {
        server: usize,
    },
    Export,
    /// During an outage the backend is unavailable, whatever the reply.
    Attempt {
        exporter: usize,
        reply: Reply,
    },
    ToggleOutage,
    RestartServer {
        server: usize,
    },
    Reload {
        variant: usize,
    },
    Target(TargetFault),
    Kill,
    /// The sidecar dies in a later write to the disk, with this much of it done.
    KillInWrite {
        after_writes: u32,
        percent_done: u8,
    },
    ToggleSlowDisk,
    Write {
        changes: usize,
    },
}

fn step() -> impl Strategy<Value = Step> {
    let reply = prop_oneof![
        6 => Just(Reply::Accept),
        1 => Just(Reply::Unavailable),
        2 => Just(Reply::Lose),
        2 => Just(Reply::Die),
        2 => Just(Reply::Delay),
        1 => Just(Reply::Reject),
        1 => Just(Reply::Partial),
    ];
    prop_oneof![
        6 => (0..SERVERS).prop_map(|server| Step::Scrape { server }),
        1 => (0..SERVERS).prop_map(|server| Step::FailScrape { server }),
        4 => Just(Step::Export),
        8 => (0..2_usize, reply).prop_map(|(exporter, reply)| Step::Attempt { exporter, reply }),
        1 => Just(Step::ToggleOutage),
        1 => (0..SERVERS).prop_map(|server| Step::RestartServer { server }),
        2 => (0..VARIANTS).prop_map(|variant| Step::Reload { variant }),
        2 => target_fault(SERVERS).prop_map(Step::Target),
        1 => Just(Step::Kill),
        2 => (0..20_u32, 0..100_u8)
            .prop_map(|(after_writes, percent_done)| Step::KillInWrite { after_writes, percent_done }),
        1 => Just(Step::ToggleSlowDisk),
        2 => (1..12_usize).prop_map(|changes| Step::Write { changes }),
    ]
}

#[derive(Clone, Copy)]
enum InstanceIds {
    FromUrls,
    Fixed,
}

/// Settings to reload between. Each has a cumulative exporter and a delta one, both with `options`.
fn variants(options: &[&str], ids: InstanceIds) -> [Setup; VARIANTS] {
    let variant = |exporters: &str, targets: &str, changes: &[&str]| {
        let mut set = vec![format!("exporters=[{exporters}]"), format!("targets=[{targets}]")];
        for option in ["compression=none"].iter().chain(options) {
            set.extend([0, 1].map(|exporter| format!("exporters.{exporter}.{option}")));
        }
        let set: Vec<&str> = set.iter().map(String::as_str).chain(changes.iter().copied()).collect();
        setup(&set)
    };
    let usual = "{endpoint: 'cumulative:1'}, {endpoint: 'delta:1', temporality: delta}";
    let swapped_and_moved = "{endpoint: 'delta:2', temporality: delta}, {endpoint: 'cumulative:2'}";
    let target = |host: &str, path: &str| match ids {
        InstanceIds::FromUrls => format!("{{url: 'http://{host}:8000/{path}'}}"),
        InstanceIds::Fixed => {
            format!("{{url: 'http://{host}:8000/{path}', attributes: {{service.instance.id: {host}}}}}")
        }
    };
    let [a, b, c] = ["a", "b", "c"].map(|host| target(host, "metrics"));
    let respelt = ["c", "a", "b"].map(|host| target(host, "metrics/")).join(", ");
    let all = format!("{a}, {b}, {c}");
    [
        variant(usual, &all, &[]),
        variant(swapped_and_moved, &format!("{c}, {b}, {a}"), &[]),
        variant(usual, &a, &["exporters.1.max_request_points=5"]),
        variant(usual, &all, &["exporters.0.histograms=server", "exporters.0.max_queue_bytes=2KiB"]),
        variant(usual, &respelt, &[]),
    ]
}

/// Before each step, every server serves some requests.
fn run(variants: &[Setup], schedule: Vec<(u64, Step)>) {
    let mut world = World::new(&variants[0]);
    let mut is_outage = false;
    for (requests, step) in schedule {
        world.serve(requests);
        match step {
            Step::Scrape { server } => world.scrape_one(server),
            Step::FailScrape { server } => world.fail_scrape(server),
            Step::Export => world.export(),
            Step::Attempt { exporter, reply } => {
                world.attempt(exporter, if is_outage { Reply::Unavailable } else { reply });
            }
            Step::ToggleOutage => is_outage = !is_outage,
            Step::RestartServer { server } => world.restart_server(server),
            Step::Reload { variant } => world.reload_urls(&variants[variant]),
            Step::Target(fault) => world.suffer(&fault, &variants[0]),
            Step::Kill => world.restart_sidecar(),
            Step::KillInWrite { after_writes, percent_done } => {
                world.disk.contents().kill_after = Some((after_writes, f64::from(percent_done) / 100.0));
            }
            Step::ToggleSlowDisk => world.disk_is_slow = !world.disk_is_slow,
            Step::Write { changes } => world.write(changes),
        }
    }
    // Targets that a reload removed come back, so that all that was served can be counted.
    world.reload_urls(&variants[0]);
    world.heal();
    world.assert_exact("at the end");
}

fn check_schedules(options: &[&str], ids: InstanceIds, seed: u64) {
    let variants = variants(options, ids);
    let schedules = prop::collection::vec((0..3_u64, step()), 0..=MAX_STEPS);
    proptest!(seeded(SCHEDULES, seed), |(schedule in schedules)| run(&variants, schedule));
}

#[test]
fn random_faults_leave_exact_totals() {
    check_schedules(&[], InstanceIds::FromUrls, 1);
}

#[test]
fn random_faults_leave_exact_totals_with_queues_that_are_always_full() {
    check_schedules(&["max_queue_bytes=1KiB"], InstanceIds::FromUrls, 2);
}

#[test]
fn random_faults_leave_exact_totals_with_split_requests_and_exponential_buckets() {
    check_schedules(
        &["max_request_points=2", "histograms=exponential", "max_queue_bytes=4KiB"],
        InstanceIds::Fixed,
        3,
    );
}
