//! Random schedules of refusals, answers out of order and reloads that change exporters, after which every
//! tenant must have exact totals.

use std::time::Duration;

use proptest::prelude::*;

use super::network::{Answer, Network, TENANT_HEADER};
use super::seeded;
use super::world::{World, setup};
use crate::config::{Exporter, Layout, Temporality};
use crate::engine::setup::Setup;

/// For each test. `PROPTEST_CASES` overrides it.
const SCHEDULES: u32 = 100;
const MAX_STEPS: usize = 60;
const TENANTS: usize = 3;

#[derive(Debug, Clone)]
enum Step {
    Export,
    Send,
    Answer {
        which: usize,
        answer: Answer,
    },
    /// All that may be sent gets this answer.
    RoundTrip(Answer),
    /// A flush, which leaves a backlog no time.
    Deadline,
    Reload {
        exporter: usize,
        change: Change,
    },
    /// The change is made while the sidecar is down.
    Restart {
        exporter: usize,
        change: Change,
    },
    KillInWrite {
        after_writes: u32,
        percent_done: u8,
    },
    ToggleSlowDisk,
    Write {
        changes: usize,
    },
}

#[derive(Debug, Clone, Copy)]
enum Change {
    MoveToFront,
    RotateKey(u8),
    Endpoint(u8),
    Temporality(Temporality),
    Layout(Layout),
}

fn answer() -> impl Strategy<Value = Answer> {
    use Answer::*;
    let refusal = prop::sample::select(vec![TurnAway, TooLarge, Lose, TimeOut, Fail, Reject]);
    prop_oneof![Just(Accept), refusal]
}

fn change() -> impl Strategy<Value = Change> {
    prop_oneof![
        Just(Change::MoveToFront),
        (0..3_u8).prop_map(Change::RotateKey),
        (0..3_u8).prop_map(Change::Endpoint),
        prop::sample::select(vec![Temporality::Cumulative, Temporality::Delta]).prop_map(Change::Temporality),
        prop::sample::select(vec![Layout::Explicit, Layout::Exponential, Layout::Server])
            .prop_map(Change::Layout),
    ]
}

fn step() -> impl Strategy<Value = Step> {
    prop_oneof![
        8 => Just(Step::Export),
        3 => Just(Step::Send),
        5 => (0..16_usize, answer()).prop_map(|(which, answer)| Step::Answer { which, answer }),
        4 => answer().prop_map(Step::RoundTrip),
        1 => Just(Step::Deadline),
        3 => (0..TENANTS, change()).prop_map(|(exporter, change)| Step::Reload { exporter, change }),
        1 => (0..TENANTS, change()).prop_map(|(exporter, change)| Step::Restart { exporter, change }),
        2 => (0..30_u32, 0..100_u8)
            .prop_map(|(after_writes, percent_done)| Step::KillInWrite { after_writes, percent_done }),
        1 => Just(Step::ToggleSlowDisk),
        2 => (1..12_usize).prop_map(|changes| Step::Write { changes }),
    ]
}

/// Tenants that share an endpoint and a key.
fn tenants(options: &str) -> Setup {
    let exporters = [("a", "delta"), ("b", "delta"), ("c", "cumulative")].map(|(tenant, temporality)| {
        let headers = format!("{{{TENANT_HEADER}: {tenant}, api-key: '0'}}");
        format!("{{endpoint: 'host-0:1', temporality: {temporality}, compression: none, headers: {headers}, {options}}}")
    });
    setup(&[&format!("exporters=[{}]", exporters.join(", ")), "targets=['one:8000', 'two:8000']"])
}

fn changed(setup: &Setup, index: usize, change: Change) -> Setup {
    let mut setup = setup.clone();
    let exporters: &mut Vec<Exporter> = &mut setup.settings.exporters;
    let exporter = &mut exporters[index];
    match change {
        Change::MoveToFront => exporters.swap(0, index),
        Change::RotateKey(key) => {
            exporter.destination.access.headers.insert("api-key".into(), key.to_string());
        }
        Change::Endpoint(host) => {
            exporter.destination.endpoint = format!("host-{host}:1/v1/metrics").parse().unwrap();
        }
        Change::Temporality(temporality) => exporter.temporality = temporality,
        Change::Layout(layout) => exporter.histograms = layout,
    }
    setup
}

fn run(first: &Setup, schedule: Vec<(u64, Step)>) {
    let mut network = Network::new(World::new(first));
    network.latency = Duration::from_millis(700);
    for (requests, step) in schedule {
        let world = &mut network.world;
        world.serve(requests);
        match step {
            Step::Export => world.round(0),
            Step::Send => network.send(),
            Step::Answer { which, answer } => network.answer(which, answer),
            Step::RoundTrip(answer) => {
                network.round_trip(|_| answer);
            }
            Step::Deadline => world.pipeline.exporters.set_deadline(world.now, Duration::from_secs(2)),
            Step::Reload { exporter, change } => world.reload(&changed(&world.setup, exporter, change)),
            Step::Restart { exporter, change } => {
                world.setup = changed(&world.setup, exporter, change);
                world.restart_sidecar();
            }
            Step::KillInWrite { after_writes, percent_done } => {
                world.disk.contents().kill_after = Some((after_writes, f64::from(percent_done) / 100.0));
            }
            Step::ToggleSlowDisk => world.disk_is_slow = !world.disk_is_slow,
            Step::Write { changes } => world.write(changes),
        }
        network.notice_restart();
    }
    network.world.disk_is_slow = false;
    network.world.write_all();
    network.world.round(0);
    network.deliver();
    assert_eq!(network.world.backends.len(), TENANTS);
    network.world.assert_exact("at the end");
    assert_eq!(network.world.pipeline.exporters.queued_bytes(), 0);
}

fn check_schedules(options: &str, seed: u64) {
    let first = tenants(options);
    let schedules = prop::collection::vec((0..3_u64, step()), 0..=MAX_STEPS);
    proptest!(seeded(SCHEDULES, seed), |(schedule in schedules)| run(&first, schedule));
}

#[test]
fn every_tenant_gets_exact_totals() {
    check_schedules("max_request_points: 4", 11);
}

#[test]
fn every_tenant_gets_exact_totals_with_queues_that_are_always_full() {
    check_schedules("max_queue_bytes: 1KiB", 12);
}

#[test]
fn every_tenant_gets_exact_totals_with_deltas_that_soon_grow_too_old() {
    check_schedules("max_request_points: 4, max_delta_age: 8s", 13);
}
