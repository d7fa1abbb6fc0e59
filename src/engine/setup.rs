//! The settings together with the schemas that they name, checked against each other.

use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::globs::{UnknownGlob, unknown_globs};
use crate::config::{self, Admin, ConfigErrors, Environment, Loaded, Overrides, Settings, Target};
use crate::engine::{Engine, Identity, Policy};
use crate::model::text::{Printable, nearest};
use crate::model::{Nanos, StableHash};
use crate::schema::Catalog;

const MAX_SCHEMA_BYTES: u64 = 4 << 20;

#[derive(Debug, Clone)]
pub struct Setup {
    pub settings: Settings,
    pub catalog: Arc<Catalog>,
    pub warnings: Vec<String>,
    /// A hash of the user's schema files.
    pub schemas: u64,
    /// It stands in for settings that were refused.
    pub is_idle: bool,
}

pub fn host_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

impl Setup {
    pub fn load(overrides: &Overrides) -> Result<Self, ConfigErrors> {
        Self::of(config::load(overrides, &Environment::from_process())?)
    }

    /// For `run`. The schemas, which are most of what loading costs, wait until it is switched on.
    pub fn load_to_run(overrides: &Overrides) -> Result<Self, ConfigErrors> {
        match config::load(overrides, &Environment::from_process())? {
            loaded if loaded.settings.enabled => Self::of(loaded),
            Loaded { settings, warnings } => {
                Ok(Self { settings, warnings, is_idle: false, ..Self::idle(None) })
            }
        }
    }

    pub fn of(Loaded { settings, mut warnings }: Loaded) -> Result<Self, ConfigErrors> {
        let files = read_schemas(&settings.schemas.dirs).map_err(|problem| ConfigErrors(vec![problem]))?;
        let catalog = Catalog::load(&files).map_err(|error| ConfigErrors(vec![error.to_string()]))?;
        let errors = unknown_names(&settings, &catalog);
        if errors.is_empty() {
            let unknown = unknown_globs(&settings.metrics, &catalog);
            warnings.extend(unknown.iter().filter(|glob| glob.advice.is_some()).map(UnknownGlob::warning));
            let files = files.iter().map(|(path, text)| (path.as_str(), text.as_str()));
            let schemas = StableHash::of("").and_pairs(files).finish();
            Ok(Self { settings, catalog: Arc::new(catalog), warnings, schemas, is_idle: false })
        } else {
            Err(ConfigErrors(errors))
        }
    }

    /// For a sidecar that has no usable settings.
    pub fn idle(admin: Option<String>) -> Self {
        let settings = Settings { enabled: false, admin: Admin { listen: admin }, ..Settings::default() };
        Self { settings, catalog: Arc::default(), warnings: Vec::new(), schemas: 0, is_idle: true }
    }

    pub fn is_same(&self, other: &Self) -> bool {
        (&self.settings, self.schemas, self.is_idle) == (&other.settings, other.schemas, other.is_idle)
    }

    /// A phrase for each thing that differs from `old`, with no secret in it.
    pub fn changes_from(&self, old: &Self) -> Vec<String> {
        let mut changes = self.settings.changes_from(&old.settings);
        // A sidecar that is switched off has read no schemas.
        if self.schemas != old.schemas && self.settings.enabled && old.settings.enabled {
            changes.push("the schema files have changed".to_owned());
        }
        changes
    }

    pub fn policy(&self) -> Policy {
        Policy::new(&self.settings, self.catalog.clone())
    }

    /// `address` is the one behind the URL's host name, where each is a target of its own.
    pub fn identity(&self, target: &Target, address: Option<&str>) -> Identity {
        Identity::new(&self.settings, target, &host_name(), address)
    }

    pub fn engine(&self, target: &Target, now: Nanos) -> Engine {
        Engine::new(Arc::new(self.policy()), self.identity(target, None), now)
    }
}

/// An absent folder has already drawn a warning from the settings.
fn read_schemas(dirs: &[PathBuf]) -> Result<Vec<(String, String)>, String> {
    let unreadable = |path: &Path, error: io::Error| {
        let path = path.to_string_lossy();
        format!("schemas.dirs: cannot read {} ({error}); fix it or take it out", Printable(&path))
    };
    let mut files = Vec::new();
    for dir in dirs.iter().filter(|dir| dir.exists()) {
        let entries = dir.read_dir().and_then(Iterator::collect::<io::Result<Vec<_>>>);
        let mut paths: Vec<PathBuf> =
            entries.map_err(|error| unreadable(dir, error))?.iter().map(|entry| entry.path()).collect();
        paths.retain(|path| is_schema_file(path));
        paths.sort();
        for path in paths {
            let text = read_capped(&path).map_err(|error| unreadable(&path, error))?;
            files.push((path.to_string_lossy().into_owned(), text));
        }
    }
    Ok(files)
}

/// Hidden entries are editors' drafts and a ConfigMap's machinery.
fn is_schema_file(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_ascii_lowercase();
    !name.starts_with('.') && (name.ends_with(".yaml") || name.ends_with(".yml")) && path.is_file()
}

fn read_capped(path: &Path) -> io::Result<String> {
    let mut text = String::new();
    let length = std::fs::File::open(path)?.take(MAX_SCHEMA_BYTES + 1).read_to_string(&mut text)?;
    if length as u64 > MAX_SCHEMA_BYTES { Err(io::Error::other("it is over 4 MiB")) } else { Ok(text) }
}

fn unknown_names(settings: &Settings, catalog: &Catalog) -> Vec<String> {
    let groups = catalog.groups();
    let unknown_groups = settings.metrics.groups.keys().filter(|group| !groups.contains(&group.as_str()));
    let of_groups = unknown_groups.map(|group| {
        let meant = nearest(group, groups.iter().copied());
        let remedy = meant.map_or("there".to_owned(), |meant| format!("did you mean {meant}? There"));
        format!("metrics.groups.{group}: no such group; {remedy} are {}", groups.join(", "))
    });
    let of_pins = settings.targets.iter().enumerate().filter_map(|(index, target)| {
        let problem = catalog.check_pins(target.server.as_deref(), target.version.as_deref()).err()?;
        Some(format!("targets.{index}: {problem}"))
    });
    of_groups.chain(of_pins).map(|error| Printable(&error).to_string()).collect()
}
