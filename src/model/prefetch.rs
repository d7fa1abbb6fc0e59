//! Software prefetching, by plain loads.
//!
//! A target's state has left the CPU's cache by its next scrape. The loops that use it are long, so they wait
//! for each miss in turn. A short loop that only loads the same memory lets the CPU wait for many at once.

use std::hint::black_box;

const CACHE_LINE_BYTES: usize = 64;

/// Loads a value from each cache line of `values`. Written out and inlined, since a build for size would make a
/// call of each step.
#[inline(always)]
pub fn prefetch<T: Copy>(values: &[T]) {
    let mut index = 0;
    while let Some(value) = values.get(index) {
        black_box(*value);
        index += CACHE_LINE_BYTES.div_ceil(size_of::<T>());
    }
    black_box(values.last().copied());
}
