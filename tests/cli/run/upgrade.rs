//! A state folder that release 0.1.0 wrote.

use std::net::TcpListener;
use std::path::Path;

use super::to_both;
use crate::support::backend::Backend;
use crate::support::server::{Server, State};
use crate::support::sidecar::Sidecar;

/// The folder knows its target by this address.
const TARGET: &str = "127.0.0.1:18767";

/// Release 0.1.0 made the fixture beside a [`Server`] that began at 1,000 requests, with a cumulative and
/// a delta backend that were both down. It queued 5 requests, then 8, then counted 4 more and was killed.
#[test]
fn undelivered_deltas_of_release_0_1_0_give_exact_totals() {
    let folder = tempfile::tempdir().unwrap();
    let fixture = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/state-1-backlog");
    for entry in fixture.read_dir().unwrap().map(Result::unwrap) {
        std::fs::copy(entry.path(), folder.path().join(entry.file_name())).unwrap();
    }
    let state = State { finished: 1000 + 5 + 8 + 4, running: 1, ..State::default() };
    let server = Server::on(TcpListener::bind(TARGET).unwrap(), state);
    let backends = [Backend::start(), Backend::start()];
    let state_dir = format!("state_dir={}", folder.path().display());
    let mut command = to_both(&server, &backends, &[&state_dir, "resource={service.instance.id: pod-1}"]);
    // The first start converts the folder, and the second reads what that wrote.
    for served_meanwhile in [3, 6] {
        server.serve(served_meanwhile);
        Sidecar::watching(&mut command).stop();
        for backend in &backends {
            backend.assert_counted(server.state().finished - 1000);
        }
    }
}
