//! `infertap demo`.

use crate::support::backend::Backend;
use crate::support::run;

/// The rows of the last table's totals, each as truth and what arrived.
fn totals(more: &[&str]) -> [(String, String); 3] {
    let finished = run(&[&["demo", "--duration", "2s"], more].concat());
    assert_eq!(finished.code, Some(0), "{finished:?}");
    ["requests ", "input tokens ", "output tokens "].map(|title| {
        let row = finished.stdout.lines().find_map(|line| line.strip_prefix(title)).unwrap();
        let cells: Vec<_> = row.split_whitespace().collect();
        assert_ne!(cells[0], "0", "{finished:?}");
        (cells[0].to_owned(), cells[1].to_owned())
    })
}

#[track_caller]
fn assert_all_arrives(more: &[&str]) {
    totals(more).iter().for_each(|(truth, arrived)| assert_eq!(truth, arrived));
}

#[test]
fn all_that_vllm_served_arrives_with_its_spans() {
    assert_all_arrives(&["--spans"]);
}

#[test]
fn all_that_triton_served_arrives() {
    assert_all_arrives(&["--server", "triton"]);
}

#[test]
fn all_that_jetstream_served_arrives() {
    assert_all_arrives(&["--server", "jetstream"]);
}

#[test]
fn all_that_vllm_served_arrives_at_the_users_own_backend_too() {
    let backend = Backend::start();
    let [(requests, arrived), ..] = totals(&["--otlp-endpoint", &backend.url()]);
    assert_eq!([arrived, backend.total("inference.requests.finished").to_string()], [&*requests; 2]);
}

#[test]
fn it_ends_with_commands_to_try_next() {
    let finished = run(&["demo", "--duration", "100ms"]);
    let (_table, ending) = finished.stdout.split_once("\nNext").unwrap();
    let ending = ending.replace("\\\n", "");
    assert!(ending.contains("--set metrics.profile=essential --histograms compact"), "{ending}");
    let commands: Vec<_> = ending.lines().filter_map(|line| line.strip_prefix("  infertap ")).collect();
    assert!(commands.iter().any(|command| command.starts_with("run ")), "{ending}");
    for command in commands {
        let words = command.split_whitespace().take_while(|word| *word != "#");
        assert_eq!(run(&Vec::from_iter(words.chain(["--help"]))).code, Some(0), "{command}");
    }
}
