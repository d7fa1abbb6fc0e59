//! Protobuf's wire format, written in one pass. Each method takes its field's number first.

const VARINT: u8 = 0;
const FIXED64: u8 = 1;
const DELIMITED: u8 = 2;

/// Field numbers are below 16, so a key is one byte.
pub struct Wire<'a>(pub &'a mut Vec<u8>);

impl Wire<'_> {
    pub fn varint(&mut self, field: u8, value: u64) {
        self.key(field, VARINT);
        self.bare_varint(value);
    }

    pub fn zigzag(&mut self, field: u8, value: i32) {
        self.varint(field, u64::from(((value << 1) ^ (value >> 31)).cast_unsigned()));
    }

    pub fn fixed(&mut self, field: u8, value: u64) {
        self.key(field, FIXED64);
        self.0.extend_from_slice(&value.to_le_bytes());
    }

    pub fn double(&mut self, field: u8, value: f64) {
        self.fixed(field, value.to_bits());
    }

    pub fn bytes(&mut self, field: u8, bytes: impl AsRef<[u8]>) {
        self.key(field, DELIMITED);
        self.bare_varint(bytes.as_ref().len() as u64);
        self.0.extend_from_slice(bytes.as_ref());
    }

    pub fn packed_fixed(&mut self, field: u8, values: impl ExactSizeIterator<Item = u64>) {
        let length = values.len() * 8;
        if length > 0 {
            self.key(field, DELIMITED);
            self.bare_varint(length as u64);
            let start = self.0.len();
            self.0.resize(start + length, 0);
            for (slot, value) in self.0[start..].as_chunks_mut().0.iter_mut().zip(values) {
                *slot = value.to_le_bytes();
            }
        }
    }

    pub fn packed_varints(&mut self, field: u8, values: &[u64]) {
        self.message(field, |wire| {
            for value in values {
                wire.bare_varint(*value);
            }
        });
    }

    /// One byte is left for the length, and the content moves up if that is too few.
    pub fn message(&mut self, field: u8, content: impl FnOnce(&mut Self)) {
        self.key(field, DELIMITED);
        let at = self.0.len();
        self.0.push(0);
        content(self);
        let end = self.0.len();
        let length = end - at - 1;
        if length < 0x80 {
            self.0[at] = length as u8;
        } else {
            self.bare_varint(length as u64);
            let size = self.0.len() - end;
            let mut prefix = [0; 10];
            prefix[..size].copy_from_slice(&self.0[end..]);
            self.0.copy_within(at + 1..end, at + size);
            self.0[at..at + size].copy_from_slice(&prefix[..size]);
            self.0.pop();
        }
    }

    fn key(&mut self, field: u8, wire_type: u8) {
        self.0.push(field << 3 | wire_type);
    }

    fn bare_varint(&mut self, mut value: u64) {
        while value >= 0x80 {
            self.0.push(value as u8 | 0x80);
            value >>= 7;
        }
        self.0.push(value as u8);
    }
}
