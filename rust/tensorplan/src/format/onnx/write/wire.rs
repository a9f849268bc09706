//! Protobuf messages made from others. Every byte that a change does not concern is kept, unknown fields too, and large
//! parts stay slices of the file until they are written.

use bytes::Bytes;
use prost::encoding::{DecodeContext, WireType, decode_key, decode_varint, encode_key, encode_varint, skip_field};

use crate::error::Result;
use crate::format::onnx::proto::damaged;

/// Parts from this size up are not copied.
const LARGE: usize = 4096;

pub(super) struct Field {
    pub tag: u32,
    /// With its key.
    whole: Bytes,
    /// The content of a field that has a length.
    pub content: Option<Bytes>,
}

pub(super) fn fields(message: &Bytes) -> Result<Vec<Field>> {
    let mut rest = &message[..];
    let mut found = Vec::new();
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

/// The content of each field of that tag.
pub(super) fn contents(message: &Bytes, tag: u32) -> Result<Vec<Bytes>> {
    Ok(fields(message)?.into_iter().filter(|field| field.tag == tag).filter_map(|field| field.content).collect())
}

/// The one message in the field of that tag. One that is given twice counts as its two parts joined.
pub(super) fn content(message: &Bytes, tag: u32) -> Result<Bytes> {
    Ok(match &contents(message, tag)?[..] {
        [only] => only.clone(),
        parts => parts.concat().into(),
    })
}

/// A message, or some fields of one.
#[derive(Clone, Default)]
pub(super) struct Message {
    parts: Vec<Bytes>,
    /// What follows the parts.
    tail: Vec<u8>,
}

impl Message {
    /// Fields of that tag, one for each content.
    pub(super) fn repeated<T: Into<Self>>(tag: u32, contents: impl IntoIterator<Item = T>) -> Self {
        contents.into_iter().fold(Self::default(), |all, content| all.with(tag, content))
    }

    /// With one more field that has a length.
    pub(super) fn with(mut self, tag: u32, content: impl Into<Self>) -> Self {
        let content = content.into();
        encode_key(tag, WireType::LengthDelimited, &mut self.tail);
        encode_varint(content.len(), &mut self.tail);
        self.and(content)
    }

    pub(super) fn with_int(mut self, tag: u32, value: i64) -> Self {
        encode_key(tag, WireType::Varint, &mut self.tail);
        encode_varint(value.cast_unsigned(), &mut self.tail);
        self
    }

    pub(super) fn with_float(mut self, tag: u32, value: f32) -> Self {
        prost::encoding::float::encode(tag, &value, &mut self.tail);
        self
    }

    /// With the fields of another after its own.
    pub(super) fn and(mut self, other: Self) -> Self {
        other.parts.iter().for_each(|part| self.push(part));
        self.tail.extend(other.tail);
        self
    }

    fn push(&mut self, part: &Bytes) {
        if part.len() < LARGE {
            self.tail.extend_from_slice(part);
        } else {
            self.parts.extend([std::mem::take(&mut self.tail).into(), part.clone()]);
        }
    }

    pub(super) fn parts(&self) -> impl Iterator<Item = &[u8]> {
        self.parts.iter().map(|part| &part[..]).chain([&self.tail[..]])
    }

    pub(super) fn len(&self) -> u64 {
        self.parts().map(|part| part.len() as u64).sum()
    }

    pub(super) fn to_vec(&self) -> Vec<u8> {
        self.parts().collect::<Vec<_>>().concat()
    }
}

impl From<&Bytes> for Message {
    fn from(bytes: &Bytes) -> Self {
        let mut message = Self::default();
        message.push(bytes);
        message
    }
}

impl From<&str> for Message {
    fn from(text: &str) -> Self {
        Self { parts: Vec::new(), tail: text.into() }
    }
}

impl From<Message> for Bytes {
    fn from(message: Message) -> Self {
        message.to_vec().into()
    }
}

/// The message with other fields in the place of all those of some tags. They stand where the order of tags puts them.
pub(super) fn replace(message: &Bytes, new: impl IntoIterator<Item = (u32, Message)>) -> Result<Message> {
    let mut new: Vec<_> = new.into_iter().collect();
    new.sort_by_key(|(tag, _)| *tag);
    let replaced: Vec<u32> = new.iter().map(|(tag, _)| *tag).collect();
    let mut new = new.into_iter().peekable();
    let mut result = Message::default();
    for field in fields(message)?.iter().filter(|field| !replaced.contains(&field.tag)) {
        while let Some((_, earlier)) = new.next_if(|(tag, _)| *tag < field.tag) {
            result = result.and(earlier);
        }
        result.push(&field.whole);
    }
    Ok(new.fold(result, |result, (_, later)| result.and(later)))
}

/// For [`replace`]: all fields of that tag, one for each content.
pub(super) fn all<T: Into<Message>>(tag: u32, contents: impl IntoIterator<Item = T>) -> (u32, Message) {
    (tag, Message::repeated(tag, contents))
}

/// For [`replace`]: the one field of that tag.
pub(super) fn one(tag: u32, content: impl Into<Message>) -> (u32, Message) {
    all(tag, [content])
}

/// For [`replace`]: the one integer of that tag.
pub(super) fn int(tag: u32, value: i64) -> (u32, Message) {
    (tag, Message::default().with_int(tag, value))
}

/// For [`replace`]: no field of that tag.
pub(super) fn none(tag: u32) -> (u32, Message) {
    (tag, Message::default())
}

/// The message with the content of each field replaced, if `change` gives something for its tag and content.
pub(super) fn edit(message: &Bytes, mut change: impl FnMut(u32, &Bytes) -> Result<Option<Message>>) -> Result<Message> {
    let mut result = Message::default();
    for Field { tag, whole, content } in fields(message)? {
        match content.map(|content| change(tag, &content)).transpose()?.flatten() {
            Some(content) => result = result.with(tag, content),
            None => result.push(&whole),
        }
    }
    Ok(result)
}

/// The message with the one field of that tag changed. If there is none, it is made from an empty one.
pub(super) fn edit_one(message: &Bytes, tag: u32, change: impl FnOnce(&Bytes) -> Result<Message>) -> Result<Message> {
    replace(message, [one(tag, change(&content(message, tag)?)?)])
}
