//! What `state_dir` keeps.

use std::time::Duration;

use tempfile::TempDir;

use super::{to_both, trio};
use crate::support::backend::{Backend, FINISHED};
use crate::support::eventually;
use crate::support::mock::Answer;
use crate::support::server::Server;
use crate::support::sidecar::{Sidecar, between};

fn folder() -> (TempDir, String) {
    let folder = tempfile::tempdir().unwrap();
    let setting = format!("state_dir={}", folder.path().display());
    (folder, setting)
}

#[test]
fn sigkill_at_any_moment_loses_nothing_and_counts_nothing_twice() {
    let ((_folder, state_dir), server) = (folder(), Server::busy());
    let backends = [Backend::start(), Backend::start()];
    let set =
        [&state_dir, "scrape.interval=10ms", "export.interval=10ms", "exporters.1.max_request_points=5"];
    let mut command = to_both(&server, &backends, &set);
    Sidecar::watching(&mut command).flush();
    let mut random = fastrand::Rng::with_seed(5);
    for round in 0..12 {
        let answers =
            [Some(Answer::new(200, "")), Some(Answer::new(200, "")), Some(Answer::new(503, "")), None];
        backends.iter().for_each(|backend| backend.answer(random.choice(&answers).unwrap().clone()));
        server.serve(random.u64(0..50));
        let sidecar = Sidecar::spawn(&mut command);
        // Now and then it dies while it is still starting.
        server.await_scrapes(usize::from(round % 4 > 0));
        for _ in 0..random.u32(1..12) {
            server.serve(random.u64(0..5));
            std::thread::sleep(Duration::from_micros(random.u64(0..10_000)));
        }
        drop(sidecar);
    }
    backends.iter().for_each(|backend| backend.answer(Some(Answer::new(200, ""))));
    Sidecar::start(&mut command).stop();
    backends.iter().for_each(|backend| backend.assert_counted(server.state().finished - 1000));
}

#[test]
fn a_request_whose_answer_never_came_is_sent_again_unchanged() {
    let ((_folder, state_dir), server) = (folder(), Server::busy());
    let backend = Backend::start();
    let mut command = between(&server.url(), &backend.url(), &[&state_dir, "exporters.0.temporality=delta"]);
    let sidecar = Sidecar::watching(&mut command);
    server.serve(4);
    sidecar.stop();
    backend.answer(None);
    let sent = backend.mock.requests().len();
    let sidecar = Sidecar::watching(&mut command);
    server.serve(3);
    sidecar.signal(rustix::process::Signal::TERM);
    eventually("a push", || backend.mock.requests().len() > sent);
    drop(sidecar);
    // The queue goes first in each of these, which export nothing of their own.
    let sent = backend.mock.requests().len();
    for nth in 1..=2 {
        let _sidecar = Sidecar::start(&mut command);
        eventually("a push", || backend.mock.requests().len() == sent + nth);
    }
    let requests = backend.mock.requests();
    assert_eq!(requests[sent].body, requests[sent + 1].body);
    backend.answer(Some(Answer::new(200, "")));
    Sidecar::start(&mut command).stop();
    backend.assert_counted(7);
}

#[test]
fn requests_whose_account_is_lost_still_go_to_their_own_exporter() {
    let ((folder, state_dir), server) = (folder(), Server::busy());
    let backends = [(); 2].map(|()| Backend::answering(Some(Answer::new(503, ""))));
    let sidecar =
        Sidecar::watching(&mut to_both(&server, &backends, &[&state_dir, "export.shutdown_timeout=100ms"]));
    server.serve(8);
    server.await_scrapes(2);
    sidecar.stop();
    for copy in ["exporter-1.0.v2", "exporter-1.1.v2"] {
        std::fs::write(folder.path().join(copy), "torn").unwrap();
    }
    backends.iter().for_each(|backend| backend.answer(Some(Answer::new(200, ""))));
    server.serve(1);
    let log = Sidecar::start(&mut to_both(&server, &backends, &[&state_dir])).stop().stderr;
    assert!(log.contains("exporter-1.0.v2 is torn or damaged"), "{log}");
    backends.iter().for_each(|backend| backend.assert_counted(9));
    assert!(backends[1].named(FINISHED).iter().all(|point| point.is_delta));
}

#[test]
fn a_second_sidecar_cannot_have_the_same_folder() {
    let (_folder, state_dir) = folder();
    let (server, backend, first) = trio(&[&state_dir]);
    let second = Sidecar::spawn(&mut between(&server.url(), &backend.url(), &[&state_dir])).exit();
    assert_eq!(second.code, Some(1));
    assert!(second.stderr.contains("is locked by another infertap"), "{second:?}");
    server.serve(2);
    first.stop();
    backend.assert_counted(2);
    assert!(server.mock.requests().iter().all(|request| request.connection == 0));
}

#[test]
fn a_folder_that_cannot_be_used_is_reported_and_metrics_flow() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let (server, backend, sidecar) = trio(&[&format!("state_dir={}/state", file.path().display())]);
    server.serve(2);
    assert!(sidecar.status()["state_dir_error"].as_str().unwrap().contains("cannot write to state_dir"));
    assert_eq!(sidecar.stop().stderr.matches("cannot write to state_dir").count(), 1);
    backend.assert_counted(2);
}

#[test]
fn a_folder_that_is_deleted_is_made_and_locked_again() {
    let (folder, state_dir) = folder();
    let (server, backend, sidecar) = trio(&[&state_dir]);
    sidecar.flush();
    std::fs::remove_dir_all(&folder).unwrap();
    server.serve(2);
    sidecar.flush();
    sidecar.await_log("made and locked again", 1);
    assert!(sidecar.status()["state_dir_error"].is_null());
    let mut command = between(&server.url(), &backend.url(), &[&state_dir]);
    assert!(Sidecar::spawn(&mut command).exit().stderr.contains("is locked by another infertap"));
    drop(sidecar);
    server.serve(3);
    Sidecar::start(&mut command).stop();
    backend.assert_counted(5);
}
