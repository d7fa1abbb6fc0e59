//! Cuts a large trace request into small ones, without decoding it.
//!
//! Decoded, real spans take five times their size, so a large batch is handled a piece at a time. Each piece
//! has some of the spans, and every other field of the messages around them, known to us or not.

use prost::encoding::{WireType, decode_key, encode_key, encode_varint};

use super::decoded_size::value;
use super::refusal::Fault;

const PIECE_BYTES: usize = 128 << 10;
/// The fields that lead to a span: `resource_spans`, `scope_spans`, `spans`.
const PATH_TO_SPANS: [u32; 3] = [1, 2, 2];

type Emit<'a> = &'a mut dyn FnMut(&[u8]) -> Result<(), Fault>;

pub fn split(request: &[u8], emit: Emit) -> Result<(), Fault> {
    split_along(request, &PATH_TO_SPANS, emit)
}

fn split_along(message: &[u8], path: &[u32], emit: Emit) -> Result<(), Fault> {
    let Some((&list, deeper)) = path.split_first() else { return emit(message) };
    if message.len() <= PIECE_BYTES {
        return emit(message);
    }
    let mut piece = Vec::new();
    for_each_field(message, list, |field| {
        if let Field::Other(encoded) = field {
            piece.extend_from_slice(encoded);
        }
        Ok(())
    })?;
    let envelope = piece.len();
    // At least as much content as envelope, so that repeating the envelope at most doubles the bytes.
    let full = envelope + PIECE_BYTES.max(envelope);
    for_each_field(message, list, |field| {
        let Field::Item(item) = field else { return Ok(()) };
        split_along(item, deeper, &mut |part| {
            if piece.len() >= full {
                emit(&piece)?;
                piece.truncate(envelope);
            }
            encode_key(list, WireType::LengthDelimited, &mut piece);
            encode_varint(part.len() as u64, &mut piece);
            piece.extend_from_slice(part);
            Ok(())
        })
    })?;
    emit(&piece)
}

enum Field<'a> {
    /// The content of one item of the list.
    Item(&'a [u8]),
    /// Any other field, with its key.
    Other(&'a [u8]),
}

fn for_each_field(
    mut rest: &[u8],
    list: u32,
    mut visit: impl FnMut(Field) -> Result<(), Fault>,
) -> Result<(), Fault> {
    while !rest.is_empty() {
        let start = rest;
        let (tag, wire_type) = decode_key(&mut rest).map_err(Fault::malformed)?;
        let content = value(&mut rest, wire_type)?;
        if tag == list && wire_type == WireType::LengthDelimited {
            visit(Field::Item(content))?;
        } else {
            visit(Field::Other(&start[..start.len() - rest.len()]))?;
        }
    }
    Ok(())
}
