//! Version numbers, and a server's list of releases.

use std::ops::RangeInclusive;

/// Keeps every position well within [`Release`].
const MAX_RELEASES: usize = 10_000;

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum VersionError {
    #[error("{0:?} is not a version; write one like 0.10.2 or 24.10")]
    Malformed(String),
    #[error("{version} is older than {oldest}, the oldest known release")]
    TooOld { version: String, oldest: String },
    #[error("{0} is not a listed release; add it to `releases`")]
    NotListed(String),
    #[error("release {0} is listed already")]
    ListedTwice(String),
    #[error("release {0} is out of order; list releases oldest first")]
    OutOfOrder(String),
    #[error("a server may have at most 10,000 releases")]
    TooMany,
    #[error("the range {0} is empty")]
    EmptyRange(String),
}

/// Major, minor and patch. What follows them (`.post1`, `+cu128`) does not change the metrics.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Version(pub [u32; 3]);

impl std::fmt::Display for Version {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let [major, minor, patch] = self.0;
        write!(f, "{major}.{minor}.{patch}")
    }
}

impl Version {
    /// Reads `0.10`, `v0.10.1.1`, `0.11.0rc1+cu128`, `r24.10-py3` or a date such as `2025-04-14`.
    pub fn parse(text: &str) -> Option<Self> {
        let mut rest = text.trim().trim_start_matches(['v', 'r']);
        let mut numbers = [0; 3];
        let mut read = 0;
        let mut separator = '.';
        for slot in &mut numbers {
            let (digits, after) = rest.split_at(rest.bytes().take_while(u8::is_ascii_digit).count());
            let Ok(number) = digits.parse() else { break };
            *slot = number;
            read += 1;
            let is_year = digits.len() == 4 && read == 1 && after.starts_with('-');
            if is_year {
                separator = '-';
            }
            let Some(next) = after.strip_prefix(separator) else { break };
            rest = next;
        }
        (read >= 2).then_some(Self(numbers))
    }

    /// [`Self::parse`] for what a user typed.
    pub(super) fn from_user(text: &str) -> Result<Self, VersionError> {
        Self::parse(text).ok_or_else(|| VersionError::Malformed(text.to_owned()))
    }

    /// Tells numbering schemes apart by the digits of the first number: `2.51.0`, `24.10` or `2025-04-14`.
    fn scheme(self) -> u32 {
        self.0[0].checked_ilog10().unwrap_or(0)
    }
}

/// A version as a server or a user states it.
#[derive(Debug, Clone, Copy)]
pub struct Stated<'a> {
    version: Version,
    /// What marks a build from before that version, such as `.dev7` or `rc1`. Empty for a release.
    early_mark: &'a str,
}

impl<'a> Stated<'a> {
    pub fn parse(text: &'a str) -> Option<Self> {
        let version = Version::parse(text)?;
        let public = text.trim().trim_start_matches(['v', 'r']).split('+').next()?;
        let numbers = public.split(|letter: char| !letter.is_ascii_digit() && letter != '.').next()?;
        let mark = public.get(numbers.trim_end_matches('.').len()..)?;
        let word =
            mark.trim_start_matches(['.', '-']).split(|letter: char| !letter.is_ascii_alphabetic()).next()?;
        let is_early = ["dev", "rc", "a", "b", "alpha", "beta"].contains(&word);
        Some(Self { version, early_mark: if is_early { mark } else { "" } })
    }

    pub fn is_early(self) -> bool {
        !self.early_mark.is_empty()
    }
}

impl std::fmt::Display for Stated<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}{}", self.version, self.early_mark)
    }
}

/// A position in a server's list of releases.
pub type Release = u16;

/// The releases from `since` up to, but not including, `until`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Range {
    pub since: Release,
    pub until: Release,
}

impl Range {
    pub const ALL: Self = Self { since: 0, until: Release::MAX };
    pub const NONE: Self = Self { since: 0, until: 0 };

    pub fn contains(self, release: Release) -> bool {
        (self.since..self.until).contains(&release)
    }
}

