//! Which families a page holds, whatever the order of its lines and whether or not it has TYPE lines.

use std::borrow::Cow;

use foldhash::{HashMap, HashSet};

use super::parse::{Line, Sample, Type, lines, name_of, parse_line, unescape};

/// How many names that no schema knows are taken from one page.
const MAX_UNKNOWN_NAMES: usize = 8192;
const MAX_NAME_BYTES: usize = 240;

/// The role of a sample in its family.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Part {
    Value,
    Bucket,
    Quantile,
    Sum,
    Count,
    Created,
}

#[derive(Debug)]
pub struct Family<'a> {
    /// As the page writes it.
    pub name: &'a str,
    /// The name's [`canonical`] form.
    pub key: String,
    /// As declared, or else as the samples suggest.
    pub kind: Type,
    /// The family's first sample. `None` for a family that is only declared.
    pub first: Option<Sample<'a>>,
    help: &'a str,
}

impl Family<'_> {
    pub fn help(&self) -> Cow<'_, str> {
        unescape(self.help)
    }

    pub fn label(&self, name: &str) -> Option<Cow<'_, str>> {
        self.first.as_ref()?.label(name)
    }
}

/// The form in which family names are compared: `:` is `_`, and `_total` is left off.
pub fn canonical(name: &str) -> String {
    let name = name.replace(':', "_");
    name.strip_suffix("_total").map_or_else(|| name.clone(), str::to_owned)
}

#[derive(Debug, Default)]
pub struct Inventory<'a> {
    body: &'a [u8],
    pub families: Vec<Family<'a>>,
    /// Each family's position, by its name with `:` as `_`.
    index: HashMap<String, usize>,
    /// For each sample name, its family's position and its role there.
    samples: HashMap<&'a str, (usize, Part)>,
}

impl<'a> Inventory<'a> {
    /// Parses the first sample of each name. Names for which `is_known` holds are always taken, and the
    /// others up to [`MAX_UNKNOWN_NAMES`].
    pub fn of(body: &'a [u8], is_known: impl Fn(&str) -> bool) -> Self {
        let mut inventory = Self { body, ..Self::default() };
        let mut first_samples: Vec<Sample<'a>> = Vec::new();
        let mut names: HashSet<&'a [u8]> = HashSet::default();
        let mut helps: Vec<(&'a str, &'a str)> = Vec::new();
        let mut unknown = 0;
        let mut admit = |name: &str| {
            if name.len() > MAX_NAME_BYTES {
                return false;
            }
            let base = SUFFIXES.iter().find_map(|(suffix, ..)| name.strip_suffix(suffix));
            if is_known(&canonical(name)) || base.is_some_and(|base| is_known(&canonical(base))) {
                return true;
            }
            unknown += 1;
            unknown <= MAX_UNKNOWN_NAMES
        };
        for line in lines(body) {
            if names.contains(name_of(line)) {
                continue;
            }
            match parse_line(line) {
                Line::Type(name, kind) if inventory.position(name).is_none() && admit(name) => {
                    inventory.declare(name, kind);
                }
                Line::Help(name, text) if helps.len() < MAX_UNKNOWN_NAMES => helps.push((name, text)),
                Line::Sample(sample) if sample.value.is_some() => {
                    let name = sample.name.as_bytes();
                    if !names.contains(name) && admit(sample.name) {
                        names.insert(name);
                        first_samples.push(sample);
                    }
                }
                _ => {}
            }
        }
        // `_count` samples go last, since one alone does not tell a summary from a histogram.
        let (counts, others): (Vec<_>, Vec<_>) =
            first_samples.iter().partition(|sample| sample.name.ends_with("_count"));
        for sample in others.into_iter().chain(counts) {
            inventory.infer(sample, |base| names.contains(format!("{base}_sum").as_bytes()));
        }
        for sample in first_samples {
            inventory.assign(sample);
        }
        for (name, help) in helps {
            if let Some(family) = inventory.position(name).and_then(|at| inventory.families.get_mut(at)) {
                family.help = help;
            }
        }
        inventory.remove_created_families();
        inventory
    }

