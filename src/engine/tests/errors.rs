//! Handled and failed requests.

use super::recorded::replayed;
use super::*;
use crate::model::time::MILLISECOND;
use crate::sim::{Failures, Flavor, Question, Server, Workload};

const HANDLED: &str = "inference.requests.handled";
const ERROR_TYPE: &str = "error.type";
const TYPES: [&str; 4] = ["invalid", "rejected", "server", "aborted"];

/// Handled, then the failed of each of [`TYPES`]; `None` where there is no such point.
fn counts(snapshot: &Snapshot) -> (Option<u64>, [Option<u64>; 4]) {
    let sum = |name, kind: Option<&str>| {
        let points = snapshot.named(name).filter(|point| point.attributes.get(ERROR_TYPE) == kind);
        points.map(|point| size(point) as u64).reduce(|a, b| a + b)
    };
    (sum(HANDLED, None), TYPES.map(|kind| sum(names::FAILED, Some(kind))))
}

fn of_page(page: &str) -> (Option<u64>, [Option<u64>; 4]) {
    counts(&Rig::new("").counting_from_zero().feed(page).snapshot())
}

fn aborted(rig: &Rig) -> u64 {
    counts(&rig.snapshot()).1[3].unwrap()
}

/// The figures are those of each recording's client. SGLang also counts its own warm-up request.
#[test]
fn recordings_give_their_clients_counts() {
    for (name, handled, failed) in [
        ("../field/vllm-0.35.0-errors", 196, [Some(27), Some(0), Some(0), Some(26)]),
        ("vllm-0.35.0", 165, [Some(0), Some(0), Some(0), Some(5)]),
        ("vllm-0.35.0-rust-frontend", 165, [Some(0), Some(0), Some(0), Some(6)]),
        ("vllm-0.10.2", 165, [Some(0), None, Some(0), Some(6)]),
        ("../field/sglang-1.0.1-errors", 301, [Some(9), Some(0), Some(0), Some(12)]),
        ("dynamo-1.6.1-frontend", 360, [Some(11), Some(0), Some(3), Some(15)]),
    ] {
        assert_eq!(counts(&replayed(name)), (Some(handled), failed), "{name}");
    }
    for name in ["dynamo-1.6.1-worker", "jetstream-acd4f5a-overloaded"] {
        assert_eq!(counts(&replayed(name)), (None, [None; 4]), "{name}");
    }
}

#[test]
fn counts_start_at_zero_and_name_the_only_model() {
    let page = read_fixture("field/vllm-0.35.0-errors/scrapes/0000.prom");
    for settings in ["", "metrics: {exclude: [inference.requests.finished, 'vllm.*', 'gen_ai.*']}"] {
        let snapshot = Rig::new(settings).feed(&page).snapshot();
        assert_eq!(counts(&snapshot), (Some(0), [Some(0); 4]));
        for point in snapshot.named(HANDLED).chain(snapshot.named(names::FAILED)) {
            assert_eq!(point.attributes.get(names::MODEL), Some("sleeper"));
            let is_estimate = point.attributes.get(ERROR_TYPE) == Some("aborted");
            assert_eq!(point.attributes.get(names::SOURCE).is_some(), is_estimate);
        }
    }
}

#[test]
fn each_kind_of_simulated_failure_counts_once() {
    let failures = Failures { invalid: 0.1, rejected: 0.2, server_errors: 0.05, hang_ups: 0.15 };
    let workload = Workload { requests: Some(200), slots: 2, delay: 2.0, failures, ..Workload::default() };
    let mut server = Server::new(Flavor::Vllm, workload, 3, START - MILLISECOND).keeping_history();
    let mut rig = Rig::new("");
    for _ in 0..60 {
        server.advance_to(rig.now + SECOND);
        rig.feed(server.page());
    }
    let truth = server.truth(&Question::default()).unwrap().requests;
    let failed = [truth.invalid, truth.rejected, truth.server, truth.aborted];
    assert_eq!(counts(&rig.snapshot()), (Some(200), failed.map(Some)));
}

