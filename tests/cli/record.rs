//! `infertap record`, against `infertap simulate`.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::path::Path;
use std::process::{Child, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use crate::report::json_report;
use crate::support::canned::Canned;
use crate::support::{eventually, infertap, run};

/// A running `infertap`, killed when dropped.
pub struct Running(pub Child);

impl Running {
    pub fn start(args: &[&str]) -> Self {
        Self(infertap(args).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap())
    }

    /// Returns the exit code and standard output.
    pub fn stop(mut self, signal: Signal) -> (Option<i32>, String) {
        kill_process(Pid::from_child(&self.0), signal).unwrap();
        let stdout = std::io::read_to_string(self.0.stdout.take().unwrap()).unwrap();
        (self.0.wait().unwrap().code(), stdout)
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).ok();
    }
}

fn first_line(from: impl Read) -> String {
    BufReader::new(from).lines().next().unwrap().unwrap()
}

/// A simulated vLLM and its URL.
pub fn simulated() -> (Running, String) {
    let mut server = Running::start(&["simulate", "--listen", "127.0.0.1:0", "--rate", "40"]);
    let url = first_line(server.0.stdout.as_mut().unwrap());
    (server, url)
}

/// A server whose page never changes.
pub fn idle() -> Canned {
    Canned::pages(|_| tokens_page(100))
}

pub fn tokens_page(tokens: u64) -> String {
    format!(
        "# TYPE vllm:generation_tokens_total counter\nvllm:generation_tokens_total{{model_name=\"m\"}} {tokens}\n"
    )
}

pub fn json_lines(path: impl AsRef<Path>) -> Vec<Value> {
    let text = std::fs::read_to_string(path).unwrap_or_default();
    text.lines().filter_map(|line| serde_json::from_str(line).ok()).collect()
}

fn note(folder: &Path, name: &str) -> Value {
    serde_json::from_slice(&std::fs::read(folder.join(name)).unwrap()).unwrap()
}

fn start_recording(url: &str, folder: &Path, more: &[&str]) -> Running {
    let args = ["record", "--target", url, "--out", folder.to_str().unwrap(), "--interval", "20ms"];
    Running::start(&[&args, more].concat())
}

fn await_scrapes(folder: &Path, count: usize) {
    eventually("enough scrapes are saved", || json_lines(folder.join("index.jsonl")).len() >= count);
}

/// Read from the saved page itself.
fn output_tokens(folder: &Path, entry: &Value) -> f64 {
    let page = std::fs::read_to_string(folder.join(entry["file"].as_str().unwrap())).unwrap();
    let sample = page.lines().find(|line| line.starts_with("vllm:generation_tokens_total"));
    sample.unwrap().rsplit(' ').next().unwrap().parse().unwrap()
}

#[test]
fn a_recording_reports_what_its_pages_gained_however_it_was_stopped() {
    let (_server, url) = simulated();
    for (signal, code) in [(Signal::INT, Some(0)), (Signal::TERM, Some(0)), (Signal::KILL, None)] {
        let folder = tempfile::tempdir().unwrap();
        let (folder, recorder) = (folder.path(), start_recording(&url, folder.path(), &[]));
        await_scrapes(folder, 20);
        assert_eq!(recorder.stop(signal).0, code);
        let (meta, index) = (note(folder, "meta.json"), json_lines(folder.join("index.jsonl")));
        assert_eq!((&meta["format"], &meta["complete"]), (&1.into(), &code.is_some().into()));
        assert!(index.iter().all(|entry| entry["unix_ms"].is_u64() && entry["content_type"].is_string()));
        let gained = output_tokens(folder, index.last().unwrap()) - output_tokens(folder, &index[0]);
        let report = json_report(&[folder.to_str().unwrap()]);
        assert!(gained > 0.0);
        assert_eq!(report["models"][0]["output_tokens"]["total"], gained);
    }
}

#[test]
fn the_server_s_version_is_saved_and_reaches_the_report() {
    let version = || r#"{"version": "0.9.1"}"#.to_owned();
    let address =
        Canned::start(move |path, _| (200, if path == "/version" { version() } else { tokens_page(1) })).url;
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().to_str().unwrap();
    assert_eq!(run(&["record", "--target", &address, "--out", path, "--duration", "10ms"]).code, Some(0));
    assert_eq!(note(folder.path(), "version.json")["version"], "0.9.1");
    assert_eq!(json_report(&[path])["server_version"], "0.9.1");
}

#[test]
fn nothing_is_overwritten() {
    let (folder, address) = (tempfile::tempdir().unwrap(), idle().url);
    let args =
        ["record", "--target", &address, "--out", folder.path().to_str().unwrap(), "--duration", "10ms"];
    assert_eq!(run(&args).code, Some(0));
    let (index, again) = (json_lines(folder.path().join("index.jsonl")), run(&args));
    assert!(again.code == Some(1) && again.stderr.contains("not empty"), "{again:?}");
    assert_eq!(json_lines(folder.path().join("index.jsonl")), index);
}

