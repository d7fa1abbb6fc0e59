//! The last scrapes of a target, and settings that change which server it is.

use std::fs::{self, File};
use std::io::Write;
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::support::backend::{Backend, FINISHED};
use crate::support::eventually;
use crate::support::mock::{Answer, Mock};
use crate::support::server::Server;
use crate::support::sidecar::{self, Sidecar, between};

const RELOADED: &str = "the settings are reloaded";

#[test]
fn the_last_scrape_does_not_wait_for_a_slow_one() {
    let pages = AtomicUsize::new(0);
    let server = Mock::start(move |_| {
        let nth = pages.fetch_add(1, Ordering::Relaxed);
        if nth == 1 {
            // Longer than the test waits for the sidecar to exit.
            std::thread::sleep(std::time::Duration::from_secs(600));
        }
        Answer::new(200, format!("vllm:generation_tokens_total{{model_name=\"m\"}} {}\n", 500 * nth))
    });
    let backend = Backend::start();
    let set = ["scrape.ask_version=false", "scrape.timeout=1h", "export.interval=100ms"];
    let sidecar = Sidecar::start(&mut between(&format!("{}/metrics", server.url()), &backend.url(), &set));
    eventually("the slow scrape", || server.count("/metrics") == 2);
    let log = sidecar.stop().stderr;
    assert!(!log.contains("did not answer"), "{log}");
    assert!(backend.total("inference.tokens") >= 1000.0);
}

#[test]
fn a_new_url_gets_a_baseline_and_the_old_one_a_last_scrape() {
    let (first, second, backend) = (Server::busy(), Server::busy(), Backend::start());
    second.serve(1_000_000);
    let file = tempfile::Builder::new().suffix(".yaml").tempfile().unwrap();
    let point_at =
        |server: &Server| fs::write(&file, format!("targets: ['{}?key=hunter2']", server.url())).unwrap();
    point_at(&first);
    let mut command = sidecar::command(&["scrape.interval=1h", "scrape.idle_interval=1h"]);
    let sidecar =
        Sidecar::watching(command.args(["--otlp-endpoint", &backend.url(), "--config"]).arg(file.path()));
    first.serve(4);
    point_at(&second);
    sidecar.await_log("is up", 2);
    second.serve(2);
    let status = sidecar.status().to_string();
    assert!(!(sidecar.stop().stderr + &status).contains("hunter2"));
    backend.assert_counted(6);
}

#[test]
fn a_settings_file_is_not_read_until_its_writer_closes_it() {
    let (server, backend, folder) = (Server::busy(), Backend::start(), tempfile::tempdir().unwrap());
    let path = folder.path().join("infertap.yaml");
    fs::write(&path, "resource: {team: a}\nexporters: [{temporality: delta}]").unwrap();
    let sidecar = Sidecar::watching(between(&server.url(), &backend.url(), &[]).arg("--config").arg(&path));
    server.serve(2);
    fs::remove_file(&path).unwrap();
    let mut file = File::create(&path).unwrap();
    file.write_all(b"resource: {team: b}\n").unwrap();
    server.await_scrapes(30);
    assert!(!sidecar.log().contains(RELOADED));
    file.write_all(b"exporters: [{temporality: delta}]").unwrap();
    drop(file);
    sidecar.await_log(RELOADED, 1);
    sidecar.stop();
    assert!(backend.named(FINISHED).iter().all(|point| point.is_delta));
    backend.assert_counted(2);
}
