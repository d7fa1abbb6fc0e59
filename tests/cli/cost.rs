//! `infertap cost`.

use serde_json::Value;

use crate::support::canned::{Canned, refusing};
use crate::support::run;
use crate::support::sidecar::{Sidecar, command};

const PAGE: &str = "tests/fixtures/recordings/vllm-0.35.0/scrapes/0108.prom";

#[track_caller]
fn estimate(args: &[&str]) -> Value {
    let finished = run(&[&["cost", "--json"], args].concat());
    assert_eq!(finished.code, Some(0), "{}", finished.stderr);
    serde_json::from_str(&finished.stdout).unwrap()
}

fn samples(page: &str) -> impl Iterator<Item = &str> {
    page.lines().filter(|line| !line.is_empty() && !line.starts_with('#'))
}

#[test]
fn the_counts_are_those_of_the_servers_page_and_of_the_sidecars() {
    let server = Canned::pages(|_| std::fs::read_to_string(PAGE).unwrap());
    let target = format!("targets.0.url={}", server.metrics_url());
    let cheap = ["metrics.profile=essential", "metrics.drop_attributes=[inference.finish_reason]"];
    for (budget, layout) in [(&[][..], "explicit"), (&cheap, "compact")] {
        let set = [&[target.as_str(), "exporters=[]"], budget].concat();
        let sidecar = Sidecar::watching(&mut command(&set));
        let page = sidecar.ask("GET /metrics").1;
        let is_own = |line: &&str| line.starts_with("infertap_") && !line.starts_with("infertap_target_info");
        let of_server = samples(&page).filter(|line| !is_own(line)).count();

        let estimate = estimate(&set.iter().flat_map(|setting| ["--set", setting]).collect::<Vec<_>>());
        let output = &estimate["outputs"][0];
        assert_eq!((&output["series"], &output["histograms"]), (&of_server.into(), &layout.into()));
        assert_eq!(output["samples_per_minute"], 6.0 * of_server as f64);
        assert_eq!(estimate["direct"]["series"], samples(&std::fs::read_to_string(PAGE).unwrap()).count());
    }
}

#[test]
fn the_largest_metrics_come_with_the_setting_that_cuts_them() {
    let text = run(&["cost", PAGE]).stdout;
    let line_of = |name| text.lines().find(|line| line.starts_with(name)).unwrap();
    // 80 bounds, +Inf, the sum and the count.
    assert!(line_of("gen_ai.server.time_to_first_token").contains(" 83  histograms: exponential"), "{text}");
    assert!(line_of("inference.request.prefill_time").ends_with("metrics.profile: essential"), "{text}");
    let cheap = estimate(&[PAGE, "--histograms=exponential", "--set=metrics.profile=essential"]);
    let largest = &cheap["outputs"][0]["metrics"][0];
    assert_eq!(largest["setting"], "metrics.drop_attributes: [inference.finish_reason]");
}

#[test]
fn an_attribute_is_advised_against_only_if_dropping_it_saves_series() {
    // An objective's criteria differ in `infertap.source`, which adds no series of its own.
    let cheap = [PAGE, "--set=metrics.profile=essential", "--set=objectives=[{name: chat, ttft: 500ms}]"];
    let metrics = |args: &[&str]| estimate(args)["outputs"][0]["metrics"].as_array().unwrap().clone();
    let mut tried = 0;
    for metric in metrics(&cheap) {
        let advice = metric["setting"].as_str().unwrap_or_default();
        let Some(list) = advice.strip_prefix("metrics.drop_attributes: ") else { continue };
        let after = metrics(&[&cheap[..], &[&format!("--set=metrics.drop_attributes={list}")]].concat());
        let cut = after.iter().find(|other| other["name"] == metric["name"]).unwrap();
        assert!(cut["series"].as_u64() < metric["series"].as_u64(), "{metric}");
        tried += 1;
    }
    assert!(tried > 0);
}

#[test]
fn discovered_targets_add_up_and_one_that_cannot_be_read_is_an_error() {
    let servers = [(); 2].map(|()| Canned::pages(|_| std::fs::read_to_string(PAGE).unwrap()));
    let [url, other] = servers.each_ref().map(Canned::metrics_url);
    let (_socket, closed) = refusing();
    let targets = format!("--set=targets=['{other}', {{url: '{url}', discover: dns}}, '{closed}']");
    let finished = run(&["cost", "--json", &targets]);
    assert!(finished.code == Some(1) && finished.stderr.contains("is not counted"), "{finished:?}");
    let both: Value = serde_json::from_str(&finished.stdout).unwrap();
    let series = |estimate: &Value| estimate["outputs"][0]["series"].as_u64().unwrap();
    assert_eq!((series(&both), &both["not_counted"]), (2 * series(&estimate(&[&url])), &1.into()));
}

#[test]
fn bounds_out_of_order_and_a_missing_file_are_refused() {
    let unordered = run(&["cost", PAGE, "--set=metrics.buckets.gen_ai.server.request.duration=[2, 1]"]);
    assert!(unordered.code == Some(2) && unordered.stderr.contains("out of order"), "{unordered:?}");
    let missing = run(&["cost", "absent.prom"]);
    assert!(missing.code == Some(1) && missing.stderr.contains("absent.prom"), "{missing:?}");
}
