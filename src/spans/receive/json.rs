//! Rewrites OTLP/JSON as protobuf, in one pass that builds nothing.
//!
//! The messages' own deserializer has no bound on memory, and refuses legal input such as a `null`
//! list, an empty `arrayValue` or a `"NaN"`.

use std::borrow::Cow;

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use prost::encoding::{WireType, encode_key, encode_varint, encoded_len_varint};
use serde::Deserialize;
use serde::de::{DeserializeSeed, Deserializer, Error, IgnoredAny, MapAccess, SeqAccess, Visitor};

use super::fields::{Field, Kind, MessageType, one};
use super::refusal::Fault;

/// The tag of the request itself, which is no field and so has neither key nor length.
const ROOT: u32 = 0;

pub fn to_protobuf(json: &[u8], message: &'static MessageType, max_bytes: usize) -> Result<Vec<u8>, Fault> {
    let mut out = Vec::new();
    let mut reader = serde_json::Deserializer::from_slice(json);
    let root = Value { field: one(ROOT, "the request", Kind::Message(message)), out: &mut out, max_bytes };
    let result = root.deserialize(&mut reader).and_then(|()| reader.end());
    if out.len() > max_bytes {
        return Err(Fault::TooLarge);
    }
    result.map(|()| out).map_err(Fault::malformed)
}

#[derive(Deserialize)]
struct Key<'a>(#[serde(borrow)] Cow<'a, str>);

/// Appends the next JSON value to `out` as `field`.
struct Value<'a> {
    field: Field,
    out: &'a mut Vec<u8>,
    max_bytes: usize,
}

impl Value<'_> {
    fn inner(&mut self, field: Field) -> Value<'_> {
        Value { field, out: self.out, max_bytes: self.max_bytes }
    }

    fn wrong<E: Error>(&self) -> E {
        E::custom(format_args!("{} has a value of the wrong kind", self.field.name))
    }

    fn bytes<E: Error>(self, bytes: Option<&[u8]>) -> Result<(), E> {
        let bytes = bytes.ok_or_else(|| self.wrong())?;
        encode_key(self.field.tag, WireType::LengthDelimited, self.out);
        encode_varint(bytes.len() as u64, self.out);
        self.out.extend_from_slice(bytes);
        Ok(())
    }

    /// `bits` is in two's complement.
    fn integer<E: Error>(self, bits: u64) -> Result<(), E> {
        let wire_type = match self.field.kind {
            Kind::Varint | Kind::Enum(_) => WireType::Varint,
            Kind::Fixed32 => WireType::ThirtyTwoBit,
            Kind::Fixed64 | Kind::Double => WireType::SixtyFourBit,
            _ => return Err(self.wrong()),
        };
        encode_key(self.field.tag, wire_type, self.out);
        match wire_type {
            WireType::ThirtyTwoBit => self.out.extend((bits as u32).to_le_bytes()),
            WireType::SixtyFourBit => self.out.extend(bits.to_le_bytes()),
            _ => encode_varint(bits, self.out),
        }
        Ok(())
    }
}

impl<'de> DeserializeSeed<'de> for Value<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        if self.out.len() > self.max_bytes {
            return Err(Error::custom("too large"));
        }
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Value<'_> {
    type Value = ();

    fn expecting(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(self.field.name)
    }

    fn visit_unit<E: Error>(self) -> Result<(), E> {
        Ok(())
    }

    fn visit_bool<E: Error>(self, value: bool) -> Result<(), E> {
        if matches!(self.field.kind, Kind::Varint) { self.integer(value.into()) } else { Err(self.wrong()) }
    }

    fn visit_u64<E: Error>(self, value: u64) -> Result<(), E> {
        if matches!(self.field.kind, Kind::Double) {
            self.visit_f64(value as f64)
        } else {
            self.integer(value)
        }
    }

    fn visit_i64<E: Error>(self, value: i64) -> Result<(), E> {
        match self.field.kind {
            Kind::Double => self.visit_f64(value as f64),
            _ => self.integer(value.cast_unsigned()),
        }
    }

    fn visit_f64<E: Error>(self, value: f64) -> Result<(), E> {
        match self.field.kind {
            Kind::Double => self.integer(value.to_bits()),
            _ if value.fract() == 0.0 && value.abs() < i64::MAX as f64 => self.visit_i64(value as i64),
            _ => Err(self.wrong()),
        }
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<(), E> {
        match self.field.kind {
            Kind::Text => self.bytes(Some(text.as_bytes())),
            Kind::Hex => self.bytes(from_hex(text).as_deref()),
            Kind::Base64 => {
                let standard = text.trim_end_matches('=').replace('-', "+").replace('_', "/");
                self.bytes(STANDARD_NO_PAD.decode(standard).ok().as_deref())
            }
            Kind::Enum(number) => match number(text).or_else(|| text.parse().ok()) {
                Some(number) => self.visit_i64(number.into()),
                None => Err(self.wrong()),
            },
            _ => match text.parse::<u64>() {
                Ok(number) => self.visit_u64(number),
                Err(_) => match (text.parse(), text.parse()) {
                    (Ok(number), _) => self.visit_i64(number),
                    (_, Ok(number)) => self.visit_f64(number),
                    _ => Err(self.wrong()),
                },
            },
        }
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut list: A) -> Result<(), A::Error> {
        if !self.field.repeated {
            return Err(self.wrong());
        }
        let element = Field { repeated: false, ..self.field };
        while list.next_element_seed(self.inner(element))?.is_some() {}
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<(), A::Error> {
        let (Kind::Message(message), false) = (self.field.kind, self.field.repeated) else {
            return Err(self.wrong());
        };
        if self.field.tag != ROOT {
            encode_key(self.field.tag, WireType::LengthDelimited, self.out);
        }
        let start = self.out.len();
        while let Some(Key(name)) = map.next_key()? {
            match message.fields.iter().find(|field| field.name == name) {
                Some(field) => map.next_value_seed(self.inner(*field))?,
                None => map.next_value().map(|IgnoredAny| ())?,
            }
        }
        if self.field.tag != ROOT {
            // The length belongs in front, but is known only now.
            let length = (self.out.len() - start) as u64;
            encode_varint(length, self.out);
            self.out[start..].rotate_right(encoded_len_varint(length));
        }
        Ok(())
    }
}

fn from_hex(text: &str) -> Option<Vec<u8>> {
    let digit = |byte: Option<&u8>| char::from(*byte?).to_digit(16);
    text.as_bytes()
        .chunks(2)
        .map(|pair| Some((digit(pair.first())? << 4 | digit(pair.get(1))?) as u8))
        .collect()
}
