//! Finds a line's cell from its name and labels, of which only a hash is kept.

use std::hash::BuildHasher;

use foldhash::fast::RandomState;
use hashbrown::HashTable;

/// An index into `Plan::cells`, which has one number for each planned line.
pub type Cell = u32;

#[derive(Debug, Default)]
pub struct LineIndex {
    hasher: RandomState,
    /// By cell, which is the order of the page that was planned.
    hashes: Vec<u64>,
    by_hash: HashTable<Cell>,
}

impl LineIndex {
    pub fn hash(&self, text: &[u8]) -> u64 {
        self.hasher.hash_one(text)
    }

    pub fn find(&self, hash: u64) -> Option<Cell> {
        self.by_hash.find(hash, |cell| self.holds(*cell, hash)).copied()
    }

    /// Tries `likely` first. Servers keep their lines in order, so the cell after the last one found is nearly
    /// always right, and the hash table, which is out of the CPU's cache by each scrape, is not read.
    pub fn find_from(&self, likely: Cell, hash: u64) -> Option<Cell> {
        if self.holds(likely, hash) { Some(likely) } else { self.find(hash) }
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

    fn holds(&self, cell: Cell, hash: u64) -> bool {
        self.hashes.get(cell as usize) == Some(&hash)
    }
}
