//! The same traffic gives the same names and values on every server and release.

use super::*;
use crate::schema::Exposure;

const TTFT: &str = "gen_ai.server.time_to_first_token";
const TPOT: &str = "gen_ai.server.time_per_output_token";
const DURATION: &str = "gen_ai.server.request.duration";
const GAPS: &str = "inference.inter_token_latency";
const QUEUE: &str = "inference.request.queue_time";
const PREFILL: &str = "inference.request.prefill_time";
const DECODE: &str = "inference.request.decode_time";
const INPUT: &str = "inference.request.input_tokens";
const OUTPUT: &str = "inference.request.output_tokens";
const TOKENS: &str = "inference.tokens";
const FINISHED: &str = "inference.requests.finished";
const RUNNING: &str = "inference.requests.running";
const WAITING: &str = "inference.requests.waiting";
const KV_CACHE: &str = "inference.kv_cache.utilization";
const SLOTS: &str = "inference.slots.utilization";
const QUERIES: &str = "inference.prefix_cache.queries";
const HITS: &str = "inference.prefix_cache.hits";
const PREEMPTIONS: &str = "inference.preemptions";

/// What the traffic of [`pages`] amounts to: the unit, a histogram's count, and the sum or value.
const TRUTH: &[(&str, &str, Option<u64>, f64)] = &[
    (TTFT, "s", Some(4), 0.8),
    (TPOT, "s", Some(4), 0.4),
    (DURATION, "s", Some(4), 2.4),
    (GAPS, "s", Some(16), 1.6),
    (QUEUE, "s", Some(4), 0.2),
    (PREFILL, "s", Some(4), 0.6),
    (DECODE, "s", Some(4), 1.6),
    (INPUT, "{token}", Some(4), 40.0),
    (OUTPUT, "{token}", Some(4), 20.0),
    (TOKENS, "{token}", None, 20.0),
    (FINISHED, "{request}", None, 4.0),
    (RUNNING, "{request}", None, 2.0),
    (WAITING, "{request}", None, 3.0),
    (KV_CACHE, "1", None, 0.25),
    (SLOTS, "1", None, 0.25),
    (QUERIES, "{token}", None, 32.0),
    (HITS, "{token}", None, 16.0),
    (PREEMPTIONS, "{preemption}", None, 1.0),
];

fn all_but(lacking: &[&str]) -> Vec<&'static str> {
    TRUTH.iter().map(|row| row.0).filter(|name| !lacking.contains(name)).collect()
}

/// The page is recognised, gives exactly these of the shared metrics, and `schema show` foretells them.
#[track_caller]
fn assert_era(page: &str, server: &str, release: &str, wanted: &[&str]) -> Rig {
    let rig = convert(page);
    let (recognition, snapshot) = (rig.engine.recognition(), rig.snapshot());
    let era = format!("{server} {release}, taken for {:?} {:?}", recognition.version, recognition.variant);
    assert_eq!(server_of(recognition), Some(server), "{era}");
    assert!(admits(recognition, release) && !recognition.stats_off, "{era}");
    assert_eq!(recognition.coverage.missing, [""; 0], "{era}");
    assert_eq!(recognition.coverage.unmapped, [""; 0], "{era}");
    for &(name, unit, count, amount) in TRUTH {
        let selector: &[_] = if name == TOKENS { &[("gen_ai.token.type", "output")] } else { &[] };
        let point = crate::engine::tests::point(&snapshot, name, selector);
        assert_eq!(point.is_some(), wanted.contains(&name), "{name} on {era}");
        let Some(point) = point else { continue };
        let totals = point.value.totals();
        let found = totals.map_or(point.value.number(), |totals| totals.sum()).unwrap();
        assert_eq!(
            (&*point.metric.unit, totals.map(|totals| totals.count)),
            (unit, count),
            "{name} on {era}"
        );
        assert!((found - amount).abs() < 1e-9, "{name} on {era} is {found}, not {amount}");
        assert_eq!(point.attributes.get("gen_ai.provider.name"), Some(server));
        assert_eq!(point.attributes.get("gen_ai.request.model"), (server != "jetstream").then_some("m"));
    }
    let input = rig.number(TOKENS, &[("gen_ai.token.type", "input")]);
    assert_eq!(input, wanted.contains(&TOKENS).then_some(40.0), "{era}");
    let schema = catalog().get(server).unwrap();
    let release = schema.facts.releases.resolve(release).unwrap();
    let foretold = Exposure::of(schema, release, recognition.variant.as_deref()).unwrap().outputs();
    for name in wanted {
        assert!(foretold.iter().any(|output| output.name == *name), "{name} is not shown for {era}");
    }
    rig
}