#[test]
fn a_rejection_is_no_server_error_even_a_scrape_before_its_response() {
    let page = |rejections: u64, responses: u64, engine_errors: u64| {
        format!(
            "{IDLE}vllm:admission_rejections_total{{model_name=\"m\",reason=\"r\"}} {rejections}\n\
             vllm:request_success_total{{model_name=\"m\",finished_reason=\"error\"}} {engine_errors}\n\
             http_requests_total{{handler=\"/v1/completions\",method=\"POST\",status=\"5xx\"}} {responses}\n\
             http_requests_total{{handler=\"/v1/models\",method=\"GET\",status=\"5xx\"}} {responses}\n"
        )
    };
    let mut rig = Rig::new("").counting_from_zero();
    let mut server_errors = |page| counts(&rig.feed(page).snapshot()).1[2].unwrap();
    assert_eq!(server_errors(page(5, 3, 0)), 0);
    assert_eq!(server_errors(page(8, 8, 0)), 0);
    // These two were rejected in a stream that had its 200.
    assert_eq!(server_errors(page(10, 8, 0)), 0);
    assert_eq!(server_errors(page(10, 8, 0)), 0);
    assert_eq!(server_errors(page(10, 9, 1)), 1);
    assert_eq!(server_errors(page(10, 9, 3)), 3);
}

#[test]
fn other_servers_put_each_failure_under_one_type() {
    let triton = |failures: &[(&str, u64)]| {
        let lines = failures.iter().map(|(labels, count)| {
            format!("nv_inference_request_failure{{model=\"m\",version=\"1\"{labels}}} {count}\n")
        });
        lines.collect::<String>()
            + "nv_inference_request_success{model=\"m\",version=\"1\"} 100\n\
               nv_inference_request_duration_us{model=\"m\",version=\"1\"} 9\n"
    };
    let reasons = [
        (",reason=\"REJECTED\"", 1),
        (",reason=\"CANCELED\"", 2),
        (",reason=\"BACKEND\"", 4),
        (",reason=\"OTHER\"", 8),
    ];
    assert_eq!(of_page(&triton(&reasons)), (Some(115), [None, Some(1), Some(12), Some(2)]));
    assert_eq!(of_page(&triton(&[("", 3)])), (Some(103), [None, None, Some(3), None]));

    let tgi = "tgi_request_success 100\ntgi_request_failure{err=\"validation\"} 1\n\
        tgi_request_failure{err=\"dropped\"} 2\ntgi_request_failure{err=\"generation\"} 4\n\
        tgi_request_failure{err=\"new\"} 8\n";
    assert_eq!(of_page(tgi), (Some(115), [1, 0, 12, 2].map(Some)));

    let trtllm = "trtllm_request_success_total{model_name=\"m\",engine_type=\"e\",finished_reason=\"stop\"} 100\n\
        trtllm_request_error_total{model_name=\"m\",engine_type=\"e\",http_code=\"400\"} 1\n\
        trtllm_request_error_total{model_name=\"m\",engine_type=\"e\",http_code=\"503\"} 2\n\
        trtllm_request_error_total{model_name=\"m\",engine_type=\"e\",http_code=\"500\"} 4\n";
    assert_eq!(of_page(trtllm), (Some(107), [Some(1), Some(2), Some(4), None]));

    // Three of its twelve answers of 400 went to clients that had left.
    let sglang = read_fixture("recordings/sglang-1.0.1/scrapes/0118.prom");
    assert_eq!(of_page(&sglang), (Some(301), [9, 0, 0, 12].map(Some)));
    let snapshot = Rig::new("").counting_from_zero().feed(sglang).snapshot();
    assert_eq!(number(&snapshot, "sglang.num_aborted_requests", &[]), Some(12.0));
}

/// Where vLLM's requests are.
#[derive(Default)]
struct Scheduler {
    queued: u64,
    prefilling: u64,
    decoding: u64,
    preempted: u64,
    first_tokens: u64,
    finished: u64,
    aborted: u64,
    started: u64,
}

impl Scheduler {
    fn run(&mut self, events: usize, hang_ups: f64, random: &mut fastrand::Rng) {
        let shift = |from: &mut u64, to: &mut u64| {
            let moved = (*from).min(1);
            *from -= moved;
            *to += moved;
            moved
        };
        for _ in 0..events {
            match random.u8(..9) {
                0 => self.queued += 1,
                1 | 2 => drop(shift(&mut self.queued, &mut self.prefilling)),
                3 | 4 => self.first_tokens += shift(&mut self.prefilling, &mut self.decoding),
                5 => drop(shift(&mut self.decoding, &mut self.preempted)),
                6 => drop(shift(&mut self.preempted, &mut self.decoding)),
                _ if random.f64() < hang_ups => drop(shift(&mut self.decoding, &mut self.aborted)),
                _ => drop(shift(&mut self.decoding, &mut self.finished)),
            }
        }
    }

