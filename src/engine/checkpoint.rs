//! What an engine remembers between scrapes. It is all that the state folder keeps of a target.

use std::collections::BTreeSet;

use indexmap::IndexMap;

use super::class::{Class, PerClass};
use super::objectives::Objectives;
use super::resets::Baseline;
use super::stream::Stream;
use crate::model::{Attributes, Nanos};
use crate::state::record;

/// Its values lie side by side, since each scrape walks them several times with a cold cache.
pub type ById<T> = IndexMap<u64, T, foldhash::fast::RandomState>;

#[derive(Debug, Default)]
pub struct Checkpoint {
    /// By a hash of family and labels.
    pub series: ById<TrackedSeries>,
    /// By [`super::stream::stream_id`].
    pub streams: ById<Stream>,
    pub objectives: Objectives,
    pub watching_since: Nanos,
    pub last_good_scrape: Option<Nanos>,
    /// The port was closed since the last good scrape, so whichever series appears next is new.
    pub server_was_absent: bool,
    pub blind_spots: BlindSpots,
    /// Series whose baselines have expired. One that returns is not new, so it starts from a baseline.
    pub forgotten: PerClass<BloomFilter>,
    pub server: Option<String>,
    pub several_engines: bool,
    /// Of the settings that it was last planned under; `None` if those are unknown.
    pub policy_fingerprint: Option<u64>,
}

/// One of the server's series.
#[derive(Debug)]
pub struct TrackedSeries {
    pub baseline: Option<Box<Baseline>>,
    /// Whether its first reading counts whole; `None` leaves that to its start time.
    pub is_new: Option<bool>,
    /// Absent from the last good scrape, which had no blind spot for it.
    pub was_absent: bool,
    pub class: Class,
    /// Its share of `limits.max_series`: more than 1 for long labels, quantiles, many buckets or refining.
    pub weight: usize,
    pub last_seen: Nanos,
}

/// The parts of the last good page that were skipped. A series that appears there later may not be new.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct BlindSpots {
    /// Stable hashes of sample names that are switched off.
    pub names: BTreeSet<u64>,
    /// Stable hashes of the models that are switched off.
    pub models: BTreeSet<u64>,
    /// Stable hashes of the names on lines with too many labels.
    pub over_labelled: BTreeSet<u64>,
    /// Stable hashes of the names on bad lines.
    pub damaged: BTreeSet<u64>,
    /// There were too many such names to note.
    pub damaged_widely: bool,
    /// Whether series were left out for `limits.max_series`.
    pub overflowed: PerClass<bool>,
}

impl BlindSpots {
    pub fn cover(&self, name: u64, model: Option<u64>, class: Class) -> bool {
        [&self.names, &self.over_labelled, &self.damaged].iter().any(|names| names.contains(&name))
            || self.damaged_widely
            || self.overflowed[class]
            || model.is_some_and(|model| self.models.contains(&model))
    }
}

/// A set of series keys in 8 KiB. A false match costs a new series its first interval.
#[derive(Debug, Default)]
pub struct BloomFilter(Vec<u64>);

impl BloomFilter {
    const WORDS: usize = 1024;

    /// The three bits of a key, each as a word's index and a mask, by Fibonacci hashing.
    fn bits(key: u64) -> impl Iterator<Item = (usize, u64)> {
        let mixed = key.wrapping_mul(0x9e37_79b9_7f4a_7c15);
        [16, 32, 48]
            .into_iter()
            .map(move |shift| ((mixed >> (shift + 6)) as usize % Self::WORDS, 1 << ((mixed >> shift) & 63)))
    }

    pub fn insert(&mut self, key: u64) {
        self.0.resize(Self::WORDS, 0);
        for (word, bit) in Self::bits(key) {
            self.0[word] |= bit;
        }
    }

    pub fn contains(&self, key: u64) -> bool {
        Self::bits(key).all(|(word, bit)| self.0.get(word).is_some_and(|word| word & bit != 0))
    }
}

impl Checkpoint {
    /// Whether its numbers are consistent. A record's checksum cannot show that.
    pub fn is_sound(&self) -> bool {
        self.series.values().filter_map(|tracked| tracked.baseline.as_deref()).all(Baseline::is_sound)
            && self.streams.values().all(Stream::is_sound)
    }

    /// Drops the series for which `gone` holds, and says whether there were any.
    pub fn forget_series(&mut self, mut gone: impl FnMut(u64, &TrackedSeries) -> bool) -> bool {
        let before = self.series.len();
        self.series.retain(|key, tracked| {
            let gone = gone(*key, tracked);
            if gone && tracked.baseline.is_some() {
                self.forgotten[tracked.class].insert(*key);
            }
            !gone
        });
        self.series.shrink_to_fit();
        self.series.len() < before
    }

