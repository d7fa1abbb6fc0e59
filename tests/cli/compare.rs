//! `infertap compare`, on real servers' recordings.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::record::json_lines;
use crate::report::{BENCHMARK, json_report};
use crate::support::{Finished, run};

/// What release 0.1.0 wrote for `BENCHMARK`.
const RELEASED_REPORT: &str = "tests/fixtures/release-0.1.0/benchmark-report.json";

fn gate(a: &Path, b: &Path) -> Finished {
    run(&["compare", a.to_str().unwrap(), b.to_str().unwrap(), "--fail-on-regression", "10%"])
}

/// Copies a recording as if the server's clock ran slow: every time on its pages and in its index is stretched.
fn slowed(recording: &Path, factor: f64, copy: &Path) {
    let is_a_time =
        |name: &str| ["_seconds", "_duration_us", "jetstream_time"].iter().any(|part| name.contains(part));
    let stretch = |number: &str| number.parse::<f64>().unwrap() * factor;
    let line = |line: &str| match (line.split_once("le=\""), line.rsplit_once(' ')) {
        _ if line.starts_with('#') || !is_a_time(line.split(['{', ' ']).next().unwrap()) => {
            format!("{line}\n")
        }
        (Some((before, rest)), _) if !rest.starts_with('+') => {
            let (bound, after) = rest.split_once('"').unwrap();
            format!("{before}le=\"{}\"{after}\n", stretch(bound))
        }
        (None, Some((series, value))) if !series.contains("_count") && !series.contains("_created") => {
            format!("{series} {}\n", stretch(value))
        }
        _ => format!("{line}\n"),
    };
    fs::create_dir_all(copy.join("scrapes")).unwrap();
    let mut scrapes = json_lines(recording.join("index.jsonl"));
    let start = scrapes[0]["unix_ms"].as_f64().unwrap();
    for scrape in &mut scrapes {
        let file = scrape["file"].as_str().unwrap();
        let page: String = fs::read_to_string(recording.join(file)).unwrap().lines().map(line).collect();
        fs::write(copy.join(file), page).unwrap();
        scrape["unix_ms"] = ((start + (scrape["unix_ms"].as_f64().unwrap() - start) * factor) as u64).into();
    }
    fs::write(copy.join("index.jsonl"), scrapes.iter().map(|it| format!("{it}\n")).collect::<String>())
        .unwrap();
}

/// Neither half is a regression against the other, and a copy that is a fifth slower is one against the whole.
fn assert_gate_tells_slowness_from_chance(recording: &Path) {
    let folder = tempfile::tempdir().unwrap();
    let name = recording.to_str().unwrap();
    let stretches = json_report(&[name])["window"]["active_stretches"].take();
    let middle = stretches[0][0].as_f64().unwrap().midpoint(stretches[0][1].as_f64().unwrap()).to_string();
    let [first, second] = ["--to", "--from"].map(|flag| {
        let file = folder.path().join(flag);
        fs::write(&file, json_report(&[name, flag, &middle]).to_string()).unwrap();
        file
    });
    let halves = gate(&first, &second);
    assert_eq!(halves.code, Some(0), "{name}\n{}{}", halves.stdout, halves.stderr);
    slowed(recording, 1.2, &folder.path().join("slow"));
    let slower = gate(recording, &folder.path().join("slow"));
    assert!(slower.code == Some(1) && slower.stderr.contains("regression in"), "{name}\n{}", slower.stdout);
}

#[test]
fn a_real_benchmark_s_halves_pass_and_a_slower_copy_fails() {
    assert_gate_tells_slowness_from_chance(Path::new(BENCHMARK));
}

#[test]
#[ignore = "needs INFERTAP_SHARED"]
fn shared_recordings_of_steady_loads_pass_in_halves_and_fail_when_slowed() {
    let recordings = PathBuf::from(std::env::var_os("INFERTAP_SHARED").unwrap()).join("recordings");
    for name in ["vllm-0.10.2", "vllm-0.35.0", "vllm-0.35.0-rust-frontend", "triton-2.51.0"] {
        assert_gate_tells_slowness_from_chance(&recordings.join(name));
    }
}

#[test]
fn a_released_report_is_compared_with_a_recording() {
    let compared = run(&["compare", RELEASED_REPORT, BENCHMARK, "--format", "json", "--fail-on-regression"]);
    assert!(compared.code == Some(0) && compared.stderr.contains("A has no active window"), "{compared:?}");
    let comparison: Value = serde_json::from_str(&compared.stdout).unwrap();
    let figures = comparison["models"][0]["figures"].as_array().unwrap();
    for (name, verdict) in [("requests.rate", "not_tested"), ("ttft.mean", "within_noise")] {
        let figure = figures.iter().find(|figure| figure["name"] == name).unwrap();
        assert!(figure["verdict"] == verdict && figure["change"].as_f64().unwrap().abs() < 1e-9, "{figure}");
    }
}

#[test]
fn mistakes_name_their_remedy() {
    let folder = tempfile::tempdir().unwrap();
    let file = |name: &str, content: &str| {
        fs::write(folder.path().join(name), content).unwrap();
        folder.path().join(name).to_str().unwrap().to_owned()
    };
    let (newer, foreign) =
        (file("newer", "\u{feff}{\"format_version\": 2}"), file("foreign", "{\"metrics\": {}}"));
    for (args, code, remedy) in [
        (&["compare", BENCHMARK, &newer][..], 1, "upgrade infertap"),
        (&["compare", BENCHMARK, &foreign], 1, "--format json"),
        (&["compare", BENCHMARK, "no/such/run"], 1, "check the path"),
        (&["compare", BENCHMARK, BENCHMARK, "--model", "llama"], 2, "choose from: sleeper"),
        (&["compare", BENCHMARK, BENCHMARK, "--fail-on-regression", "10"], 2, "such as 50%"),
        (&["report", RELEASED_REPORT], 2, "infertap compare"),
    ] {
        let failed = run(args);
        assert!(failed.code == Some(code) && failed.stderr.contains(remedy), "{args:?}: {failed:?}");
    }
}