    fn finish_all(&mut self) {
        self.first_tokens += std::mem::take(&mut self.queued) + std::mem::take(&mut self.prefilling);
        self.finished = self.first_tokens - self.aborted;
        self.decoding = 0;
        self.preempted = 0;
    }

    /// Writes the page's three parts in this order, and lets `between` move the requests on after each.
    fn page(&mut self, order: [u8; 3], mut between: impl FnMut(&mut Self)) -> String {
        const LABELS: &str = "engine=\"0\",model_name=\"m\"";
        const TTFT: &str = "vllm:time_to_first_token_seconds";
        let mut page = format!("process_start_time_seconds {}\n", self.started);
        for part in order {
            page += &match part {
                0 => format!(
                    "vllm:num_requests_running{{{LABELS}}} {}\nvllm:num_requests_waiting{{{LABELS}}} {}\n",
                    self.prefilling + self.decoding,
                    self.queued + self.preempted
                ),
                1 => format!(
                    "vllm:request_success_total{{{LABELS},finished_reason=\"stop\"}} {}\n",
                    self.finished
                ),
                _ => format!(
                    "{TTFT}_bucket{{{LABELS},le=\"+Inf\"}} {0}\n{TTFT}_count{{{LABELS}}} {0}\n{TTFT}_sum{{{LABELS}}} {0}\n",
                    self.first_tokens
                ),
            };
            between(self);
        }
        page
    }
}

/// vLLM's own: the gauges, the finished, the first tokens.
const IN_ORDER: [u8; 3] = [0, 1, 2];

/// The sidecar joins a busy server, whose requests are preempted and whose pages are torn.
#[test]
fn nothing_invents_an_abort() {
    let mut found = 0;
    for seed in 0..60 {
        let random = &mut fastrand::Rng::with_seed(seed);
        let hang_ups = if seed % 2 == 0 { 0.0 } else { 0.2 };
        let mut server = Scheduler { started: 1_700_000_000, ..Scheduler::default() };
        server.run(500, 0.3, random);
        let mut before = server.aborted;
        let mut of_earlier_servers = 0;
        let mut rig = Rig::new("");
        let mut order = IN_ORDER;
        for _ in 0..80 {
            rig.feed(server.page(order, |server| server.run(random.usize(..12), hang_ups, random)));
            assert!(aborted(&rig) <= of_earlier_servers + server.aborted - before, "seed {seed}");
            random.shuffle(&mut order);
            match random.u8(..30) {
                0 => rig.restart(),
                1 => drop(rig.fail(ScrapeFailure::Inconclusive)),
                2 => server.finish_all(),
                3 => {
                    of_earlier_servers += server.aborted - std::mem::take(&mut before);
                    server = Scheduler { started: rig.now / SECOND + 1, ..Scheduler::default() };
                }
                _ => {}
            }
            server.run(random.usize(..60), hang_ups, random);
        }
        found += aborted(&rig);
    }
    assert!(found > 500, "only {found} aborts were found");
}

#[test]
fn every_abort_is_found_once_the_server_is_quiet() {
    for seed in 0..10 {
        let random = &mut fastrand::Rng::with_seed(seed);
        let mut server = Scheduler { first_tokens: 90, finished: 80, aborted: 10, ..Scheduler::default() };
        let mut rig = Rig::new("");
        rig.feed(server.page(IN_ORDER, |_| {}));
        for scrape in 0..40 {
            rig.feed(server.page(IN_ORDER, |server| server.run(15, 0.2, random)));
            if scrape == 20 {
                rig.restart();
            }
        }
        server.finish_all();
        for _ in 0..3 {
            rig.feed(server.page(IN_ORDER, |_| {}));
        }
        assert!(server.aborted > 20);
        assert_eq!(aborted(&rig), server.aborted - 10, "seed {seed}");
    }
}