    /// Frees what planning left over, and puts the streams in the order of a snapshot, whose sort is then one pass.
    pub fn compact(&mut self) {
        self.share_attributes();
        self.streams.sort_unstable_by(|_, a, _, b| {
            (&a.metric.name, a.metric.kind, &a.attributes).cmp(&(
                &b.metric.name,
                b.metric.kind,
                &b.attributes,
            ))
        });
        self.streams.shrink_to_fit();
        self.series.shrink_to_fit();
    }

    /// Interns the streams' attributes, since most streams of a model have the same ones.
    fn share_attributes(&mut self) {
        let mut known: foldhash::HashSet<Attributes> = foldhash::HashSet::default();
        for stream in self.streams.values_mut() {
            match known.get(&stream.attributes) {
                Some(same) => stream.attributes = same.clone(),
                None => drop(known.insert(stream.attributes.clone())),
            }
        }
    }

    /// How much of `limits.max_series` is in use.
    pub fn weights(&self) -> PerClass<usize> {
        let mut weights = PerClass::<usize>::default();
        for tracked in self.series.values() {
            weights[tracked.class] = weights[tracked.class].saturating_add(tracked.weight);
        }
        weights
    }
}

impl From<&Checkpoint> for record::Checkpoint {
    fn from(checkpoint: &Checkpoint) -> Self {
        Self {
            series: checkpoint.series.iter().map(|(key, tracked)| tracked.to_record(*key)).collect(),
            streams: checkpoint.streams.iter().map(|(id, stream)| stream.to_record(*id)).collect(),
            objectives: checkpoint.objectives.to_record(),
            watching_since: checkpoint.watching_since,
            last_good_scrape: checkpoint.last_good_scrape,
            server_was_absent: checkpoint.server_was_absent,
            blind_spots: (&checkpoint.blind_spots).into(),
            forgotten_unmapped: checkpoint.forgotten.unmapped.0.clone(),
            forgotten_mapped: checkpoint.forgotten.mapped.0.clone(),
            server: checkpoint.server.clone(),
            several_engines: checkpoint.several_engines,
            policy_fingerprint: checkpoint.policy_fingerprint,
        }
    }
}

impl TryFrom<record::Checkpoint> for Checkpoint {
    type Error = record::Invalid;

    fn try_from(stored: record::Checkpoint) -> Result<Self, record::Invalid> {
        let mut streams = ById::default();
        for stream in stored.streams {
            streams.insert(stream.id, Stream::from_record(stream)?);
        }
        let checkpoint = Self {
            series: stored
                .series
                .into_iter()
                .map(|series| (series.key, TrackedSeries::from_record(series)))
                .collect(),
            streams,
            objectives: Objectives::from_record(stored.objectives, stored.last_good_scrape),
            watching_since: stored.watching_since,
            last_good_scrape: stored.last_good_scrape,
            server_was_absent: stored.server_was_absent,
            blind_spots: stored.blind_spots.into(),
            forgotten: PerClass {
                mapped: BloomFilter(stored.forgotten_mapped),
                unmapped: BloomFilter(stored.forgotten_unmapped),
            },
            server: stored.server,
            several_engines: stored.several_engines,
            policy_fingerprint: stored.policy_fingerprint,
        };
        if checkpoint.is_sound() { Ok(checkpoint) } else { Err(record::Invalid) }
    }
}

impl TrackedSeries {
    fn to_record(&self, key: u64) -> record::Series {
        record::Series {
            key,
            baseline: self.baseline.as_deref().map(Into::into),
            is_new: self.is_new,
            was_absent: self.was_absent,
            mapped: self.class == Class::Mapped,
            weight: self.weight as u64,
            last_seen: self.last_seen,
        }
    }

    fn from_record(stored: record::Series) -> Self {
        Self {
            baseline: stored.baseline.map(|baseline| Box::new(baseline.into())),
            is_new: stored.is_new,
            was_absent: stored.was_absent,
            class: Class::mapped_if(stored.mapped),
            weight: usize::try_from(stored.weight).unwrap_or(usize::MAX),
            last_seen: stored.last_seen,
        }
    }
}

impl From<&BlindSpots> for record::BlindSpots {
    fn from(spots: &BlindSpots) -> Self {
        Self {
            names: spots.names.iter().copied().collect(),
            models: spots.models.iter().copied().collect(),
            over_labelled: spots.over_labelled.iter().copied().collect(),
            damaged: spots.damaged.iter().copied().collect(),
            damaged_widely: spots.damaged_widely,
            unmapped_overflowed: spots.overflowed.unmapped,
            mapped_overflowed: spots.overflowed.mapped,
        }
    }
}

impl From<record::BlindSpots> for BlindSpots {
    fn from(stored: record::BlindSpots) -> Self {
        Self {
            names: stored.names.into_iter().collect(),
            models: stored.models.into_iter().collect(),
            over_labelled: stored.over_labelled.into_iter().collect(),
            damaged: stored.damaged.into_iter().collect(),
            damaged_widely: stored.damaged_widely,
            overflowed: PerClass { mapped: stored.mapped_overflowed, unmapped: stored.unmapped_overflowed },
        }
    }
}
