//! The schemas are tested through the engine, on pages written from what the servers are known to serve.

mod corpus;
mod drift;
mod eras;
mod expectations;
mod facts;
mod meanings;
mod namesakes;
mod old_names;
mod pages;
mod published;
mod recognition;
mod servers;
mod users;

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use super::{Catalog, Hints, Recognition, Version};
use crate::engine::setup::Setup;
use crate::engine::tests::{Rig, field_input, fixture, read_fixture, setup};
use crate::prom::Inventory;

static SETUP: LazyLock<Setup> = LazyLock::new(|| setup(""));

fn catalog() -> &'static Catalog {
    &SETUP.catalog
}

/// The page as `convert` takes it.
#[track_caller]
fn convert(page: impl AsRef<[u8]>) -> Rig {
    convert_with(SETUP.clone(), page)
}

#[track_caller]
fn convert_with(setup: Setup, page: impl AsRef<[u8]>) -> Rig {
    let mut rig = Rig::of(setup).counting_from_zero();
    rig.feed(page);
    rig
}

fn recognise(page: &str) -> Recognition {
    recognise_with(page, &Hints::default())
}

fn recognise_with(page: &str, hints: &Hints) -> Recognition {
    catalog().recognise(&Inventory::of(page.as_bytes(), |key| catalog().knows(key)), hints)
}

fn server_of(recognition: &Recognition) -> Option<&str> {
    recognition.schema.as_ref().map(|schema| schema.server.as_str())
}

fn version(text: &str) -> Version {
    Version::parse(text).unwrap_or_else(|| panic!("{text:?} is no version"))
}

/// Whether the releases that the page was taken for include this one.
fn admits(recognition: &Recognition, truth: &str) -> bool {
    let releases = &recognition.schema.as_ref().unwrap().facts.releases;
    let place = |text: &str| releases.resolve(text).unwrap();
    recognition.version.as_deref().is_none_or(|range| {
        let (oldest, newest) = range.split_once(" to ").unwrap_or((range, range));
        (place(oldest)..=place(newest)).contains(&place(truth))
    })
}

fn in_project(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// A path in the folder of real scrapes and fact tables, which is not part of the repository.
pub fn shared(path: &str) -> PathBuf {
    Path::new(&std::env::var_os("INFERTAP_SHARED").expect("INFERTAP_SHARED names no folder")).join(path)
}

/// OpenTelemetry's rule for a metric's name.
fn is_legal(name: &str) -> bool {
    name.len() <= 255
        && name.starts_with(|first: char| first.is_ascii_alphabetic())
        && name.chars().all(|letter| letter.is_ascii_alphanumeric() || "_.-/".contains(letter))
}
