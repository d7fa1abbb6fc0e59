//! What is sent, and how soon, after an outage or behind a slow backend.

use std::time::Duration;

use opentelemetry_proto::tonic::collector::metrics::v1::ExportMetricsServiceRequest;
use opentelemetry_proto::tonic::metrics::v1::{NumberDataPoint, metric::Data};
use prost::Message;

use super::network::{Answer, Network};
use super::world::{Reply, World, setup};
use crate::export::transport::Payload;
use crate::model::time::SECOND;
use crate::model::{Nanos, names};

const HOUR: Nanos = 3600 * SECOND;
const TEMPORALITIES: [&str; 2] = ["cumulative", "delta"];

fn network(temporality: &str, more: &[&str]) -> Network {
    let exporters = format!("exporters=[{{endpoint: 'backend:1', temporality: {temporality}}}]");
    Network::new(World::new(&setup(&[&[&*exporters], more].concat())))
}

/// The backend turns everything away for this many exports, `interval` apart.
fn outage(network: &mut Network, exports: u64, interval: Nanos) {
    for _ in 0..exports {
        network.world.now += interval;
        network.world.round(1);
        network.round_trip(|_| Answer::TurnAway);
    }
}

fn points(payloads: &[Payload], name: &str) -> Vec<NumberDataPoint> {
    let mut points = Vec::new();
    for payload in payloads {
        let request = ExportMetricsServiceRequest::decode(payload.decompressed().unwrap().stored()).unwrap();
        let scopes = request.resource_metrics.into_iter().flat_map(|resource| resource.scope_metrics);
        for metric in scopes.flat_map(|scope| scope.metrics).filter(|metric| metric.name == name) {
            match metric.data.unwrap() {
                Data::Sum(sum) => points.extend(sum.data_points),
                Data::Gauge(gauge) => points.extend(gauge.data_points),
                other => panic!("{other:?}"),
            }
        }
    }
    points
}

fn times(payloads: &[Payload]) -> Vec<Nanos> {
    points(payloads, names::TOKENS).iter().map(|point| point.time_unix_nano).collect()
}

#[test]
fn a_quick_backend_gets_the_whole_backlog() {
    for temporality in TEMPORALITIES {
        let mut network = network(temporality, &[]);
        outage(&mut network, 100, 8 * SECOND);
        network.deliver();
        network.world.assert_exact(temporality);
        assert_eq!(times(&network.stored).len(), 100);
    }
}

#[test]
fn a_slow_backend_gets_the_newest_totals_within_seconds_and_an_even_sample_of_the_rest() {
    for temporality in TEMPORALITIES {
        let mut network = network(temporality, &[]);
        outage(&mut network, 200, 8 * SECOND);
        network.latency = Duration::from_millis(100);
        assert!(network.deliver() <= Duration::from_secs(6));
        network.world.assert_exact(temporality);
        let times = times(&network.stored);
        assert!(times.windows(2).all(|pair| pair[1] - pair[0] < 100 * SECOND), "{times:?}");
    }
}

#[test]
fn the_last_push_arrives_before_its_deadline_and_a_restart_sends_nothing_older() {
    for temporality in TEMPORALITIES {
        let mut network = network(temporality, &[]);
        outage(&mut network, 367, SECOND);
        network.latency = Duration::from_millis(100);
        network.world.pipeline.exporters.set_deadline(network.world.now, Duration::from_secs(1));
        assert!(network.deliver() < Duration::from_secs(1));
        network.world.assert_exact(temporality);
        network.world.restart_sidecar();
        assert_eq!(network.deliver(), Duration::ZERO);
    }
}

#[test]
fn a_backend_that_refuses_old_samples_gets_fresh_ones_after_a_few_requests() {
    let mut network = network("cumulative", &[]);
    outage(&mut network, 300, 60 * SECOND);
    let oldest_taken = network.world.now - HOUR;
    let is_too_old = |payload: &Payload| times(std::slice::from_ref(payload))[0] < oldest_taken;
    let by_age = |payload: &Payload| if is_too_old(payload) { Answer::Reject } else { Answer::Accept };
    while network.round_trip(|attempt| by_age(&attempt.payload)) > 0 {}
    network.world.assert_exact("after the refusals");
    let refused = network.stored.iter().filter(|payload| is_too_old(payload)).count();
    assert!(refused <= 3 && network.stored.len() > 30, "{refused} of {}", network.stored.len());
}

