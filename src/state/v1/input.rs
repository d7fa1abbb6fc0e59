//! A cursor over postcard bytes.

use serde::de::DeserializeOwned;

use crate::state::record::Invalid;

/// The bytes that are yet to be read.
pub struct Input<'a>(pub &'a [u8]);

type Reader<T> = fn(&mut Input) -> Result<T, Invalid>;

impl Input<'_> {
    /// Reads a number, a boolean or a string, or an option, array or list of those.
    pub fn read<T: DeserializeOwned>(&mut self) -> Result<T, Invalid> {
        let (value, rest) = postcard::take_from_bytes(self.0).map_err(|_| Invalid)?;
        self.0 = rest;
        Ok(value)
    }

    /// Reads a `u8`, which unlike wider integers is no varint.
    pub fn byte(&mut self) -> Result<u32, Invalid> {
        self.read::<u8>().map(u32::from)
    }

    /// Reads the index of an enum's variant.
    pub fn variant(&mut self) -> Result<u32, Invalid> {
        self.read()
    }

    /// Reads an enum without fields, whose variants had this order.
    pub fn one_of<T: Copy, const N: usize>(&mut self, variants: [T; N]) -> Result<T, Invalid> {
        variants.get(self.variant()? as usize).copied().ok_or(Invalid)
    }

    pub fn option<T>(&mut self, item: Reader<T>) -> Result<Option<T>, Invalid> {
        if self.read()? { item(self).map(Some) } else { Ok(None) }
    }

    /// Reads a list, or a map as a list of its entries.
    pub fn list<T>(&mut self, item: Reader<T>) -> Result<Vec<T>, Invalid> {
        let length: u64 = self.read()?;
        (0..length).map(|_| item(self)).collect()
    }
}
