//! Edits to a protobuf message that keep every byte which they do not concern, unknown fields too.

use bytes::Bytes;
use prost::encoding::{DecodeContext, WireType, decode_key, decode_varint, encode_key, encode_varint, skip_field};

use super::proto::damaged;
use crate::error::Result;

struct Field {
    tag: u32,
    /// With its key.
    whole: Bytes,
    /// The content of a field that has a length.
    content: Option<Bytes>,
}

fn fields(message: &Bytes) -> Result<Vec<Field>> {
    let (mut rest, mut found) = (&message[..], Vec::new());
    while !rest.is_empty() {
        let start = message.len() - rest.len();
        let (tag, wire_type) = decode_key(&mut rest).map_err(damaged)?;
        let mut value = rest;
        skip_field(wire_type, tag, &mut rest, DecodeContext::default()).map_err(damaged)?;
        let end = message.len() - rest.len();
        let has_length = wire_type == WireType::LengthDelimited && decode_varint(&mut value).is_ok();
        let content = has_length.then(|| message.slice(message.len() - value.len()..end));
        found.push(Field { tag, whole: message.slice(start..end), content });
    }
    Ok(found)
}

pub(super) fn put_bytes(message: &mut Vec<u8>, tag: u32, content: &[u8]) {
    encode_key(tag, WireType::LengthDelimited, message);
    encode_varint(content.len() as u64, message);
    message.extend_from_slice(content);
}

pub(super) fn put_int(message: &mut Vec<u8>, tag: u32, value: i64) {
    encode_key(tag, WireType::Varint, message);
    encode_varint(value.cast_unsigned(), message);
}

/// The message without the fields of those tags.
pub(super) fn without(message: &Bytes, tags: &[u32]) -> Result<Vec<u8>> {
    let kept = fields(message)?.into_iter().filter(|field| !tags.contains(&field.tag));
    Ok(kept.map(|field| field.whole).collect::<Vec<_>>().concat())
}

/// The content of each field of that tag.
pub(super) fn contents(message: &Bytes, tag: u32) -> Result<Vec<Bytes>> {
    Ok(fields(message)?.into_iter().filter(|field| field.tag == tag).filter_map(|field| field.content).collect())
}

/// The message with the content of each field replaced, if `change` gives something for its tag and content.
pub(super) fn edit(message: &Bytes, mut change: impl FnMut(u32, &Bytes) -> Result<Option<Vec<u8>>>) -> Result<Vec<u8>> {
    let mut edited = Vec::with_capacity(message.len());
    for Field { tag, whole, content } in fields(message)? {
        match content.map(|content| change(tag, &content)).transpose()?.flatten() {
            Some(content) => put_bytes(&mut edited, tag, &content),
            None => edited.extend_from_slice(&whole),
        }
    }
    Ok(edited)
}

/// The message with the one field of that tag changed. If there is none, it is made from an empty one.
pub(super) fn edit_one(message: &Bytes, tag: u32, change: impl FnOnce(&Bytes) -> Result<Vec<u8>>) -> Result<Vec<u8>> {
    // A message that is given twice counts as its two parts joined.
    let content = change(&contents(message, tag)?.concat().into())?;
    let mut edited = without(message, &[tag])?;
    put_bytes(&mut edited, tag, &content);
    Ok(edited)
}