#[test]
fn no_delta_is_sent_older_than_an_hour() {
    for max_queue_bytes in ["1KiB", "8MiB"] {
        let mut network = network("delta", &[&format!("exporters.0.max_queue_bytes={max_queue_bytes}")]);
        outage(&mut network, 180, 60 * SECOND);
        network.deliver();
        network.world.assert_exact(max_queue_bytes);
        assert!(times(&network.stored).iter().all(|time| *time > network.world.now - HOUR));
    }
}

#[test]
fn deltas_that_grew_old_in_the_state_folder_end_at_the_restart() {
    let mut network = network("delta", &[]);
    outage(&mut network, 5, SECOND);
    network.world.now += 3 * HOUR;
    network.world.restart_sidecar();
    let restart = network.world.now;
    network.deliver();
    network.world.assert_exact("after three hours");
    assert_eq!(times(&network.stored), [restart]);
}

#[test]
fn a_delta_that_may_have_been_stored_is_never_merged() {
    let mut network = network("delta", &[]);
    network.world.round(3);
    network.round_trip(|_| Answer::Lose);
    outage(&mut network, 3, HOUR);
    network.deliver();
    network.world.assert_exact("the backend recognises the repeat");
}

#[test]
fn a_refused_delta_that_is_then_stored_counts_once_after_a_kill() {
    for reply in [Reply::Lose, Reply::Die, Reply::Accept] {
        for disk_is_slow in [false, true] {
            let mut network = network("delta", &[]);
            outage(&mut network, 3, SECOND);
            let world = &mut network.world;
            world.now += 3 * HOUR;
            world.disk_is_slow = disk_is_slow;
            assert_eq!(world.attempt(0, reply), !disk_is_slow, "it waits for the disk");
            world.restart_sidecar();
            world.heal();
            world.assert_exact(&format!("{reply:?}"));
        }
    }
}

#[test]
fn a_refused_delta_is_kept_fresh_when_the_outage_outlasts_a_restart() {
    let mut network = network("delta", &[]);
    outage(&mut network, 3, SECOND);
    network.world.restart_sidecar();
    outage(&mut network, 3, HOUR);
    network.deliver();
    network.world.assert_exact("after the outage");
    assert!(times(&network.stored).iter().all(|time| *time > network.world.now - HOUR));
}

#[test]
fn after_a_failure_that_may_have_stored_deltas_no_more_are_risked_until_the_backend_works() {
    let mut network = network("delta", &[]);
    outage(&mut network, 10, SECOND);
    for _ in 0..8 {
        network.round_trip(|_| Answer::Fail);
    }
    assert_eq!(times(&network.stored).len(), 1);
    network.deliver();
    network.world.assert_exact("nothing twice");
}

#[test]
fn a_shutdown_just_after_a_flush_sends_no_empty_delta_and_none_in_the_same_second() {
    let mut network = network("delta", &[]);
    network.world.round(2);
    for requests in [0, 3] {
        network.world.serve(requests);
        let now = network.world.now;
        network.world.scrape();
        network.world.now = now + 12_000_000;
        network.world.pipeline.export(network.world.now);
    }
    network.deliver();
    network.world.assert_exact("closely spaced");
    let times = times(&network.stored);
    assert!(times.len() == 2 && times[1] - times[0] >= SECOND, "{times:?}");
}

