//! Attribute sets, and the hash that identifies things across restarts.

use std::cmp::Ordering;
use std::fmt;
use std::sync::Arc;

use super::prefetch;

/// Key-value pairs, sorted by key and cheap to clone.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Attributes(Arc<Packed>);

/// All keys and values in one text, since each allocation is a cache miss at every export.
#[derive(Default, PartialEq, Eq, Hash)]
struct Packed {
    text: Box<str>,
    /// Of each key and its value.
    lengths: Box<[(usize, usize)]>,
}

impl Attributes {
    pub fn get(&self, key: &str) -> Option<&str> {
        self.iter().find(|(name, _)| *name == key).map(|(_, value)| value)
    }

    /// How many clones share these pairs.
    pub fn owners(&self) -> usize {
        Arc::strong_count(&self.0)
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&str, &str)> {
        let mut rest = &*self.0.text;
        self.0.lengths.iter().map(move |(key_bytes, value_bytes)| {
            let (key, value);
            (key, rest) = rest.split_at(*key_bytes);
            (value, rest) = rest.split_at(*value_bytes);
            (key, value)
        })
    }

    pub fn prefetch(&self) {
        prefetch(self.0.text.as_bytes());
        prefetch(&self.0.lengths);
    }
}

/// Of pairs with one key, the last wins.
impl<K: AsRef<str>, V: AsRef<str>> FromIterator<(K, V)> for Attributes {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(pairs: I) -> Self {
        let given: Vec<(K, V)> = pairs.into_iter().collect();
        let mut pairs: Vec<[&str; 2]> =
            given.iter().rev().map(|(key, value)| [key.as_ref(), value.as_ref()]).collect();
        pairs.sort_by_key(|[key, _]| *key);
        pairs.dedup_by_key(|[key, _]| *key);
        Self(Arc::new(Packed {
            text: pairs.as_flattened().concat().into(),
            lengths: pairs.iter().map(|[key, value]| (key.len(), value.len())).collect(),
        }))
    }
}

/// Pair by pair.
impl Ord for Attributes {
    fn cmp(&self, other: &Self) -> Ordering {
        self.iter().cmp(other.iter())
    }
}

impl PartialOrd for Attributes {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl fmt::Debug for Attributes {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_map().entries(self.iter()).finish()
    }
}

/// FNV-1a over a list of texts. The state folder stores its results, so it must never change.
#[derive(Debug, Clone, Copy)]
pub struct StableHash(u64);

impl StableHash {
    pub fn of(text: &str) -> Self {
        Self(0xcbf2_9ce4_8422_2325).and(text)
    }

    pub fn and(self, text: &str) -> Self {
        // 0xff occurs in no UTF-8 text, so ("ab", "c") differs from ("a", "bc").
        let bytes = text.bytes().chain([0xff]);
        Self(bytes.fold(self.0, |hash, byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3)))
    }

    pub fn and_pairs<'a>(self, pairs: impl Iterator<Item = (&'a str, &'a str)>) -> Self {
        pairs.fold(self, |hash, (key, value)| hash.and(key).and(value))
    }

    pub fn finish(self) -> u64 {
        self.0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of(pairs: &[(&str, &str)]) -> Attributes {
        pairs.iter().copied().collect()
    }

    #[test]
    fn pairs_are_sorted_and_the_last_of_a_key_wins() {
        let attributes = of(&[("é", "1"), ("a", ""), ("", "ü"), ("é", "2")]);
        assert_eq!(attributes.iter().collect::<Vec<_>>(), [("", "ü"), ("a", ""), ("é", "2")]);
    }

    #[test]
    fn sets_with_the_same_text_differ_by_where_it_is_divided() {
        assert_ne!(of(&[("a", "bc")]), of(&[("ab", "c")]));
        assert!(of(&[("a", "z")]) < of(&[("ab", "c")]));
    }
}