fn source_of(rig: &Rig, name: &str) -> String {
    rig.snapshot().named(name).next().unwrap().attributes.get("infertap.source").unwrap().to_owned()
}

#[test]
fn every_era_of_vllm_v0_gives_the_same_names() {
    let eras: [(&[&str], &[&str]); 4] = [
        (&["0.4.0", "0.4.1"], &[QUEUE, PREFILL, DECODE, PREEMPTIONS, INPUT, OUTPUT, FINISHED]),
        (&["0.4.2"], &[QUEUE, PREFILL, DECODE, PREEMPTIONS]),
        (&["0.4.3", "0.5.5", "0.6.3"], &[QUEUE, PREFILL, DECODE]),
        (&["0.6.4", "0.7.3", "0.8.2", "0.8.3", "0.9.2", "0.10.2"], &[]),
    ];
    for (releases, lacking) in eras {
        for release in releases {
            let wanted = all_but(&[lacking, &[SLOTS, QUERIES, HITS]].concat());
            let rig = assert_era(&pages::vllm("V0", release), "vllm", release, &wanted);
            assert_eq!(rig.engine.recognition().variant.as_deref(), Some("V0"), "{release}");
            assert_eq!([source_of(&rig, TTFT), source_of(&rig, TPOT)], ["server", "derived"], "{release}");
        }
    }
}

#[test]
fn every_era_of_vllm_v1_gives_the_same_names() {
    let early = [SLOTS, QUERIES, HITS, PREEMPTIONS, DURATION, QUEUE, PREFILL, DECODE];
    assert_era(&pages::vllm("V1", "0.7.2"), "vllm", "0.7.2", &all_but(&early));
    // Nothing on this release's page says how many tokens a block of the prefix cache holds.
    assert_era(&pages::vllm("V1", "0.7.3"), "vllm", "0.7.3", &all_but(&early[..4]));
    let derived = ["0.8.0", "0.8.3", "0.8.5", "0.9.0", "0.9.2", "0.10.2"];
    let measured = ["0.11.0", "0.11.1", "0.12.0", "0.15.0", "0.16.0", "0.19.1", "0.20.0", "0.30.0", "0.35.0"];
    for (releases, source) in [(&derived[..], "derived"), (&measured[..], "server")] {
        for release in releases {
            let rig = assert_era(&pages::vllm("V1", release), "vllm", release, &all_but(&[SLOTS]));
            assert_eq!(rig.engine.recognition().variant.as_deref(), Some("V1"), "{release}");
            assert_eq!(source_of(&rig, TPOT), source, "{release}");
            assert_eq!(rig.number(FINISHED, &[("inference.finish_reason", "stop")]), Some(4.0));
        }
    }
}

#[test]
fn vllm_gives_the_same_names_under_every_prefix() {
    for (engine, release) in [("V0", "0.6.4"), ("V1", "0.8.5"), ("V1", "0.11.0"), ("V1", "0.35.0")] {
        let page = pages::vllm(engine, release);
        let wanted = all_but(if engine == "V0" { &[SLOTS, QUERIES, HITS] } else { &[SLOTS] });
        let usual = convert(&page).snapshot();
        for prefix in ["vllm_", "ray_vllm:", "ray_vllm_", ""] {
            let rig = assert_era(&page.replace("vllm:", prefix), "vllm", release, &wanted);
            let names = |snapshot: &crate::model::Snapshot| -> Vec<_> {
                let names = snapshot.points.iter().map(|point| point.metric.name.clone());
                // Aborts are not derived under Ray or NIM, whose pages do not tell V0 from V1.
                names.filter(|name| name != crate::model::names::FAILED).collect()
            };
            assert_eq!(names(&rig.snapshot()), names(&usual), "{release} as {prefix:?}");
            assert!(names(&usual).iter().all(|name| is_legal(name)));
        }
    }
}

