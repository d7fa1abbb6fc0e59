//! A running `infertap run`.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use super::{Finished, MAX_WAIT, eventually, infertap};

/// Scrapes come quickly, and pushes only when a test asks. No deadline passes on a loaded machine.
const BASE: [(&str, &str); 7] = [
    ("ADMIN__LISTEN", "127.0.0.1:0"),
    ("SCRAPE__INTERVAL", "20ms"),
    ("SCRAPE__IDLE_INTERVAL", "20ms"),
    ("SCRAPE__MAX_SERVER_SHARE", "1"),
    ("SCRAPE__TIMEOUT", "50s"),
    ("EXPORT__INTERVAL", "1h"),
    ("EXPORT__SHUTDOWN_TIMEOUT", "50s"),
];

/// `infertap run`, with each of `set` after a `--set`.
pub fn command(set: &[&str]) -> Command {
    let mut command = infertap(&["run"]);
    command.envs(BASE.map(|(key, value)| (format!("INFERTAP_{key}"), value)));
    command.args(set.iter().flat_map(|setting| ["--set", setting]));
    command
}

/// The same, from one target to one backend.
pub fn between(target: &str, endpoint: &str, set: &[&str]) -> Command {
    let mut command = command(set);
    command.args(["--target", target, "--otlp-endpoint", endpoint]);
    command
}

pub struct Sidecar {
    child: Child,
    stdout: Output,
    stderr: Output,
}

struct Output {
    text: Arc<Mutex<String>>,
    reader: Option<JoinHandle<()>>,
}

impl Output {
    fn of(source: impl Read + Send + 'static) -> Self {
        let text = Arc::new(Mutex::new(String::new()));
        let shared = text.clone();
        let reader = std::thread::spawn(move || {
            for line in BufReader::new(source).lines().map_while(Result::ok) {
                *shared.lock().unwrap() += &(line + "\n");
            }
        });
        Self { text, reader: Some(reader) }
    }

    fn so_far(&self) -> String {
        self.text.lock().unwrap().clone()
    }

    fn whole(&mut self) -> String {
        self.reader.take().unwrap().join().unwrap();
        self.so_far()
    }
}

impl Sidecar {
    pub fn spawn(command: &mut Command) -> Self {
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let stdout = Output::of(child.stdout.take().unwrap());
        let stderr = Output::of(child.stderr.take().unwrap());
        Self { child, stdout, stderr }
    }

    /// Returns once the admin port is open.
    pub fn start(command: &mut Command) -> Self {
        let sidecar = Self::spawn(command);
        sidecar.await_log("admin.listen is at", 1);
        sidecar
    }

    /// Returns once every target has its baseline.
    pub fn watching(command: &mut Command) -> Self {
        let sidecar = Self::start(command);
        sidecar.await_status("every target is up", |status| {
            let targets = status["targets"].as_array().unwrap();
            !targets.is_empty() && targets.iter().all(|target| target["state"] == "up")
        });
        sidecar
    }

    pub fn log(&self) -> String {
        self.stderr.so_far()
    }

    pub fn await_log(&self, text: &str, times: usize) {
        eventually(text, || self.log().matches(text).count() >= times);
    }

    /// The latest that the log gives for `admin.listen` or `spans.listen`.
    pub fn address(&self, setting: &str) -> String {
        self.log().rsplit_once(&format!("{setting} is at ")).unwrap().1.lines().next().unwrap().to_owned()
    }

    /// `request` is a method and a path.
    pub fn ask(&self, request: &str) -> (u16, String) {
        call(&self.address("admin.listen"), request, &[])
    }

    pub fn status(&self) -> Value {
        serde_json::from_str(&self.ask("GET /status").1).unwrap()
    }

    pub fn await_status(&self, what: &str, holds: impl Fn(&Value) -> bool) {
        eventually(what, || holds(&self.status()));
    }

    #[track_caller]
    pub fn flush(&self) {
        let (status, text) = self.ask("POST /flush");
        assert_eq!(status, 200, "{text}");
    }

    pub fn pid(&self) -> Pid {
        Pid::from_child(&self.child)
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(self.pid(), signal).unwrap();
    }

    pub fn exit(mut self) -> Finished {
        eventually("the sidecar exits", || self.child.try_wait().unwrap().is_some());
        let stdout = self.stdout.whole();
        let stderr = self.stderr.whole();
        Finished { code: self.child.wait().unwrap().code(), stdout, stderr }
    }

    /// Sends SIGTERM, after which the exit code must be 0.
    #[track_caller]
    pub fn stop(self) -> Finished {
        self.signal(Signal::TERM);
        let finished = self.exit();
        assert_eq!(finished.code, Some(0), "{finished:?}");
        finished
    }
}

/// With SIGKILL.
impl Drop for Sidecar {
    fn drop(&mut self) {
        self.child.kill().and_then(|()| self.child.wait()).ok();
        if std::thread::panicking() {
            eprintln!("the sidecar's log:\n{}", self.log());
        }
    }
}

/// One request, with a protobuf body, on a connection of its own.
pub fn call(address: &str, request: &str, body: &[u8]) -> (u16, String) {
    let mut stream = TcpStream::connect(address).unwrap();
    stream.set_read_timeout(Some(MAX_WAIT)).unwrap();
    let headers = "host: test\r\nconnection: close\r\ncontent-type: application/x-protobuf";
    let head = format!("{request} HTTP/1.1\r\n{headers}\r\ncontent-length: {}\r\n\r\n", body.len());
    stream.write_all(&[head.as_bytes(), body].concat()).unwrap();
    let mut answer = Vec::new();
    stream.read_to_end(&mut answer).unwrap();
    parse_answer(&answer)
}

pub fn parse_answer(answer: &[u8]) -> (u16, String) {
    let answer = String::from_utf8_lossy(answer);
    let (head, body) = answer.split_once("\r\n\r\n").unwrap();
    let is_chunked = head.contains("transfer-encoding: chunked") && !body.is_empty();
    (
        head.split(' ').nth(1).unwrap().parse().unwrap(),
        if is_chunked { join_chunks(body) } else { body.to_owned() },
    )
}

/// Panics if the last chunk is missing.
fn join_chunks(mut rest: &str) -> String {
    let mut body = String::new();
    loop {
        let (size, after) = rest.split_once("\r\n").unwrap();
        let (chunk, after) = after.split_at(usize::from_str_radix(size, 16).unwrap());
        if chunk.is_empty() {
            return body;
        }
        body += chunk;
        rest = &after[2..];
    }
}
