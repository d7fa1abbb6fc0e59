//! Which families a page holds, whatever the order of its lines and whether or not it types them.

use std::borrow::Cow;

use foldhash::{HashMap, HashSet};

use super::parse::unescape;
use super::{Line, Sample, Type, lines, name_of, parse_line};

/// How many names that no schema knows are taken from one page.
const MAX_UNKNOWN_NAMES: usize = 8192;
const MAX_NAME_BYTES: usize = 240;

/// What a sample is to its family.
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
    /// Absent for a family that is only declared.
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
    pub families: Vec<Family<'a>>,
    /// By name, with `:` as `_`.
    index: HashMap<String, usize>,
    samples: HashMap<&'a str, (usize, Part)>,
}

impl<'a> Inventory<'a> {
    /// Parses one line for each name. Names for which `is_known` holds are never crowded out.
    pub fn of(body: &'a [u8], is_known: impl Fn(&str) -> bool) -> Self {
        let mut inventory = Self::default();
        let mut firsts: Vec<Sample<'a>> = Vec::new();
        let mut names: HashSet<&'a [u8]> = HashSet::default();
        let mut helps: Vec<(&'a str, &'a str)> = Vec::new();
        let mut unknown = 0;
        let mut admit = |name: &str| {
            let base = SUFFIXES.iter().find_map(|suffix| name.strip_suffix(suffix.0));
            name.len() <= MAX_NAME_BYTES
                && ([Some(name), base].into_iter().flatten().any(|name| is_known(&canonical(name))) || {
                    unknown += 1;
                    unknown <= MAX_UNKNOWN_NAMES
                })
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
                        firsts.push(sample);
                    }
                }
                _ => {}
            }
        }
        // A count says least: it may be a summary's as well as a histogram's.
        let (counts, others): (Vec<_>, Vec<_>) = firsts.iter().partition(|it| it.name.ends_with("_count"));
        for sample in others.into_iter().chain(counts) {
            inventory.infer(sample, |base| names.contains(format!("{base}_sum").as_bytes()));
        }
        for sample in firsts {
            inventory.adopt(sample);
        }
        for (name, help) in helps {
            if let Some(family) = inventory.position(name).and_then(|at| inventory.families.get_mut(at)) {
                family.help = help;
            }
        }
        // Python's text format declares each start time as a family, though it belongs to another.
        inventory.forget_declared_start_times();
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

    fn position(&self, name: &str) -> Option<usize> {
        self.index.get(&name.replace(':', "_")).copied()
    }

    fn declare(&mut self, name: &'a str, kind: Type) -> usize {
        *self.index.entry(name.replace(':', "_")).or_insert_with(|| {
            self.families.push(Family { name, key: canonical(name), kind, first: None, help: "" });
            self.families.len() - 1
        })
    }

    /// Declares the family of a sample that has no TYPE line, where its shape tells.
    fn infer(&mut self, sample: &Sample<'a>, has_sum: impl Fn(&str) -> bool) {
        let name = sample.name;
        if self.position(name).is_some() || self.owner(name).is_some() {
            return;
        }
        if let Some(base) = name.strip_suffix("_bucket").filter(|_| sample.label("le").is_some()) {
            self.declare(base, Type::Histogram);
        } else if let Some(base) = name.strip_suffix("_count").filter(|base| has_sum(base)) {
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
            let counter = || self.position(&format!("{base}_total")).filter(|_| *part == Part::Created);
            let at = self.position(base).or_else(counter)?;
            kinds.contains(&self.families.get(at)?.kind).then_some((at, *part))
        })
    }

    fn adopt(&mut self, sample: Sample<'a>) {
        let own = self.position(sample.name).filter(|_| !sample.name.ends_with("_created"));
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

    fn forget_declared_start_times(&mut self) {
        let mut moved = Vec::with_capacity(self.families.len());
        let mut kept = 0;
        self.families.retain(|family| {
            let keep = family.first.is_some() || !family.name.ends_with("_created");
            moved.push(keep.then_some(kept));
            kept += usize::from(keep);
            keep
        });
        let relocate = |at: &mut usize| moved.get(*at).copied().flatten().map(|to| *at = to).is_some();
        self.index.retain(|_, at| relocate(at));
        self.samples.retain(|_, (at, _)| relocate(at));
    }
}

const SUMMED: &[Type] = &[Type::Histogram, Type::Summary];
const SUFFIXES: [(&str, Part, &[Type]); 8] = [
    ("_bucket", Part::Bucket, &[Type::Histogram, Type::GaugeHistogram]),
    ("_sum", Part::Sum, SUMMED),
    ("_count", Part::Count, SUMMED),
    ("_created", Part::Created, &[Type::Counter, Type::Histogram, Type::Summary]),
    ("_total", Part::Value, &[Type::Counter]),
    ("_info", Part::Value, &[Type::Info]),
    ("_gsum", Part::Sum, &[Type::GaugeHistogram]),
    ("_gcount", Part::Count, &[Type::GaugeHistogram]),
];
