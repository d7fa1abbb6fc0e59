//! Attribute sets, and the hash that identifies things across restarts.

use std::sync::Arc;

type Pair = (Box<str>, Box<str>);

/// Key-value pairs, sorted by key and cheap to clone.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Attributes(Arc<[Pair]>);

impl Attributes {
    pub fn get(&self, key: &str) -> Option<&str> {
        self.iter().find(|(name, _)| *name == key).map(|(_, value)| value)
    }

    /// How many clones share these pairs.
    pub fn owners(&self) -> usize {
        Arc::strong_count(&self.0)
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&str, &str)> {
        self.0.iter().map(|(key, value)| (&**key, &**value))
    }
}

/// Of pairs with one key, the last wins.
impl<K: AsRef<str>, V: AsRef<str>> FromIterator<(K, V)> for Attributes {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(pairs: I) -> Self {
        let mut pairs: Vec<Pair> =
            pairs.into_iter().map(|(key, value)| (key.as_ref().into(), value.as_ref().into())).collect();
        pairs.reverse();
        pairs.sort_by(|a, b| a.0.cmp(&b.0));
        pairs.dedup_by(|a, b| a.0 == b.0);
        Self(pairs.into())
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
