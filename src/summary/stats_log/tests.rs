use std::path::Path;

use serde_json::{Value, json};

use super::*;
use crate::model::time::SECOND;
use crate::sim::{Flavor, MODEL, Workload};
use crate::summary::figures::Figures;
use crate::summary::testing::{START, ScrapedServer};

fn log_to(path: &Path, max_file_bytes: usize, keep_files: usize) -> StatsLog {
    let settings =
        config::StatsLog { file: Some(path.into()), max_file_bytes, keep_files, ..Default::default() };
    StatsLog::starting_at(&settings, START).unwrap()
}

fn wait_for(log: &StatsLog) {
    log.file.as_ref().unwrap().written().blocking_recv().unwrap();
}

fn lines_of(path: &Path) -> Vec<Value> {
    std::fs::read_to_string(path).unwrap().lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// 25 seconds with a summary every 10 and one at the end: the file's lines, and the true requests.
fn run(workload: Workload, span_every: Option<usize>) -> (Vec<Value>, Vec<RequestRecord>) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("logs/stats.jsonl");
    let (mut log, mut scraped) = (log_to(&path, 1 << 20, 1), ScrapedServer::new(Flavor::Vllm, workload));
    let mut truth = Vec::new();
    for second in 1..=25 {
        scraped.scrape_after(SECOND);
        log.observe("t", &scraped.engine, scraped.now);
        for request in scraped.server.take_finished() {
            if span_every.is_some_and(|every| truth.len() % every == 0) {
                log.request("t", &request);
            }
            truth.push(request);
        }
        if second % 10 == 0 {
            log.tick(scraped.now, |_, _| {});
        }
    }
    log.forget("t");
    log.tick(scraped.now, |_, _| {});
    wait_for(&log);
    (lines_of(&path), truth)
}

fn numbers(lines: &[Value], pointer: &str) -> Vec<u64> {
    lines
        .iter()
        .filter(|line| line["type"] == "interval")
        .filter_map(|line| line.pointer(pointer)?.as_u64())
        .collect()
}

#[test]
fn is_off_by_default() {
    assert!(StatsLog::new(&config::StatsLog::default()).is_none());
}

#[test]
fn intervals_add_up_to_the_whole_run_and_lengths_are_bounds() {
    let (lines, truth) = run(Workload::default(), None);
    assert_eq!(lines.iter().map(|line| &line["seconds"]).collect::<Vec<_>>(), [10.0, 10.0, 5.0]);
    assert_eq!(numbers(&lines, "/finished_requests").iter().sum::<u64>(), truth.len() as u64);
    let lengths = || truth.iter().filter_map(|request| request.output_tokens);
    assert!(numbers(&lines, "/output_length/min").into_iter().min().unwrap() <= lengths().min().unwrap());
    assert!(numbers(&lines, "/output_length/max").into_iter().max().unwrap() >= lengths().max().unwrap());
    let line = &lines[1];
    assert_eq!((&line["format_version"], &line["model"]), (&json!(1), &json!(MODEL)));
    assert_eq!(line["start"], "2027-01-15T08:00:10.000Z");
    assert_eq!(line["output_length"]["exact"], false);
    assert_eq!(line["mean_cpu_cache_utilization"], Value::Null);
}

#[test]
fn sampled_spans_do_not_stand_for_all_lengths() {
    let (lines, _) = run(Workload::default(), Some(10));
    assert_eq!(lines.last().unwrap()["output_length"]["exact"], false);
}

#[test]
fn spans_give_a_line_each_and_exact_lengths() {
    let (lines, truth) = run(Workload::default(), Some(1));
    let logged =
        lines.iter().filter(|line| line["type"] == "request").map(|line| line["output_tokens"].as_u64());
    let lengths = || truth.iter().map(|request| request.output_tokens);
    assert!(logged.eq(lengths()));
    assert_eq!(numbers(&lines, "/output_length/min").into_iter().min(), lengths().min().unwrap());
    assert_eq!(numbers(&lines, "/output_length/max").into_iter().max(), lengths().max().unwrap());
    assert_eq!(lines.last().unwrap()["output_length"]["exact"], true);
}

#[test]
fn a_run_in_which_nothing_decoded_has_lengths_of_one_and_no_tpot() {
    let mut workload = Workload::default();
    for tenant in &mut workload.tenants {
        tenant.output.median = 1.0;
        tenant.output.spread = 0.0;
    }
    let (lines, truth) = run(workload, None);
    assert_eq!(numbers(&lines, "/output_tokens").iter().sum::<u64>(), truth.len() as u64);
    let line = &lines[0];
    let count = &line["finished_requests"];
    let ones = json!({"count": count, "mean": 1.0, "min": 1, "max": 1, "exact": true, "spans": null});
    assert_eq!(line["output_length"], ones);
    assert_eq!((&line["ttft"]["count"], &line["tpot"]["mean"]), (count, &Value::Null));
}

#[test]
fn the_line_leaves_out_what_is_unknown_and_marks_bounds() {
    let mut figures = Figures { finished: Some(4.0), output_tokens: Some(60.0), ..Figures::default() };
    figures.kv_cache.last = Some(0.5);
    let totals = crate::model::Totals::new(4, Some(60.0));
    figures.output_lengths =
        Some(crate::model::Histogram { bounds: [10.0, 20.0].into(), counts: vec![0, 4, 0], totals });
    let interval = Interval { end: 10 * SECOND, ..Interval::default() };
    assert_eq!(
        Summary::new("t", Some("m\n"), &interval, &figures, None).to_string(),
        "stats for m\\n at t over 10.0s: 4 finished, 0.40 requests/s, generation 6.0 tokens/s, \
         GPU cache 50.0%, output length mean 15.0 min >=11 max <=20"
    );
}

#[test]
fn rotation_keeps_the_newest_lines_in_files_under_the_limit() {
    for keep in [0, 2] {
        let folder = tempfile::tempdir().unwrap();
        let mut log = log_to(&folder.path().join("s"), 1000, keep);
        (0..40).for_each(|it| {
            log.request("t", &RequestRecord { output_tokens: Some(it), ..Default::default() })
        });
        wait_for(&log);
        assert_eq!(folder.path().read_dir().unwrap().count(), keep + 1);
        let paths: Vec<_> = ["s.2", "s.1", "s"][2 - keep..].iter().map(|it| folder.path().join(it)).collect();
        assert!(paths.iter().all(|path| path.metadata().unwrap().len() <= 1000));
        let kept: Vec<_> = paths.iter().flat_map(|path| lines_of(path)).collect();
        assert!(
            kept.iter().map(|line| line["output_tokens"].as_u64().unwrap()).eq(40 - kept.len() as u64..40)
        );
    }
}

#[test]
fn lines_that_cannot_be_written_are_counted_until_the_path_works_again() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("s");
    std::fs::create_dir(&path).unwrap();
    let mut log = log_to(&path, 1000, 1);
    (0..3).for_each(|_| log.request("t", &RequestRecord::default()));
    wait_for(&log);
    std::fs::remove_dir(&path).unwrap();
    log.request("t", &RequestRecord::default());
    wait_for(&log);
    assert_eq!((log.take_dropped(), log.take_dropped(), lines_of(&path).len()), (3, 0, 1));
}