    /// The family with this [`canonical`] name.
    pub fn get(&self, key: &str) -> Option<&Family<'a>> {
        let at = self.index.get(&format!("{key}_total")).or_else(|| self.index.get(key))?;
        self.families.get(*at)
    }

    /// The position in `families` of the family that samples of this name belong to.
    pub fn locate(&self, sample_name: &str) -> Option<(usize, Part)> {
        self.samples.get(sample_name).copied()
    }

    /// Every sample of the page. Each call parses the page again.
    pub fn samples(&self) -> impl Iterator<Item = Sample<'a>> {
        lines(self.body).filter_map(|line| match parse_line(line) {
            Line::Sample(sample) => Some(sample),
            _ => None,
        })
    }

    /// The sum over the wanted series of a counter, or of a histogram's counts.
    pub fn total(&self, key: &str, is_wanted: impl Fn(&Sample) -> bool) -> f64 {
        let counts = |sample: &Sample| match self.locate(sample.name) {
            Some((at, Part::Value | Part::Count)) => {
                self.families.get(at).is_some_and(|family| family.key == key)
            }
            _ => false,
        };
        self.samples()
            .filter(|sample| counts(sample) && is_wanted(sample))
            .filter_map(|sample| sample.value)
            .sum()
    }

    fn position(&self, name: &str) -> Option<usize> {
        self.index.get(&name.replace(':', "_")).copied()
    }

    fn declare(&mut self, name: &'a str, kind: Type) -> usize {
        *self.index.entry(name.replace(':', "_")).or_insert_with(|| {
            self.families.push(Family { name, key: canonical(name), kind, first: None, help: "" });
            self.families.len() - 1
        })
    }

    /// Declares the family of a sample that has no TYPE line, where its name or labels show the type.
    fn infer(&mut self, sample: &Sample<'a>, has_sum: impl Fn(&str) -> bool) {
        let name = sample.name;
        if self.position(name).is_some() || self.owner(name).is_some() {
            return;
        }
        if let Some(base) = name.strip_suffix("_bucket")
            && sample.label("le").is_some()
        {
            self.declare(base, Type::Histogram);
        } else if let Some(base) = name.strip_suffix("_count")
            && has_sum(base)
        {
            self.declare(base, Type::Histogram);
        } else if sample.label("quantile").is_some() {
            self.declare(name, Type::Summary);
        } else if name.ends_with("_total") {
            self.declare(name, Type::Counter);
        }
    }

    /// The family that a suffixed name is a part of.
    fn owner(&self, name: &str) -> Option<(usize, Part)> {
        SUFFIXES.iter().find_map(|(suffix, part, kinds)| {
            let base = name.strip_suffix(suffix)?;
            let at = match self.position(base) {
                Some(at) => at,
                // The counter `a_total` has its start time in `a_created`.
                None if *part == Part::Created => self.position(&format!("{base}_total"))?,
                None => return None,
            };
            kinds.contains(&self.families.get(at)?.kind).then_some((at, *part))
        })
    }

    /// Assigns a sample name to its family. A name that belongs to none becomes a gauge.
    fn assign(&mut self, sample: Sample<'a>) {
        let own = if sample.name.ends_with("_created") { None } else { self.position(sample.name) };
        let (at, mut part) = match own.map(|at| (at, Part::Value)).or_else(|| self.owner(sample.name)) {
            Some(found) => found,
            None => (self.declare(sample.name, Type::Gauge), Part::Value),
        };
        let Some(family) = self.families.get_mut(at) else { return };
        if part == Part::Value && matches!(family.kind, Type::Summary | Type::Histogram) {
            part = Part::Quantile;
        }
        self.samples.insert(sample.name, (at, part));
        if part != Part::Created {
            family.first.get_or_insert(sample);
        }
    }

    /// Python's client declares each `_created` series as a family, though it is a part of another.
    fn remove_created_families(&mut self) {
        let mut new_positions = Vec::with_capacity(self.families.len());
        let mut kept = 0;
        self.families.retain(|family| {
            let keep = family.first.is_some() || !family.name.ends_with("_created");
            new_positions.push(keep.then_some(kept));
            kept += usize::from(keep);
            keep
        });
        let relocate = |position: &mut usize| {
            let Some(&Some(new_position)) = new_positions.get(*position) else { return false };
            *position = new_position;
            true
        };
        self.index.retain(|_, at| relocate(at));
        self.samples.retain(|_, (at, _)| relocate(at));
    }
}

const WITH_SUM_AND_COUNT: &[Type] = &[Type::Histogram, Type::Summary];
/// Each suffix of a sample's name, the role that it marks, and the types of family that have it.
const SUFFIXES: [(&str, Part, &[Type]); 8] = [
    ("_bucket", Part::Bucket, &[Type::Histogram, Type::GaugeHistogram]),
    ("_sum", Part::Sum, WITH_SUM_AND_COUNT),
    ("_count", Part::Count, WITH_SUM_AND_COUNT),
    ("_created", Part::Created, &[Type::Counter, Type::Histogram, Type::Summary]),
    ("_total", Part::Value, &[Type::Counter]),
    ("_info", Part::Value, &[Type::Info]),
    ("_gsum", Part::Sum, &[Type::GaugeHistogram]),
    ("_gcount", Part::Count, &[Type::GaugeHistogram]),
];