/// A server's releases, oldest first. Each may have several names, as in `2.51.0/24.10`.
#[derive(Debug, Default)]
pub struct Releases {
    /// Each release as the schema lists it.
    written: Vec<Box<str>>,
    /// Each name of each release, parsed.
    numbers: Vec<(Version, Release)>,
}

impl Releases {
    pub fn push(&mut self, written: &str) -> Result<(), VersionError> {
        if self.written.len() >= MAX_RELEASES {
            return Err(VersionError::TooMany);
        }
        let release = self.written.len() as Release;
        for name in written.split('/') {
            let version = Version::from_user(name)?;
            if self.exact(name).is_ok() {
                return Err(VersionError::ListedTwice(name.to_owned()));
            }
            // Dates and numbers may alternate in one list, so order is checked within each scheme.
            if self.numbers.iter().any(|(other, _)| other.scheme() == version.scheme() && *other > version) {
                return Err(VersionError::OutOfOrder(name.to_owned()));
            }
            self.numbers.push((version, release));
        }
        self.written.push(written.into());
        Ok(())
    }

    pub fn is_empty(&self) -> bool {
        self.written.is_empty()
    }

    pub fn all(&self) -> std::ops::Range<Release> {
        0..self.numbers.last().map_or(0, |(_, last)| last + 1)
    }

    /// A server that lists no release has one without a name.
    pub fn newest(&self) -> Release {
        self.numbers.last().map_or(0, |(_, last)| *last)
    }

    /// All the release's names, as listed.
    pub fn written(&self, release: Release) -> &str {
        self.written.get(usize::from(release)).map_or("", |written| written)
    }

    pub fn name(&self, release: Release) -> &str {
        self.written(release).split('/').next().unwrap_or_default()
    }

    /// `0.10.2`, or `0.34.0 to 0.35.0`.
    pub fn span(&self, first: Release, last: Release) -> String {
        if first == last {
            self.name(first).to_owned()
        } else {
            format!("{} to {}", self.name(first), self.name(last))
        }
    }

    /// The listed release that stands for this version: itself, or the last one before it.
    pub fn find(&self, version: Version) -> Option<Release> {
        if self.is_empty() {
            return Some(0);
        }
        let latest = self.numbers.iter().filter(|(listed, _)| *listed <= version).max();
        latest.map(|(_, release)| *release)
    }

    /// The releases whose families a build may have: its own, and for an early build the one before too.
    pub fn candidates(&self, stated: Stated) -> Option<RangeInclusive<Release>> {
        let release = self.find(stated.version)?;
        let precedes = stated.is_early() && self.numbers.contains(&(stated.version, release));
        Some(if precedes { release.saturating_sub(1) } else { release }..=release)
    }

    /// [`Self::find`] for what a user typed.
    pub fn resolve(&self, text: &str) -> Result<Release, VersionError> {
        let version = Version::from_user(text)?;
        self.find(version)
            .ok_or_else(|| VersionError::TooOld { version: text.to_owned(), oldest: self.name(0).to_owned() })
    }

    /// The release that is listed under this very version.
    pub fn exact(&self, text: &str) -> Result<Release, VersionError> {
        let version = Version::from_user(text)?;
        let listed = self.numbers.iter().find(|(listed, _)| *listed == version);
        listed.map(|(_, release)| *release).ok_or_else(|| VersionError::NotListed(text.to_owned()))
    }

    /// Reads `SINCE`, `SINCE..REMOVED` or `..REMOVED`.
    pub fn range(&self, text: &str) -> Result<Range, VersionError> {
        let (since, until) = text.split_once("..").unwrap_or((text, ""));
        let end = |text: &str, open| if text.is_empty() { Ok(open) } else { self.exact(text) };
        let range = Range { since: end(since, 0)?, until: end(until, Release::MAX)? };
        if range.since < range.until { Ok(range) } else { Err(VersionError::EmptyRange(text.to_owned())) }
    }
}
