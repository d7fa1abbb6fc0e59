//! Settings that are valid and still keep data from arriving.

use std::fs::{self, File};
use std::io;
use std::path::Path;

use super::diagnosis::{Status, Subject, abridged_list};
use crate::config::{Metrics, cloud_conflicts};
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
    let off: Vec<_> = groups
        .filter(|(name, on)| !**on && off_by_default.get(*name) != Some(on))
        .map(|(name, _)| name)
        .collect();
    if !off.is_empty() {
        let message = format!("these groups are not exported: {}", abridged_list(&off));
        subject.note("groups", message, "if a panel needs one, switch it on in metrics.groups");
    }
    if let Some(folder) = &settings.state_dir {
        check_writable("state_dir", folder, try_folder, &mut subject);
    }
    if let Some(file) = &settings.stats_log.file {
        check_writable("stats_log.file", file, try_file, &mut subject);
    }
    let conflicts = cloud_conflicts(settings);
    for warning in warnings {
        let loses_data = conflicts.iter().any(|conflict| warning.ends_with(conflict.problem));
        let (status, check) = if loses_data { (Status::Problem, "cloud") } else { (Status::Note, "warning") };
        subject.add_message(status, check, warning, "see infertap config check");
    }
    if !subject.has_problem() {
        subject.ok("valid", "the settings are valid");
    }
    subject
}

fn check_writable(
    key: &'static str,
    path: &Path,
    try_write: fn(&Path) -> io::Result<()>,
    subject: &mut Subject,
) {
    if let Err(error) = try_write(path) {
        let message = format!("{key}: cannot write to {} ({error})", path.display());
        let remedy = "mount a writable volume there, give it to this user, or choose another path";
        subject.problem(key, message, remedy);
    }
}

/// Writes and removes a file, since permissions do not show a full disk. If the folder does not exist
/// yet, its nearest existing ancestor is tried.
fn try_folder(folder: &Path) -> io::Result<()> {
    let existing = folder.ancestors().find(|path| path.exists()).unwrap_or(Path::new("."));
    let probe = existing.join(format!(".infertap-doctor-{:08x}", fastrand::u32(..)));
    let mut file = File::create_new(&probe)?;
    io::Write::write_all(&mut file, b"\n").and(fs::remove_file(&probe))
}

fn try_file(file: &Path) -> io::Result<()> {
    match file.metadata() {
        Ok(metadata) if metadata.is_file() || metadata.is_dir() => {
            File::options().append(true).open(file).map(drop)
        }
        // Opening a pipe would disturb its reader.
        Ok(_) => Ok(()),
        Err(_) => try_folder(file.parent().unwrap_or(file)),
    }
}
