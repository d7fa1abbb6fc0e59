//! Recordings as they come back from a crash, an editor or a stranger.

use std::path::Path;

use tempfile::TempDir;

use super::*;
use crate::config::{Layout, Limits};
use crate::engine::tests::{fixture, number, setup};
use crate::model::names;

fn folder(index: &str) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in
        [("a", "vllm:prompt_tokens_total 5\n"), ("b", "vllm:prompt_tokens_total 9\n"), (index::NAME, index)]
    {
        std::fs::write(folder.path().join(name), text).unwrap();
    }
    folder
}

fn line(file: &str, unix_ms: u64) -> String {
    format!("{{\"file\": \"{file}\", \"unix_ms\": {unix_ms}}}\n")
}

/// The tokens counted, and what was skipped.
fn play(folder: &Path, settings: &str) -> Result<(f64, Vec<String>), Problem> {
    let (setup, mut skipped) = (setup(settings), Vec::new());
    let Replayed { engine, end } =
        replay(Recording::open(folder, &setup.settings.limits)?, &setup, |_, step| {
            if let Step::Skipped(problem) = step {
                skipped.push(problem.to_string());
            }
        })?;
    Ok((number(&engine.snapshot(Layout::Explicit, end), names::TOKENS, &[]).unwrap(), skipped))
}

#[test]
fn a_bad_line_of_the_index_costs_only_itself() {
    let long = format!("{}\n", "x".repeat(200_000));
    for bad in
        ["{\"file\": \"b\", \"uni\n", "{\"unix_ms\": 1}\n", &line("b", u64::MAX), &line("gone", 1), &long]
    {
        let index = [&line("a", 1000), bad, &line("b", 2000), bad.trim_end()].concat();
        let (tokens, skipped) = play(folder(&index).path(), "").unwrap();
        assert_eq!((tokens, skipped.len()), (9.0, 2), "{skipped:?}");
        assert!(skipped[0].contains("index.jsonl: line 2 ") && skipped[1].contains("line 4 "), "{skipped:?}");
    }
}

#[test]
fn a_failed_scrape_is_played_as_a_failure_and_time_never_goes_back() {
    let index = format!(
        "\u{feff}{}\r\n{{\"unix_ms\": 500, \"error\": \"refused\"}}\r\n{}",
        line("a", 1000),
        line("b", 900)
    );
    let folder = folder(&index);
    let events: Vec<_> =
        Recording::open(folder.path(), &Limits::default()).unwrap().map(Result::unwrap).collect();
    assert!(matches!(events[1].content, Content::Failure(None)));
    assert!(events.is_sorted_by(|a, b| a.time < b.time));
    assert_eq!(play(folder.path(), ""), Ok((9.0, Vec::new())));
}

#[test]
fn no_path_leads_out_of_the_folder() {
    let other = folder("");
    let outside = other.path().join("b");
    let relative = format!("../{}/b", other.path().file_name().unwrap().to_str().unwrap());
    for file in [outside.to_str().unwrap(), &relative, "link"] {
        let folder = folder(&(line("a", 1000) + &line(file, 2000)));
        std::os::unix::fs::symlink(&outside, folder.path().join("link")).unwrap();
        let (tokens, skipped) = play(folder.path(), "").unwrap();
        assert!(tokens == 5.0 && skipped[0].contains("outside the recording"), "{skipped:?}");
    }
}

#[test]
fn a_scrape_over_the_limit_names_the_setting() {
    let folder = folder(&(line("a", 1000) + &line("b", 2000)));
    std::fs::write(folder.path().join("b"), "vllm:prompt_tokens_total 9\n".repeat(100)).unwrap();
    let (tokens, skipped) = play(folder.path(), "limits: {max_body_bytes: 1KiB}").unwrap();
    assert!(tokens == 5.0 && skipped[0].contains("limits.max_body_bytes"), "{skipped:?}");
}

#[test]
fn only_a_newer_format_is_refused() {
    let folder = folder(&line("a", 1000));
    let with_meta = |meta: &str| {
        std::fs::write(folder.path().join("meta.json"), meta).unwrap();
        play(folder.path(), "").map(|played| played.0).map_err(|problem| problem.to_string())
    };
    assert_eq!((with_meta("{}"), with_meta("{\"format\": 1}")), (Ok(5.0), Ok(5.0)));
    assert!(with_meta("{\"format\": 2}").unwrap_err().ends_with("upgrade infertap"));
}

#[test]
fn scrapes_and_spans_come_in_time_order_and_count_each_request_once() {
    let setup = setup("");
    let open = || Recording::open(&fixture("recordings/vllm-0.35.0"), &setup.settings.limits).unwrap();
    assert_eq!(open().version(), Some("0.35.0"));
    let (mut scrapes, mut requests) = (Vec::new(), 0);
    let replayed = replay(open().with_traces().unwrap(), &setup, |_, step| match step {
        Step::Scraped(_) => scrapes.push(requests),
        Step::Request(_) => requests += 1,
        Step::Skipped(problem) => panic!("{problem}"),
    });
    let snapshot = replayed.unwrap().engine.snapshot(Layout::Explicit, 0);
    let counted = snapshot.named(names::DURATION).map(|point| point.value.totals().unwrap().count);
    assert_eq!((requests, counted.collect::<Vec<_>>()), (160, vec![160]));
    assert!(scrapes[0] == 0 && (1..160).contains(&scrapes[1]), "{scrapes:?}");
}
