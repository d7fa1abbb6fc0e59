//! Settings that are valid and still keep data from arriving.

use std::fs::{self, File};
use std::io;
use std::path::Path;

use super::findings::{Status, Subject, listed};
use crate::config::Metrics;
use crate::engine::setup::Setup;

pub fn check(Setup { settings, warnings, .. }: &Setup) -> Subject {
    let mut subject = Subject::new("settings", "");
    if !settings.enabled {
        let remedy = "set enabled: true, and check that INFERTAP_ENABLED and OTEL_SDK_DISABLED agree";
        subject.problem("enabled", "enabled is false, so the sidecar does nothing", remedy);
    }
    if settings.targets.is_empty() {
        subject.problem("targets", "there is no target", "list a server's metrics page under targets");
    }
    if settings.exporters.is_empty() {
        subject.note(
            "exporters",
            "nothing is pushed",
            "list a backend under exporters, or scrape admin.listen",
        );
    }
    let off_by_default = Metrics::default().groups;
    let groups = settings.metrics.groups.iter();
    let off: Vec<_> =
        groups.filter(|(name, on)| !**on && off_by_default.get(*name) != Some(on)).map(|it| it.0).collect();
    if !off.is_empty() {
        let message = format!("these groups are not exported: {}", listed(&off));
        subject.note("groups", message, "if a panel needs one, switch it on in metrics.groups");
    }
    let log = settings.stats_log.file.as_deref();
    for (key, path, outcome) in [
        settings.state_dir.as_deref().map(|folder| ("state_dir", folder, try_folder(folder))),
        log.map(|file| ("stats_log.file", file, try_file(file))),
    ]
    .into_iter()
    .flatten()
    {
        if let Err(error) = outcome {
            let message = format!("{key}: cannot write to {} ({error})", path.display());
            subject.problem(
                key,
                message,
                "mount a writable volume there, give it to this user, or choose another path",
            );
        }
    }
    for warning in warnings {
        subject.relay(Status::Note, "warning", warning, "see infertap config check");
    }
    if !subject.has_problem() {
        subject.ok("valid", "the settings are valid");
    }
    subject
}

/// Really writes, since permissions do not tell of a full disk, and leaves nothing behind. A folder
/// that is yet to be made is judged by the one that it would be made in.
fn try_folder(folder: &Path) -> io::Result<()> {
    let existing = folder.ancestors().find(|path| path.exists()).unwrap_or(Path::new("."));
    let probe = existing.join(format!(".infertap-doctor-{:08x}", fastrand::u32(..)));
    let mut file = File::create_new(&probe)?;
    io::Write::write_all(&mut file, b"\n").and(fs::remove_file(&probe))
}

fn try_file(file: &Path) -> io::Result<()> {
    match file.metadata() {
        Ok(about) if about.is_file() || about.is_dir() => File::options().append(true).open(file).map(drop),
        // Opening a pipe would disturb its reader.
        Ok(_) => Ok(()),
        Err(_) => try_folder(file.parent().unwrap_or(file)),
    }
}
