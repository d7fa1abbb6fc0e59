//! Real servers' pages.

use super::*;
use crate::scrape::recording::{Recording, replay};

pub(super) fn replayed(name: &str) -> Snapshot {
    let setup = setup("");
    let recording = Recording::open(&fixture("recordings").join(name), &setup.settings.limits).unwrap();
    let replayed = replay(recording, &setup, |_, _| {}).unwrap();
    replayed.engine.snapshot(Layout::Explicit, replayed.end)
}

fn odd_state(name: &str) -> String {
    read_fixture(&format!("odd-states/{name}.prom"))
}

/// The figures are read off each recording's last page.
#[test]
fn every_recording_gives_the_servers_own_totals() {
    for (name, input, output, finished, first_tokens) in [
        ("jetstream-acd4f5a-overloaded", 56_644, 7823, 187, 187),
        ("jetstream-acd4f5a-tpot-inf", 54_384, 2773, 174, 174),
        ("sglang-1.0.1", 34_100, 10_929, 292, 292),
        ("triton-2.51.0", 52_089, 7063, 395, 171),
        ("triton-2.51.0-traced", 0, 0, 173, 0),
        ("vllm-0.10.2", 12_335, 2158, 159, 165),
        ("vllm-0.35.0", 12_335, 2699, 160, 165),
        ("vllm-0.35.0-rust-frontend", 12_335, 2547, 165, 165),
    ] {
        let snapshot = replayed(name);
        let found = [
            total(&snapshot, names::TOKENS, &[INPUT]),
            total(&snapshot, names::TOKENS, &[OUTPUT]),
            total(&snapshot, names::FINISHED, &[]),
            total(&snapshot, names::TTFT, &[]),
        ];
        assert_eq!(found, [input, output, finished, first_tokens].map(f64::from), "{name}");
    }
}

#[test]
fn what_a_server_lacks_is_absent() {
    let early = replayed("jetstream-0.2.2");
    assert_eq!(number(&early, "inference.slots.utilization", &[]), Some(0.125));
    for snapshot in [early, replayed("triton-2.51.0-traced")] {
        for name in [names::TOKENS, names::TTFT, names::KV_CACHE, names::RUNNING] {
            assert_eq!(snapshot.named(name).count(), 0, "{name}");
        }
    }
}

#[test]
fn totals_grow_across_a_model_reload() {
    let [used, unloaded, reloaded] = ["cache-and-metric-tags", "after-model-unload", "after-model-reload"]
        .map(|state| odd_state(&format!("triton-2.51.0.{state}")));
    let mut rig = Rig::new("").counting_from_zero();
    let state = |rig: &Rig| (rig.number(names::FINISHED, &[]), rig.number(names::WAITING, &[]));
    assert_eq!(state(rig.feed(&used)), (Some(4.0), Some(0.0)));
    assert_eq!(state(rig.feed(unloaded)), (Some(4.0), None));
    assert_eq!(state(rig.feed(reloaded)), (Some(4.0), Some(0.0)));
    assert_eq!(state(rig.feed(&used)), (Some(8.0), Some(0.0)));
    assert_eq!(rig.number("triton.local_cache.lookups", &[]), Some(4.0), "the cache outlived the model");
}

#[test]
fn odd_states_give_what_the_page_says() {
    let of = |name| Rig::new("").counting_from_zero().feed(odd_state(name)).snapshot();
    let negative = of("jetstream-acd4f5a.negative-sum");
    let waits = point(&negative, "jetstream.wait_time_per_request", &[]).unwrap();
    assert_eq!(waits.value.totals(), Some(&Totals::new(1, None)));

    let shared = of("vllm-0.35.0.two-api-servers");
    assert_eq!(
        (total(&shared, names::FINISHED, &[]), number(&shared, names::TOKENS, &[OUTPUT])),
        (12.0, Some(36.0))
    );
    assert_eq!(number(&shared, "inference.kv_cache.capacity", &[]), Some(16_384.0));

    let frozen = of("triton-2.51.0.counter-latencies-false-after-3-requests");
    assert_eq!(
        (number(&frozen, names::FINISHED, &[]), number(&frozen, "triton.inferences", &[])),
        (Some(3.0), None)
    );
}

#[test]
fn the_way_a_page_is_written_changes_nothing() {
    let page = real_page();
    let samples = || page.lines().filter(|line| !line.starts_with('#'));
    let mut shuffled: Vec<&str> = page.lines().collect();
    fastrand::Rng::with_seed(1).shuffle(&mut shuffled);
    let reverse_labels = |line: &str| match line.split_once('{').zip(line.rsplit_once("\"}")) {
        Some(((name, rest), (_, value))) => {
            let labels: Vec<_> = rest[..rest.len() - value.len() - 2].rsplit("\",").collect();
            format!("{name} {{ {}\", }}{value}\n", labels.join("\", "))
        }
        None => format!("{line}\n"),
    };
    let setup = setup("");
    let points =
        |page: &str| Rig::of(setup.clone()).counting_from_zero().feed(page).feed(page).snapshot().points;
    let expected = points(&page);
    assert!(expected.len() > 40);
    for (how, rewritten) in [
        ("CRLF and a byte-order mark", format!("\u{feff}{}", page.replace('\n', "\r\n"))),
        ("no last newline", page.trim_end().to_owned()),
        ("lines in any order", shuffled.join("\n\n")),
        ("labels in any order", page.lines().map(reverse_labels).collect()),
        ("no types", samples().map(|line| format!("{line}\n")).collect()),
        ("timestamps", samples().map(|line| format!("  {line}\t1700000000000 \n")).collect()),
        ("underscores", page.replace("\nvllm:", "\nvllm_")),
        ("twice", page.repeat(2)),
    ] {
        assert!(points(&rewritten) == expected, "{how}");
    }
}
