//! What an engine remembers between scrapes. It is all that the state folder keeps of a target.

use std::collections::{BTreeMap, BTreeSet};

use super::baseline::Baseline;
use super::stream::Stream;
use crate::model::{Attributes, Nanos};
use crate::state::record;

#[derive(Debug, Default)]
pub struct Memory {
    /// By a hash of family and labels.
    pub series: BTreeMap<u64, Tracked>,
    pub streams: BTreeMap<u64, Box<Stream>>,
    pub watching_since: Nanos,
    pub last_good_scrape: Option<Nanos>,
    /// Whatever shows up next is new: the port was closed, or a recording is counted from zero.
    pub saw_nothing: bool,
    pub blind_spots: BlindSpots,
    /// Unmapped series, then mapped ones, so that junk cannot fill the record of the latter.
    pub forgotten: [Forgotten; 2],
    pub server: Option<String>,
    pub several_engines: bool,
    /// Of the settings that it was last planned under; `None` if those are unknown.
    pub policy_fingerprint: Option<u64>,
}

#[derive(Debug)]
pub struct Tracked {
    pub baseline: Option<Box<Baseline>>,
    /// Whether its first reading counts whole; `None` leaves that to its start time.
    pub is_new: Option<bool>,
    /// Absent from the last good scrape, which had no blind spot for it.
    pub was_absent: bool,
    pub mapped: bool,
    /// Its share of `limits.max_series`: more than 1 for long labels, quantiles, many buckets or refining.
    pub weight: usize,
    pub last_seen: Nanos,
}

/// Where the last good scrape was not read, so that it proves no series absent.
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
    /// Whether unmapped series, and mapped ones, were left out for `limits.max_series`.
    pub overflowed: [bool; 2],
}

impl BlindSpots {
    pub fn hide(&self, name: u64, model: Option<u64>, mapped: bool) -> bool {
        [&self.names, &self.over_labelled, &self.damaged].iter().any(|names| names.contains(&name))
            || self.damaged_widely
            || self.overflowed[usize::from(mapped)]
            || model.is_some_and(|model| self.models.contains(&model))
    }
}

/// A Bloom filter of series whose baselines are gone. A false match costs one interval.
#[derive(Debug, Default)]
pub struct Forgotten(Vec<u64>);

impl Forgotten {
    const WORDS: usize = 1024;

    fn bits(key: u64) -> impl Iterator<Item = (usize, u64)> {
        let mixed = key.wrapping_mul(0x9e37_79b9_7f4a_7c15);
        [16, 32, 48]
            .into_iter()
            .map(move |shift| ((mixed >> (shift + 6)) as usize % Self::WORDS, 1 << ((mixed >> shift) & 63)))
    }

    pub fn insert(&mut self, key: u64) {
        self.0.resize(Self::WORDS, 0);
        Self::bits(key).for_each(|(word, bit)| self.0[word] |= bit);
    }

    pub fn contains(&self, key: u64) -> bool {
        Self::bits(key).all(|(word, bit)| self.0.get(word).is_some_and(|word| word & bit != 0))
    }
}

impl Memory {
    /// A checksum shows that a record is as it was written, not that its writer was right.
    pub fn is_sound(&self) -> bool {
        self.series.values().filter_map(|tracked| tracked.baseline.as_deref()).all(Baseline::is_sound)
            && self.streams.values().all(|stream| stream.is_sound())
    }

    /// Drops the series for which `gone` holds, and says whether there were any.
    pub fn forget_series(&mut self, mut gone: impl FnMut(u64, &Tracked) -> bool) -> bool {
        let before = self.series.len();
        self.series.retain(|key, tracked| {
            let gone = gone(*key, tracked);
            if gone && tracked.baseline.is_some() {
                self.forgotten[usize::from(tracked.mapped)].insert(*key);
            }
            !gone
        });
        self.series.len() < before
    }

    /// Most of a model's streams have the same attributes, and one copy does for them all.
    pub fn share_attributes(&mut self) {
        let mut known: foldhash::HashSet<Attributes> = foldhash::HashSet::default();
        for stream in self.streams.values_mut() {
            match known.get(&stream.attributes) {
                Some(same) => stream.attributes = same.clone(),
                None => drop(known.insert(stream.attributes.clone())),
            }
        }
    }

    /// The weight of the unmapped series, and of the mapped ones.
    pub fn weights(&self) -> [usize; 2] {
        [false, true].map(|mapped| {
            let class = self.series.values().filter(|tracked| tracked.mapped == mapped);
            class.fold(0, |weight, tracked| tracked.weight.saturating_add(weight))
        })
    }
}

impl From<&Memory> for record::Checkpoint {
    fn from(memory: &Memory) -> Self {
        Self {
            series: memory.series.iter().map(|(key, tracked)| tracked.to_record(*key)).collect(),
            streams: memory.streams.iter().map(|(id, stream)| stream.to_record(*id)).collect(),
            watching_since: memory.watching_since,
            last_good_scrape: memory.last_good_scrape,
            server_was_absent: memory.saw_nothing,
            blind_spots: (&memory.blind_spots).into(),
            forgotten_unmapped: memory.forgotten[0].0.clone(),
            forgotten_mapped: memory.forgotten[1].0.clone(),
            server: memory.server.clone(),
            several_engines: memory.several_engines,
            policy_fingerprint: memory.policy_fingerprint,
        }
    }
}

impl TryFrom<record::Checkpoint> for Memory {
    type Error = record::Invalid;

    fn try_from(stored: record::Checkpoint) -> Result<Self, record::Invalid> {
        let mut streams = BTreeMap::new();
        for stream in stored.streams {
            streams.insert(stream.id, Box::new(Stream::from_record(stream)?));
        }
        let memory = Self {
            series: stored
                .series
                .into_iter()
                .map(|series| (series.key, Tracked::from_record(series)))
                .collect(),
            streams,
            watching_since: stored.watching_since,
            last_good_scrape: stored.last_good_scrape,
            saw_nothing: stored.server_was_absent,
            blind_spots: stored.blind_spots.into(),
            forgotten: [Forgotten(stored.forgotten_unmapped), Forgotten(stored.forgotten_mapped)],
            server: stored.server,
            several_engines: stored.several_engines,
            policy_fingerprint: stored.policy_fingerprint,
        };
        if memory.is_sound() { Ok(memory) } else { Err(record::Invalid) }
    }
}

impl Tracked {
    fn to_record(&self, key: u64) -> record::Series {
        record::Series {
            key,
            baseline: self.baseline.as_deref().map(Into::into),
            is_new: self.is_new,
            was_absent: self.was_absent,
            mapped: self.mapped,
            weight: self.weight as u64,
            last_seen: self.last_seen,
        }
    }

    fn from_record(stored: record::Series) -> Self {
        Self {
            baseline: stored.baseline.map(|baseline| Box::new(baseline.into())),
            is_new: stored.is_new,
            was_absent: stored.was_absent,
            mapped: stored.mapped,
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
            unmapped_overflowed: spots.overflowed[0],
            mapped_overflowed: spots.overflowed[1],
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
            overflowed: [stored.unmapped_overflowed, stored.mapped_overflowed],
        }
    }
}
