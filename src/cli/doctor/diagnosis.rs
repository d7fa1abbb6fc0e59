//! The results of the checks, as text and as JSON.

use std::fmt::{self, Display};

use serde::Serialize;

use crate::model::text::Printable;
use crate::schema::Coverage;

const FORMAT_VERSION: u32 = 1;
const MAX_LISTED: usize = 6;

#[derive(Debug, Serialize)]
pub struct Diagnosis {
    format_version: u32,
    pub healthy: bool,
    problems: usize,
    subjects: Vec<Subject>,
}

/// The settings, a target or an exporter.
#[derive(Debug, Default, Serialize)]
pub struct Subject {
    kind: &'static str,
    #[serde(skip_serializing_if = "String::is_empty")]
    url: String,
    /// Where discovery found it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub address: Option<String>,
    /// `NAMESPACE/POD`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pod: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub server: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
    checks: Vec<Check>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub coverage: Option<Coverage>,
}

#[derive(Debug, Serialize)]
struct Check {
    check: &'static str,
    status: Status,
    message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    remedy: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Ok,
    /// Worth knowing, but true of healthy set-ups too.
    Note,
    Problem,
}

impl Diagnosis {
    pub(super) fn of(subjects: Vec<Subject>) -> Self {
        let checks = subjects.iter().flat_map(|subject| &subject.checks);
        let problems = checks.filter(|check| check.status == Status::Problem).count();
        Self { format_version: FORMAT_VERSION, healthy: problems == 0, problems, subjects }
    }
}

impl Subject {
    pub fn new(kind: &'static str, url: impl Display) -> Self {
        Self { kind, url: url.to_string(), ..Self::default() }
    }

    pub fn ok(&mut self, check: &'static str, message: impl Display) {
        self.checks.push(Check { check, status: Status::Ok, message: printable(message), remedy: None });
    }

    pub fn note(&mut self, check: &'static str, message: impl Display, remedy: impl Display) {
        self.add(Status::Note, check, message, remedy);
    }

    pub fn problem(&mut self, check: &'static str, message: impl Display, remedy: impl Display) {
        self.add(Status::Problem, check, message, remedy);
    }

    pub fn add(&mut self, status: Status, check: &'static str, message: impl Display, remedy: impl Display) {
        let remedy = Some(printable(remedy));
        self.checks.push(Check { check, status, message: printable(message), remedy });
    }

    /// Adds one of the program's own messages, which read "cause; remedy".
    pub fn add_message(&mut self, status: Status, check: &'static str, text: &str, default_remedy: &str) {
        let (message, remedy) = text.split_once("; ").unwrap_or((text, default_remedy));
        self.add(status, check, message, remedy);
    }

    pub fn has_problem(&self) -> bool {
        self.checks.iter().any(|check| check.status == Status::Problem)
    }
}

fn printable(text: impl Display) -> String {
    Printable(&text.to_string()).to_string()
}

/// The first few names, and how many more there are.
pub fn abridged_list(names: &[impl AsRef<str>]) -> String {
    let shown = names.iter().take(MAX_LISTED).map(AsRef::as_ref).collect::<Vec<_>>().join(", ");
    match names.len().saturating_sub(MAX_LISTED) {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}

impl Display for Diagnosis {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        for subject in &self.subjects {
            let address = match (&subject.pod, &subject.address) {
                (Some(pod), _) => format!(" of {pod}"),
                (None, Some(address)) => format!(" at {address}"),
                (None, None) => String::new(),
            };
            writeln!(out, "{}{address}", format!("{} {}", subject.kind, subject.url).trim_end())?;
            for check in &subject.checks {
                let status = match check.status {
                    Status::Ok => "ok",
                    Status::Note => "note",
                    Status::Problem => "PROBLEM",
                };
                writeln!(out, "  {status:<8} {}", check.message)?;
                if let Some(remedy) = &check.remedy {
                    writeln!(out, "           -> {remedy}")?;
                }
            }
            writeln!(out)?;
        }
        match self.problems {
            0 => write!(out, "No problem found."),
            1 => write!(out, "1 problem found."),
            problems => write!(out, "{problems} problems found."),
        }
    }
}
