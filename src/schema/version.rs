//! Release numbers.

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
            if digits.len() == 4 && read == 1 && after.starts_with('-') {
                separator = '-';
            }
            let Some(next) = after.strip_prefix(separator) else { break };
            rest = next;
        }
        (read >= 2).then_some(Self(numbers))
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
    written: Vec<Box<str>>,
    numbers: Vec<(Version, Release)>,
}

impl Releases {
    pub fn push(&mut self, written: &str) -> Result<(), String> {
        let release = Release::try_from(self.written.len()).ok().filter(|release| *release < 10_000);
        let release = release.ok_or("a server may have at most 10,000 releases")?;
        for name in written.split('/') {
            let version = Version::parse(name).ok_or_else(|| not_a_version(name))?;
            if self.exact(name).is_ok() {
                return Err(format!("release {name} is listed already"));
            }
            // Dates and numbers may alternate in one list, so each is ordered among its own kind.
            let alike = |other: &Version| {
                other.0[0].checked_ilog10().unwrap_or(0) == version.0[0].checked_ilog10().unwrap_or(0)
            };
            if self.numbers.iter().any(|(other, _)| alike(other) && *other > version) {
                return Err(format!("release {name} is out of order; list releases oldest first"));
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
        0..self.numbers.last().map_or(0, |last| last.1 + 1)
    }

    /// A server that lists no release has one without a name.
    pub fn newest(&self) -> Release {
        self.numbers.last().map_or(0, |last| last.1)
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
        let earlier = self.numbers.iter().filter(|listed| listed.0 <= version).max();
        earlier.map(|listed| listed.1).or(self.is_empty().then_some(0))
    }

    /// [`Self::find`] for what a user typed.
    pub fn resolve(&self, text: &str) -> Result<Release, String> {
        let version = Version::parse(text).ok_or_else(|| not_a_version(text))?;
        self.find(version)
            .ok_or_else(|| format!("{text} is older than {}, the oldest known release", self.name(0)))
    }

    pub fn exact(&self, text: &str) -> Result<Release, String> {
        let version = Version::parse(text).ok_or_else(|| not_a_version(text))?;
        let listed = self.numbers.iter().find(|listed| listed.0 == version);
        listed
            .map(|listed| listed.1)
            .ok_or_else(|| format!("{text} is not a listed release; add it to `releases`"))
    }

    /// Reads `SINCE`, `SINCE..REMOVED` or `..REMOVED`.
    pub fn range(&self, text: &str) -> Result<Range, String> {
        let (since, until) = text.split_once("..").unwrap_or((text, ""));
        let end = |text: &str, open| if text.is_empty() { Ok(open) } else { self.exact(text) };
        let range = Range { since: end(since, 0)?, until: end(until, Release::MAX)? };
        if range.since < range.until { Ok(range) } else { Err(format!("the range {text} is empty")) }
    }
}

pub fn not_a_version(text: &str) -> String {
    format!("{text:?} is not a version; write one like 0.10.2 or 24.10")
}
