//! Standard error and standard output, when nothing reads them.

use std::io::{BufRead, BufReader, PipeReader};
use std::process::{Child, Command};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use crate::support::backend::Backend;
use crate::support::canned::refusing;
use crate::support::eventually;
use crate::support::server::Server;
use crate::support::sidecar::{call, command};

/// A sidecar whose two outputs are one pipe, which is not read once the admin port is open.
struct Unread {
    child: Child,
    admin: String,
    _pipe: PipeReader,
}

impl Unread {
    fn start(mut command: Command) -> Self {
        let (reader, writer) = std::io::pipe().unwrap();
        command.stdout(writer.try_clone().unwrap()).stderr(writer);
        let child = command.spawn().unwrap();
        // Closes our copies of the writing end, so that an early exit ends the search below.
        drop(command);
        let mut lines = BufReader::new(&reader).lines().map(Result::unwrap);
        let admin = lines.find_map(|line| Some(line.split_once("admin.listen is at ")?.1.to_owned()));
        Self { child, admin: admin.unwrap(), _pipe: reader }
    }

    fn status(&self) -> Value {
        serde_json::from_str(&call(&self.admin, "GET /status", &[]).1).unwrap()
    }

    fn stop(&mut self) {
        kill_process(Pid::from_child(&self.child), Signal::TERM).unwrap();
        eventually("the sidecar exits", || self.child.try_wait().unwrap().is_some());
        assert_eq!(self.child.wait().unwrap().code(), Some(0));
    }
}

impl Drop for Unread {
    fn drop(&mut self) {
        self.child.kill().and_then(|()| self.child.wait()).ok();
    }
}

#[test]
fn a_full_log_pipe_stops_no_scrape_push_probe_or_shutdown() {
    let (server, backend) = (Server::busy(), Backend::start());
    let mut command = command(&[]);
    command.args(["--target", &server.url(), "--otlp-endpoint", &backend.url()]);
    // Each of these is logged as down, with its long URL: together, more than the pipe and the queue hold.
    let (_socket, closed) = refusing();
    for index in 0..40 {
        command.args(["--target", &format!("{closed}/metrics?model={index}{}", "x".repeat(12_000))]);
    }
    let mut sidecar = Unread::start(command);
    eventually("lines are dropped", || {
        let status = sidecar.status();
        status["dropped"]["log_write_failed"].as_u64() > Some(0) && status["targets"][0]["state"] == "up"
    });

    assert_eq!(call(&sidecar.admin, "GET /healthz", &[]).0, 200);
    server.serve(2);
    assert_eq!(call(&sidecar.admin, "POST /flush", &[]).0, 200);
    backend.assert_counted(2);
    let dropped = backend.named("infertap.dropped");
    assert!(dropped.iter().any(|point| point.attributes["reason"] == "log_write_failed"));
    server.serve(3);
    sidecar.stop();
    backend.assert_counted(5);
}

#[test]
fn a_full_pipe_under_the_stdout_protocol_stops_no_scrape_probe_or_shutdown() {
    let server = Server::busy();
    let mut command = command(&[
        "exporters=[{protocol: stdout, timeout: 50ms}]",
        "export.interval=20ms",
        "export.shutdown_timeout=200ms",
    ]);
    command.args(["--target", &server.url()]);
    let mut sidecar = Unread::start(command);
    eventually("the exporter says that it is blocked", || {
        sidecar.status()["exporters"][0]["error"].as_str().is_some_and(|error| error.contains("is blocked"))
    });
    server.await_scrapes(2);
    assert_eq!(call(&sidecar.admin, "GET /healthz", &[]).0, 200);
    sidecar.stop();
}
