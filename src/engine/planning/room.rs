//! How many more series a target may take in, under `limits.max_series` and `limits.max_memory`.

use super::routes::Route;
use crate::engine::class::{Class, PerClass};
use crate::prom::{Inventory, Part, lines, name_of};

/// About the most memory that a series takes for each unit of its weight.
pub const MEMORY_PER_WEIGHT: usize = 1200;
/// Unmapped series may take the allowance divided by this.
const UNMAPPED_MEMORY_DIVISOR: usize = 3;

/// From the default up, `limits.max_series` grows with the models or engines on a page. A lower one is
/// meant as a cap, and is kept to.
const LEAST_LIMIT_THAT_GROWS: usize = 10_000;
const WEIGHT_PER_MODEL: usize = 200;
const MAX_GROWN_LIMIT: usize = 60_000;
/// A real model or engine has a series in at least this many mapped families. A flood is in one or two.
const FAMILIES_OF_A_MODEL: usize = 8;

/// What `limits.max_memory` leaves to a target.
#[derive(Debug, Clone, Copy)]
pub struct MemoryRoom {
    /// In bytes, for all of its series.
    pub allowance: usize,
    /// For new ones.
    pub weight: usize,
}

/// The weight that may still be added.
pub struct Room {
    by_count: PerClass<usize>,
    by_memory: PerClass<usize>,
}

impl Room {
    pub fn new(max_series: usize, memory: Option<MemoryRoom>, used: PerClass<usize>) -> Self {
        let by_count = PerClass {
            mapped: max_series.saturating_sub(used.mapped),
            unmapped: (max_series / 2).saturating_sub(used.unmapped),
        };
        let by_memory = match memory {
            Some(MemoryRoom { allowance, weight }) => {
                let unmapped = allowance / UNMAPPED_MEMORY_DIVISOR / MEMORY_PER_WEIGHT;
                PerClass { mapped: weight, unmapped: unmapped.saturating_sub(used.unmapped).min(weight) }
            }
            None => PerClass { mapped: usize::MAX, unmapped: usize::MAX },
        };
        Self { by_count, by_memory }
    }

    pub fn fits(&self, class: Class, weight: usize) -> bool {
        weight <= self.by_count[class].min(self.by_memory[class])
    }

    /// Whether only memory stands in the way.
    pub fn lacks_memory(&self, class: Class, weight: usize) -> bool {
        weight <= self.by_count[class] && weight > self.by_memory[class]
    }

    /// Takes a weight that fits. Both classes draw on the same memory.
    pub fn take(&mut self, class: Class, weight: usize) {
        self.by_count[class] -= weight;
        let PerClass { mapped, unmapped } = &mut self.by_memory;
        *mapped -= weight;
        if class == Class::Unmapped {
            *unmapped -= weight;
        }
        *unmapped = (*unmapped).min(*mapped);
    }
}

/// `limits.max_series`, grown for this page.
pub fn max_series(setting: usize, body: &[u8], page: &Inventory, routes: &[Vec<Route>]) -> usize {
    if !(LEAST_LIMIT_THAT_GROWS..MAX_GROWN_LIMIT).contains(&setting) {
        return setting;
    }
    let is_mapped = |routes: &Vec<Route>| routes.iter().any(|route| matches!(route, Route::Mapped { .. }));
    let mut series_by_family = vec![0_usize; routes.len()];
    for line in lines(body) {
        if let Ok(name) = str::from_utf8(name_of(line))
            && let Some((family, Part::Value | Part::Count)) = page.locate(name)
            && routes.get(family).is_some_and(is_mapped)
        {
            series_by_family[family] += 1;
        }
    }
    series_by_family.sort_unstable();
    let models = series_by_family.iter().rev().nth(FAMILIES_OF_A_MODEL - 1).copied().unwrap_or_default();
    models.saturating_mul(WEIGHT_PER_MODEL).clamp(setting, MAX_GROWN_LIMIT)
}
