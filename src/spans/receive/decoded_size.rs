//! How much memory a message would take once decoded. Two bytes of empty span become some three hundred.

use prost::encoding::{WireType, decode_key, decode_varint};

use super::fields::{Kind, MAX_FIELDS, MessageType};
use super::refusal::Fault;

const MAX_DEPTH: usize = 64;

/// Also checks the message's framing.
pub fn of(protobuf: &[u8], message: &MessageType) -> Result<usize, Fault> {
    measure(protobuf, message, 0)
}

fn measure(mut rest: &[u8], message: &MessageType, depth: usize) -> Result<usize, Fault> {
    if depth > MAX_DEPTH {
        return Err(Fault::malformed("its values nest too deeply"));
    }
    let mut total = 0usize;
    let mut counts = [0usize; MAX_FIELDS];
    while !rest.is_empty() {
        let (tag, wire_type) = decode_key(&mut rest).map_err(Fault::malformed)?;
        let value = value(&mut rest, wire_type)?;
        let Some((field, count)) = message.fields.iter().zip(&mut counts).find(|(field, _)| field.tag == tag)
        else {
            continue;
        };
        let (elements, bytes) = match field.kind {
            Kind::Message(inner) => (1, measure(value, inner, depth + 1)?),
            Kind::Text | Kind::Hex | Kind::Base64 => (1, allocation(value.len())),
            // Numbers may be packed into one value.
            Kind::Fixed64 | Kind::Double => (value.len().div_ceil(8).max(1), 0),
            _ => (value.len().max(1), 0),
        };
        *count += elements;
        total = total.saturating_add(bytes);
    }
    let lists = message.fields.iter().zip(counts).filter(|(field, count)| field.repeated && *count > 0);
    Ok(lists.fold(total, |total, (field, count)| {
        let element = match field.kind {
            Kind::Message(inner) => inner.size,
            Kind::Text => size_of::<String>(),
            _ => size_of::<u64>(),
        };
        // A vector starts with room for four, and doubles.
        total.saturating_add(allocation(count.next_power_of_two().max(4).saturating_mul(element)))
    }))
}

/// Steps over one value, and returns its bytes unless it is a varint.
pub fn value<'a>(rest: &mut &'a [u8], wire_type: WireType) -> Result<&'a [u8], Fault> {
    let length = match wire_type {
        WireType::Varint => decode_varint(rest).map(|_| 0).map_err(Fault::malformed)?,
        WireType::LengthDelimited => decode_varint(rest).map_err(Fault::malformed)?,
        WireType::SixtyFourBit => 8,
        WireType::ThirtyTwoBit => 4,
        WireType::StartGroup | WireType::EndGroup => return Err(Fault::malformed("it is not protobuf")),
    };
    let value = usize::try_from(length).ok().and_then(|length| rest.split_off(..length));
    value.ok_or_else(|| Fault::malformed("it is cut short, or not protobuf"))
}

/// What an allocator really sets aside for so many bytes.
fn allocation(bytes: usize) -> usize {
    if bytes == 0 { 0 } else { bytes.saturating_add(16).max(32) }
}
