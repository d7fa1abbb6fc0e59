//! Reports from files: made from a recording or saved scrapes, or read back from JSON.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use serde::Deserialize;

use super::collect::Collector;
use super::document::{Coverage, FORMAT_VERSION, Report};
use super::excerpt::Excerpt;
use super::requests::Questions;
use crate::cli::support::{Failure, shown};
use crate::engine::setup::Setup;
use crate::model::text::Printable;
use crate::scrape::recording::{Recording, without_bom};

const MAX_REPORT_BYTES: u64 = 64 << 20;

pub fn of_scrapes(
    paths: &[PathBuf],
    excerpt: &Excerpt,
    setup: &Setup,
    questions: Questions,
) -> Result<Report, Failure> {
    let recording = Recording::of_paths(paths, &setup.settings.limits).and_then(Recording::with_traces);
    let recording = recording.map_err(Failure::failed)?;
    let coverage = match paths {
        [path] if path.is_dir() => Coverage::Window,
        _ if excerpt.is_given() => {
            return Err(Failure::usage(
                "--from and --to need a recording's folder; saved scrapes carry no time",
            ));
        }
        [_] => Coverage::SinceServerStart,
        _ => Coverage::UntimedWindow,
    };
    let target = setup.settings.targets.first().cloned().unwrap_or_default();
    let mut collector = Collector::new(setup, &target, questions, coverage, recording.has_traces());
    collector.add_recording(excerpt.apply(recording)?);
    collector.finish().map_err(Failure::failed)
}

fn read(path: &Path, max_bytes: u64) -> std::io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)?.take(max_bytes).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// Whether it is a regular file that starts as a JSON object does. A pipe can be read only once.
pub fn is_json(path: &Path) -> bool {
    path.is_file() && read(path, 64).is_ok_and(|head| without_bom(&head).trim_ascii_start().starts_with(b"{"))
}

pub fn of_json(path: &Path) -> Result<Report, Failure> {
    #[derive(Deserialize)]
    struct Versioned {
        format_version: u32,
    }

    let refuse = |what: String| Failure::failed(format!("{}: {}", shown(path), Printable(&what)));
    let unknown = |error| {
        refuse(format!(
            "is not a report ({error}); give a recording, or what `infertap report --format json` wrote"
        ))
    };
    let bytes = read(path, MAX_REPORT_BYTES + 1)
        .map_err(|error| refuse(format!("cannot read it ({error}); check the path and its permissions")))?;
    if bytes.len() as u64 > MAX_REPORT_BYTES {
        return Err(refuse("is too large for a report; write it again with --model".to_owned()));
    }
    let Versioned { format_version } = serde_json::from_slice(without_bom(&bytes)).map_err(unknown)?;
    if format_version > FORMAT_VERSION {
        return Err(refuse(format!(
            "has format {format_version}, and this release reads {FORMAT_VERSION}; upgrade infertap"
        )));
    }
    serde_json::from_slice(without_bom(&bytes)).map_err(unknown)
}