#[test]
fn requests_that_are_too_large_are_split_and_later_ones_are_made_to_fit() {
    for temporality in TEMPORALITIES {
        let mut network = network(temporality, &["targets=['a:1', 'b:1', 'c:1', 'd:1', 'e:1', 'f:1']"]);
        let refusals = std::cell::Cell::new(0);
        for _ in 0..10 {
            network.world.round(2);
            let by_size = |payload: &Payload| {
                if payload.plain_len() <= 4000 {
                    return Answer::Accept;
                }
                refusals.set(refusals.get() + 1);
                Answer::TooLarge
            };
            while network.round_trip(|attempt| by_size(&attempt.payload)) > 0 {}
        }
        network.world.assert_exact(temporality);
        assert!((1..=4).contains(&refusals.get()), "{refusals:?}");
        assert!(!network.world.disk.contents().files.keys().any(|name| name.starts_with("request")));
    }
}

fn fleet(targets: usize, more: &[&str]) -> Network {
    let targets: Vec<String> = (0..targets).map(|number| format!("pod-{number}:8000")).collect();
    let mut network = network("cumulative", &[&[&*format!("targets={targets:?}")], more].concat());
    network.latency = Duration::from_millis(300);
    network
}

/// As many requests as 1,000 vLLM servers fill.
#[test]
fn an_export_of_125_requests_takes_under_4_seconds_at_300_ms_each() {
    let mut network = fleet(125, &["exporters.0.max_request_points=7"]);
    network.world.round(1);
    assert!(network.world.pipeline.status(0).exporters[0].queued_requests >= 125);
    assert!(network.deliver() < Duration::from_secs(4));
    network.world.assert_exact("a fleet");
}

#[test]
fn a_backend_that_takes_everything_too_slowly_shows_in_the_status() {
    let mut network =
        fleet(40, &["exporters.0.max_request_points=7", "exporters.0.max_concurrent_requests=1"]);
    for _ in 0..6 {
        let next_export = network.world.now + 10 * SECOND;
        network.world.export();
        while network.world.now < next_export {
            network.round_trip(|_| Answer::Accept);
        }
    }
    let status = network.world.pipeline.status(network.world.now).exporters.remove(0);
    assert!(status.error.unwrap().contains("more slowly") && status.backlog_seconds > 50.0);
    network.deliver();
    assert_eq!(network.world.pipeline.status(network.world.now).exporters[0].error, None);
}

#[test]
fn a_gauge_that_stops_gets_one_staleness_marker_if_the_backend_is_prometheus() {
    for (endpoint, markers) in [("backend:1/api/v1/otlp", 1), ("backend:1", 0)] {
        let mut network = network("cumulative", &[&format!("exporters.0.endpoint={endpoint}")]);
        let World { pipeline, servers, now, .. } = &mut network.world;
        let page = servers[0].1.page() + "vllm:num_requests_running{model_name=\"model-0\"} 3\n";
        pipeline.handle_scrape(
            servers[0].0,
            crate::scrape::Scrape::of_page(page.as_bytes(), "text/plain"),
            *now + 1,
        );
        network.world.export();
        network.world.fail_scrape(0);
        network.world.export();
        network.world.export();
        network.deliver();
        let points = points(&network.stored, "inference.requests.running");
        assert_eq!((points.len(), points[0].flags), (1 + markers, 0));
        assert!(points[1..].iter().all(|point| point.flags == 1 && point.value.is_none()));
    }
}

#[test]
fn queues_keep_to_their_share_of_the_memory_budget() {
    let mut network = Network::new(World::new(&setup(&[])));
    network.world.pipeline.exporters.set_memory_room(40_000);
    outage(&mut network, 100, SECOND);
    assert!((30_000..50_000).contains(&network.world.pipeline.exporters.queued_bytes()));
    network.deliver();
    network.world.assert_exact("within the budget");
}

#[test]
fn points_follow_the_clock_back_after_a_rewind() {
    let mut network = network("delta", &[]);
    network.world.round(1);
    network.world.now += 8 * HOUR;
    network.world.export();
    network.deliver();
    network.world.now -= 8 * HOUR;
    network.world.pipeline.exporters.rewind(network.world.now);
    network.world.backends.clear();
    network.world.round(2);
    let export = network.world.now;
    network.deliver();
    assert_eq!(times(&network.stored).last(), Some(&export));
    assert_eq!(network.world.backends["backend"].tokens(), 14.0);
}