#[test]
fn every_era_of_triton_gives_the_same_names() {
    for release in ["1.13.0", "2.0.0", "2.26.0", "2.38.0", "2.42.0", "2.48.0", "2.52.0", "2.72.0"] {
        let wanted: &[_] =
            if version(release) < version("2.38") { &[FINISHED] } else { &[FINISHED, WAITING] };
        let rig = assert_era(&pages::triton(release), "triton", release, wanted);
        for (name, value) in
            [("request.time", 2.4), ("queue.time", 0.2), ("inferences", 8.0), ("request.failures", 1.0)]
        {
            let found = rig.number(&format!("triton.{name}"), &[]).unwrap();
            assert!((found - value).abs() < 1e-9, "{name} on {release} is {found}");
        }
    }
}

#[test]
fn every_era_of_tritons_vllm_backend_gives_the_same_names() {
    let first = [TTFT, TPOT, GAPS, TOKENS, FINISHED];
    assert_era(&pages::triton_with_vllm("2.49.0"), "triton", "24.08", &first);
    for release in ["2.50.0", "2.53.0", "2.54.0", "2.65.0"] {
        let wanted = [&first[..], &[DURATION, INPUT, OUTPUT]].concat();
        assert_era(&pages::triton_with_vllm(release), "triton", release, &wanted);
    }
}

#[test]
fn every_era_of_tritons_tensorrt_backend_gives_the_same_names() {
    let wanted = [FINISHED, WAITING, RUNNING, TTFT, TOKENS, INPUT, OUTPUT, KV_CACHE];
    for (release, count) in [("2.41.0", 3), ("2.52.0", 4), ("2.53.0", 7), ("2.56.0", 8)] {
        let rig = assert_era(&pages::triton_with_tensorrt(release), "triton", release, &wanted[..count]);
        assert_eq!(rig.number("inference.requests.limit", &[]), Some(64.0));
        assert_eq!(rig.number("inference.kv_cache.block_size", &[]), Some(16.0));
    }
}

#[test]
fn every_era_of_jetstream_gives_the_same_names() {
    let wanted =
        [WAITING, SLOTS, FINISHED, TOKENS, INPUT, OUTPUT, QUEUE, PREFILL, DECODE, TTFT, TPOT, DURATION];
    let eras = [("05-20", 2), ("06-12", 2), ("06-24", 2), ("07-22", 2), ("08-05", 6), ("08-07", 12)];
    for (day, count) in eras {
        let date = format!("2024-{day}");
        assert_era(&pages::jetstream(&date), "jetstream", &date, &wanted[..count]);
    }
    for date in ["2025-01-08", "2025-04-14"] {
        let rig = assert_era(&pages::jetstream(date), "jetstream", date, &wanted);
        assert_eq!(
            [TTFT, TPOT, DURATION].map(|name| source_of(&rig, name)),
            ["derived", "server", "derived"]
        );
    }
}

#[test]
fn every_era_of_sglang_gives_the_same_names() {
    let wanted =
        [RUNNING, WAITING, KV_CACHE, TOKENS, FINISHED, TTFT, TPOT, DURATION, GAPS, QUEUE, INPUT, OUTPUT];
    for (release, count) in [("0.3", 12), ("0.4", 9), ("0.4.10", 9), ("0.5.4", 10), ("1.0.1", 10)] {
        for prefix in ["sglang:", "sglang_"] {
            assert_era(
                &pages::sglang(release).replace("sglang:", prefix),
                "sglang",
                release,
                &wanted[..count],
            );
        }
    }
}
