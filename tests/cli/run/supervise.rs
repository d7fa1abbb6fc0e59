//! `run --supervise`, and the other flags for a sidecar in a pod.
#![cfg(target_os = "linux")]

use rustix::process::{Pid, Signal, kill_process};

use crate::support::backend::Backend;
use crate::support::eventually;
use crate::support::server::Server;
use crate::support::sidecar::{Sidecar, between, command};

fn child_of(parent: &Sidecar) -> Pid {
    let pid = parent.pid().as_raw_nonzero();
    let children = std::fs::read_to_string(format!("/proc/{pid}/task/{pid}/children")).unwrap();
    Pid::from_raw(children.trim().parse().unwrap()).unwrap()
}

#[test]
fn a_sidecar_that_dies_is_restarted_with_a_growing_pause_and_counts_on() {
    let (server, backend, folder) = (Server::busy(), Backend::start(), tempfile::tempdir().unwrap());
    let state = format!("state_dir={}", folder.path().display());
    let parent = Sidecar::watching(between(&server.url(), &backend.url(), &[&state]).arg("--supervise"));
    for (deaths, signal) in (1..).zip([Signal::KILL, Signal::KILL, Signal::TERM]) {
        parent.flush();
        kill_process(child_of(&parent), signal).unwrap();
        server.serve(5);
        parent.await_log("admin.listen is at", deaths + 1);
    }
    parent.signal(Signal::HUP);
    parent.await_log("read again", 1);
    server.serve(1);
    let log = parent.stop().stderr;
    backend.assert_counted(16);
    assert_eq!(log.matches("starting it again").count(), 3, "{log}");
    assert!(
        log.contains("SIGKILL") && log.contains("again in 100ms") && log.contains("again in 200ms"),
        "{log}"
    );
}

#[test]
fn bad_settings_cause_no_restarts() {
    let parent = Sidecar::start(command(&["scrap.interval=1s"]).arg("--supervise"));
    assert_eq!(parent.ask("GET /healthz").0, 200);
    let log = parent.stop().stderr;
    assert!(log.contains("scrap") && !log.contains("starting it again"), "{log}");
}

#[test]
fn the_child_goes_first_under_memory_pressure_and_does_not_outlive_its_parent() {
    let parent = Sidecar::start(command(&["enabled=false"]).arg("--supervise"));
    let score = format!("/proc/{}/oom_score_adj", child_of(&parent).as_raw_nonzero());
    assert_eq!(std::fs::read_to_string(score).unwrap(), "1000\n");
    let address = parent.address("admin.listen");
    parent.signal(Signal::KILL);
    eventually("the child ends", || std::net::TcpStream::connect(&address).is_err());
}

#[test]
fn the_program_is_copied_for_another_containers_hook() {
    let folder = tempfile::tempdir().unwrap();
    let sidecar = Sidecar::start(command(&["enabled=false"]).arg("--copy-to").arg(folder.path()));
    let copy = folder.path().join("infertap");
    eventually("the copy", || copy.exists());
    let mut hook = std::process::Command::new(copy);
    hook.args(["flush", "--drain=1s", "--admin", &sidecar.address("admin.listen")]).env_clear();
    assert!(hook.output().unwrap().status.success());

    let sidecar =
        Sidecar::start(command(&["enabled=false"]).arg("--copy-to").arg(folder.path().join("absent")));
    sidecar.await_log("--copy-to: cannot write", 1);
    sidecar.stop();
}
