//! Finds a line's cell from its name and labels, of which only a hash is kept.

use std::hash::BuildHasher;

use foldhash::fast::RandomState;
use hashbrown::HashTable;

/// An index into `Plan::cells`, which has one number for each planned line.
pub type Cell = u32;

#[derive(Debug, Default)]
pub struct LineIndex {
    hasher: RandomState,
    /// By cell.
    hashes: Vec<u64>,
    by_hash: HashTable<Cell>,
}

impl LineIndex {
    pub fn hash(&self, text: &[u8]) -> u64 {
        self.hasher.hash_one(text)
    }

    pub fn find(&self, hash: u64) -> Option<Cell> {
        self.by_hash.find(hash, |cell| self.hashes.get(*cell as usize) == Some(&hash)).copied()
    }

    /// Gives the next cell to a line that has none.
    pub fn add(&mut self, hash: u64) -> Cell {
        let cell = self.hashes.len() as Cell;
        self.hashes.push(hash);
        let hashes = &self.hashes;
        self.by_hash
            .insert_unique(hash, cell, |cell| hashes.get(*cell as usize).copied().unwrap_or_default());
        cell
    }

    pub fn shrink_to_fit(&mut self) {
        self.hashes.shrink_to_fit();
    }
}
