//! Real servers' pages, read in place.

use std::fs;

use super::*;
use crate::config::Layout;
use crate::model::Value;

/// By the start of a file's name: its server, and its release where the name lacks it and it is known.
const ORIGINS: &[(&str, Option<&str>, Option<&str>)] = &[
    ("vllm-v0-2024-06", Some("vllm"), Some("0.5.0")),
    ("vllm", Some("vllm"), None),
    ("ray", Some("vllm"), None),
    ("nim", Some("vllm"), None),
    ("triton-trtllm-ensemble-pre-23.12", Some("triton"), Some("23.11")),
    ("triton", Some("triton"), None),
    ("jetstream-acd4f5a", Some("jetstream"), Some("2025-04-14")),
    ("jetstream", Some("jetstream"), None),
    ("sglang-2024-11", Some("sglang"), Some("0.3")),
    ("sglang", Some("sglang"), None),
    ("llamacpp", Some("llamacpp"), None),
    ("tgi", Some("tgi"), None),
    ("trtllm-serve", Some("trtllm"), None),
];

fn entries(folder: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<_> = folder.read_dir().unwrap().map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    paths
}

fn name_of(path: &Path) -> &str {
    path.file_name().unwrap().to_str().unwrap()
}

#[track_caller]
fn assert_recognised(name: &str, found: &Recognition) {
    let &(_, server, release) = ORIGINS.iter().find(|origin| name.starts_with(origin.0)).unwrap();
    assert_eq!(server_of(found), server, "{name}");
    let in_name =
        || name.strip_prefix(server?)?.strip_prefix('-').filter(|rest| Version::parse(rest).is_some());
    if let Some(release) = release.or_else(in_name) {
        assert!(admits(found, release), "{name} was taken for {:?}", found.version);
    }
    let sure: Vec<_> =
        found.switches.iter().filter(|advice| !found.possible_switches.contains(advice)).collect();
    let switches =
        [("stats-disabled", "--disable-log-stats"), ("latencies-false", "counter_latencies=false")];
    match switches.iter().find(|switch| name.contains(switch.0)) {
        Some((_, switch)) => assert!(sure.len() == 1 && sure[0].contains(switch), "{name}: {sure:?}"),
        None => {
            assert!(sure.is_empty() && !found.stats_off, "{name}: {sure:?}");
            let is_excerpt = name.contains(".head.") || name.contains(".trimmed.");
            assert!(is_excerpt || found.coverage.missing.is_empty(), "{name}: {:?}", found.coverage.missing);
        }
    }
    if server.is_some_and(|server| ["vllm", "triton", "jetstream"].contains(&server)) {
        assert_eq!(found.coverage.unmapped, [""; 0], "{name}");
    }
}

#[test]
#[ignore = "needs INFERTAP_SHARED"]
fn shared_scrapes_all_convert() {
    let mut paths = [entries(&shared("public-files")), entries(&shared("snapshots"))].concat();
    paths.retain(|path| name_of(path).ends_with(".prom"));
    assert!(paths.len() >= 36, "{}", paths.len());
    let everything = setup("metrics: {groups: {runtime: true}}");
    for path in &paths {
        let (name, rig) = (name_of(path), convert_with(everything.clone(), fs::read(path).unwrap()));
        assert_recognised(name, rig.engine.recognition());
        let points = rig.engine.snapshot(Layout::Explicit, rig.now).points;
        assert!(points.iter().any(|point| !point.metric.name.starts_with("infertap.")), "{name}");
        for point in points {
            let numbers = match &point.value {
                Value::Histogram(histogram) => {
                    assert_eq!(
                        histogram.counts.iter().sum::<u64>(),
                        histogram.totals.count,
                        "{name}: {point:?}"
                    );
                    histogram.bounds.iter().copied().chain(histogram.totals.sum()).collect()
                }
                value => vec![value.number().unwrap()],
            };
            assert!(
                is_legal(&point.metric.name) && numbers.iter().all(|number| number.is_finite()),
                "{name}: {point:?}"
            );
        }
    }
}

#[test]
#[ignore = "needs INFERTAP_SHARED"]
fn shared_recordings_are_recognised_in_every_scrape() {
    let recordings = entries(&shared("recordings"));
    assert!(recordings.len() >= 8);
    for recording in &recordings {
        for scrape in entries(&recording.join("scrapes")) {
            assert_recognised(name_of(recording), &recognise(&fs::read_to_string(scrape).unwrap()));
        }
    }
}

#[test]
#[ignore = "needs INFERTAP_SHARED"]
fn shared_names_of_a_stock_vllm_are_all_that_its_schema_expects() {
    let listing = fs::read_to_string(shared("public-files/vllm-0.26.0.families.txt")).unwrap();
    let names = listing.lines().filter(|line| !line.starts_with('#')).filter_map(|line| line.split_once(' '));
    let page: String = names.map(|(name, _)| format!("{name} 0\n")).collect();
    let found = recognise_with(&page, &Hints { pinned_version: Some("0.26.0"), ..Hints::default() });
    assert_eq!((&found.coverage.missing, &found.coverage.unmapped), (&vec![], &vec![]));
    assert_eq!(found.coverage.mapped.len(), page.lines().count());
}

#[test]
#[ignore = "needs INFERTAP_SHARED"]
fn shared_page_of_llama_cpp_fits_the_built_in_schema() {
    let rig = convert(fs::read(shared("public-files/llamacpp-b10809.prom")).unwrap());
    assert_eq!(rig.engine.recognition().coverage.missing, [""; 0]);
    assert_eq!(rig.number("inference.tokens", &[("gen_ai.token.type", "output")]), Some(224.0));
}