#[test]
fn a_target_that_never_answers_fails_and_leaves_the_folder_free() {
    let (folder, address) = (tempfile::tempdir().unwrap(), Canned::start(|_, _| (404, String::new())).url);
    let failed = run(&[
        "record",
        "--target",
        &address,
        "--out",
        folder.path().to_str().unwrap(),
        "--duration",
        "10ms",
    ]);
    assert!(failed.code == Some(1) && failed.stderr.contains("404"), "{failed:?}");
    assert_eq!(folder.path().read_dir().unwrap().count(), 0);
}

#[test]
fn failures_are_noted_outside_the_index_and_no_secret_is_written() {
    let server = Canned::start(|path, nth| {
        let is_let_in = path.ends_with("key=hunter2") && !(2..4).contains(&nth);
        if is_let_in { (200, tokens_page(nth as u64)) } else { (503, path.to_owned()) }
    });
    let url = server.metrics_url().replace("//", "//me:hunter2@") + "?key=hunter2";
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    let recorder = start_recording(&url, folder, &["--set", "targets.0.headers.x-key=hunter2-header"]);
    await_scrapes(folder, 4);
    assert_eq!(recorder.stop(Signal::TERM).0, Some(0));
    let meta = note(folder, "meta.json");
    assert_eq!((&meta["failed_scrapes"], &meta["outages"][0]["scrapes"]), (&2.into(), &2.into()));
    assert!(json_lines(folder.join("index.jsonl")).iter().all(|entry| entry["file"].is_string()));
    assert_eq!(json_report(&[folder.to_str().unwrap()])["window"]["failed_scrapes"], 2);
    for file in folder.read_dir().unwrap().chain(folder.join("scrapes").read_dir().unwrap()) {
        assert!(!std::fs::read_to_string(file.unwrap().path()).unwrap_or_default().contains("hunter2"));
    }
}

#[test]
fn spans_are_saved_as_they_were_sent() {
    let (folder, address) = (tempfile::tempdir().unwrap(), idle().url);
    let mut recorder = start_recording(&address, folder.path(), &["--spans", "127.0.0.1:0"]);
    let announced = first_line(recorder.0.stderr.as_mut().unwrap());
    let spans = include_bytes!("../fixtures/traces/vllm-0.35.0/0004.pb");
    let mut stream = TcpStream::connect(announced.rsplit(' ').next().unwrap()).unwrap();
    let head = "POST /v1/traces HTTP/1.1\r\nhost: x\r\ncontent-type: application/x-protobuf";
    write!(stream, "{head}\r\ncontent-length: {}\r\n\r\n", spans.len()).unwrap();
    stream.write_all(spans).unwrap();
    assert!(first_line(stream).contains("200"));
    let traces = folder.path().join("traces");
    await_scrapes(&traces, 1);
    let file = traces.join(json_lines(traces.join("index.jsonl"))[0]["file"].as_str().unwrap());
    assert_eq!(std::fs::read(file).unwrap(), spans);
}

#[test]
fn the_url_may_stand_alone_and_no_usage_error_shows_its_password() {
    let server = Canned::pages(|_| "vllm:num_requests_running 1\n".to_owned());
    let url = server.metrics_url().replace("//", "//user:hunter2@");
    let folder = tempfile::tempdir().unwrap();
    let out = folder.path().to_str().unwrap();
    let finished = run(&["record", &url, "--out", out, "--duration", "50ms"]);
    assert!(finished.code == Some(0) && server.asked().contains(&"/metrics".to_owned()), "{finished:?}");
    for misplaced in [&["record", &url, &url][..], &["run", &url], &["top", "--count", &url], &[&url]] {
        let finished = run(misplaced);
        assert!(finished.code == Some(2) && !finished.stderr.contains("hunter2"), "{finished:?}");
    }
}

#[test]
fn a_command_is_recorded_from_before_it_starts_until_after_it_fails() {
    let folder = tempfile::tempdir().unwrap();
    let (mark, out) = (folder.path().join("mark"), folder.path().join("run"));
    let (script, out) = (format!("echo chatter; : > '{}'; exit 7", mark.display()), out.to_str().unwrap());
    let server = Canned::pages(move |_| tokens_page(if mark.exists() { 142 } else { 100 }));
    let args = ["record", &server.url, "--out", out, "--interval", "1h", "--"];
    let mistyped = run(&[&args[..], &["/no/such/program"]].concat());
    assert!(mistyped.code == Some(1) && mistyped.stderr.contains("cannot run"), "{mistyped:?}");
    let failed = run(&[&args[..], &["/bin/sh", "-c", &script]].concat());
    assert!(failed.code == Some(1) && failed.stderr.contains("exit status: 7"), "{failed:?}");
    assert!(failed.stdout.starts_with("chatter"));
    assert_eq!(json_report(&[out])["models"][0]["output_tokens"]["total"], 42.0);
}
