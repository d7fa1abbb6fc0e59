//! New settings for a running sidecar.

use std::fs;
use std::io::Write;
use std::os::unix::fs::symlink;
use std::path::PathBuf;

use rustix::process::Signal;
use tempfile::TempDir;

use crate::support::backend::Backend;
use crate::support::server::Server;
use crate::support::sidecar::{Sidecar, between, call};

const RELOADED: &str = "the settings are reloaded";

struct Scene {
    server: Server,
    backend: Backend,
    folder: TempDir,
    file: PathBuf,
}

impl Scene {
    fn new(settings: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("infertap.yaml");
        fs::write(&file, settings).unwrap();
        Self { server: Server::busy(), backend: Backend::start(), folder, file }
    }

    fn command(&self) -> std::process::Command {
        let mut command = between(&self.server.url(), &self.backend.url(), &[]);
        command.arg("--config").arg(&self.file);
        command
    }

    fn replace(&self, settings: &str) {
        let draft = self.folder.path().join("draft");
        fs::write(&draft, settings).and_then(|()| fs::rename(&draft, &self.file)).unwrap();
    }

    /// As the kubelet updates a ConfigMap's volume.
    fn swap_data(&self, settings: &str) {
        let (at, data) = (|name: &str| self.folder.path().join(name), format!("..{}", fastrand::u64(..)));
        let old = fs::read_link(at("..data"));
        fs::create_dir(at(&data)).unwrap();
        fs::write(at(&data).join("infertap.yaml"), settings).unwrap();
        symlink(&data, at("..data_tmp")).and_then(|()| fs::rename(at("..data_tmp"), at("..data"))).unwrap();
        old.iter().for_each(|old| fs::remove_dir_all(self.folder.path().join(old)).unwrap());
    }

    /// Twice, since the watch must outlive a change. What is served while it is off is not counted.
    fn switch_off_and_on(&self, change: impl Fn(&str)) {
        let sidecar = Sidecar::watching(&mut self.command());
        for round in 1..=2 {
            self.server.serve(3);
            change("enabled: false");
            sidecar.await_status("off", |status| status["enabled"] == false);
            self.backend.assert_counted(round * 3);
            self.server.serve(100);
            let pushes = self.backend.mock.requests().len();
            assert!(sidecar.ask("POST /flush").1.contains("switched off"));
            assert_eq!(self.backend.mock.requests().len(), pushes);
            change("enabled: true");
            sidecar.await_status("on", |status| status["enabled"] == true);
            sidecar.flush();
        }
        self.server.serve(1);
        sidecar.stop();
        self.backend.assert_counted(7);
    }
}

#[test]
fn rewriting_the_file_switches_off_and_on_and_keeps_totals() {
    let scene = Scene::new("enabled: true");
    scene.switch_off_and_on(|settings| fs::write(&scene.file, settings).unwrap());
}

#[test]
fn renaming_a_file_into_place_does_the_same() {
    let scene = Scene::new("exporters: [{temporality: cumulative}]");
    scene.switch_off_and_on(|settings| scene.replace(settings));
}

#[test]
fn swapping_a_config_maps_link_does_the_same_for_deltas() {
    let (scene, delta) =
        (Scene::new(""), |settings: &str| format!("{settings}\nexporters: [{{temporality: delta}}]"));
    scene.swap_data(&delta("enabled: true"));
    fs::remove_file(&scene.file).and_then(|()| symlink("..data/infertap.yaml", &scene.file)).unwrap();
    scene.switch_off_and_on(|settings| scene.swap_data(&delta(settings)));
}

#[test]
fn sighup_reloads_what_no_watch_sees_and_loses_nothing() {
    let (schemas, scene) = (tempfile::tempdir().unwrap(), Scene::new(""));
    scene.replace(&format!("schemas: {{dirs: [{:?}]}}", schemas.path()));
    let sidecar = Sidecar::watching(scene.command().args(["--set", "scrape.interval=1h"]));
    scene.server.serve(2);
    sidecar.signal(Signal::HUP);
    sidecar.await_log("unchanged", 1);
    fs::write(schemas.path().join("mine.yaml"), "{format: 1, server: vllm, releases: [9.0.0]}").unwrap();
    sidecar.signal(Signal::HUP);
    sidecar.await_log(RELOADED, 1);
    scene.server.serve(3);
    sidecar.stop();
    scene.backend.assert_counted(5);
}

#[test]
fn a_bad_empty_or_missing_file_is_reported_and_the_old_settings_stay() {
    let scene = Scene::new("resource: {team: ml}");
    let sidecar = Sidecar::watching(&mut scene.command());
    for (settings, cause) in
        [(Some("enabeld: false"), "enabled"), (Some(""), "is empty"), (None, "cannot be read")]
    {
        settings.map_or_else(|| fs::remove_file(&scene.file).unwrap(), |settings| scene.replace(settings));
        sidecar.await_status(cause, |status| {
            status["settings_error"].as_str().is_some_and(|it| it.contains(cause))
        });
        scene.server.serve(1);
        sidecar.flush();
    }
    scene.backend.assert_counted(3);
    assert!(scene.backend.named("inference.tokens").iter().all(|point| point.resource["team"] == "ml"));
    assert!(scene.backend.named("infertap.config.valid").iter().map(|point| point.value).eq([0.0; 3]));
    scene.replace("resource: {team: ml}");
    sidecar.await_status("mended", |status| status["settings_error"].is_null());
}

#[test]
fn settings_with_a_port_that_is_taken_leave_both_ports_as_they_were() {
    let ports =
        |spans, admin| format!("spans: {{listen: '{spans}'}}\nadmin: {{listen: '127.0.0.1:{admin}'}}");
    let scene = Scene::new(&ports("127.0.0.1:0", 0));
    let sidecar = Sidecar::watching(scene.command().env_remove("INFERTAP_ADMIN__LISTEN"));
    let addresses = || ["spans.listen", "admin.listen"].map(|setting| sidecar.address(setting));
    let before = addresses();
    scene.replace(&ports("off", scene.backend.mock.port));
    sidecar.await_log("the old settings stay", 1);
    assert_eq!(
        [call(&before[0], "POST /v1/traces", &[]).0, call(&before[1], "GET /healthz", &[]).0],
        [200; 2]
    );
    scene.replace(&(ports("127.0.0.1:0", 0) + "\nlimits: {max_series: 500}"));
    sidecar.await_log(RELOADED, 1);
    assert_eq!(addresses(), before);
}

#[test]
fn settings_from_a_pipe_are_not_replaced_by_the_defaults() {
    let (scene, (reader, mut writer)) = (Scene::new(""), std::io::pipe().unwrap());
    writer.write_all(b"enabled: false").unwrap();
    drop(writer);
    let mut command = between(&scene.server.url(), &scene.backend.url(), &[]);
    let sidecar = Sidecar::start(command.args(["--config", "/dev/stdin"]).stdin(reader));
    sidecar.signal(Signal::HUP);
    assert!((0..10).all(|_| sidecar.status()["enabled"] == false));
    assert!(!sidecar.stop().stderr.contains(RELOADED));
}

#[test]
fn a_new_endpoint_gets_the_backlog_and_a_removed_target_its_last_word() {
    let (scene, other, (_socket, closed)) =
        (Scene::new(""), Server::busy(), crate::support::canned::refusing());
    let settings = |targets: &[&Server], endpoint: &str| {
        let targets: Vec<_> = targets.iter().map(|server| server.url()).collect();
        format!("targets: {targets:?}\nexporters: [{{endpoint: {endpoint:?}, temporality: delta}}]")
    };
    scene.replace(&settings(&[&scene.server, &other], &closed));
    let sidecar = Sidecar::watching(crate::support::sidecar::command(&[]).arg("--config").arg(&scene.file));
    other.serve(10);
    other.await_scrapes(2);
    scene.replace(&settings(&[&scene.server], &scene.backend.url()));
    sidecar.await_log(RELOADED, 1);
    scene.server.serve(1);
    assert_eq!(sidecar.status()["targets"].as_array().unwrap().len(), 1);
    sidecar.stop();
    scene.backend.assert_counted(11);
}

#[test]
fn bad_settings_at_the_start_end_the_sidecar_unless_it_is_told_to_idle() {
    let scene = Scene::new("scrape: {intervall: 1s}");
    assert_eq!(Sidecar::spawn(&mut scene.command()).exit().code, Some(2));
    let sidecar = Sidecar::start(scene.command().arg("--idle-on-error"));
    assert_eq!((sidecar.ask("GET /readyz").0, sidecar.ask("POST /flush").0), (200, 503));
    assert!(sidecar.status()["settings_error"].as_str().unwrap().contains("intervall"));
    assert_eq!((scene.server.scrapes(), scene.backend.mock.requests().len()), (0, 0));
    scene.replace("{}");
    sidecar.await_status("up", |status| {
        status["targets"][0]["state"] == "up" && status["settings_error"].is_null()
    });
    scene.server.serve(2);
    sidecar.stop();
    scene.backend.assert_counted(2);
}
