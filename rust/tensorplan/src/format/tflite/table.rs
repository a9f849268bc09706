//! Checked access to a flatbuffer's tables, by the number of a field. The crate's verifier finds every position, so a
//! damaged offset is an error, and no generated accessor is needed.

use std::ops::Range;

use flatbuffers::{InvalidFlatbuffer, VOffsetT, Verifier, VerifierOptions, field_index_to_field_offset};

use crate::error::{Error, Result, err};

/// A number as flatbuffers store it.
pub(super) trait Scalar: Sized {
    fn decode(bytes: &[u8]) -> Option<Self>;
}

macro_rules! scalars {
    ($($number:ty),*) => {$(
        impl Scalar for $number {
            fn decode(bytes: &[u8]) -> Option<Self> {
                bytes.first_chunk().copied().map(Self::from_le_bytes)
            }
        }
    )*};
}

scalars!(u8, i8, u16, u32, i32, u64, i64, f32);

pub(super) fn damaged(cause: impl std::fmt::Display) -> Error {
    err!(Format, "the TFLite model is cut short or damaged ({})", cause.to_string().trim().trim_end_matches('.'))
}

fn verified<T>(bytes: &[u8], step: impl FnOnce(&mut Verifier) -> Result<T, InvalidFlatbuffer>) -> Result<T> {
    step(&mut Verifier::new(&VerifierOptions::default(), bytes)).map_err(damaged)
}

/// Where the offset at `position` leads.
fn follow(bytes: &[u8], position: usize) -> Result<usize> {
    let target = verified(bytes, |verifier| Ok(position.saturating_add(verifier.get_uoffset(position)? as usize)))?;
    verified(bytes, |verifier| verifier.in_buffer::<u32>(target)).map(|()| target)
}

#[derive(Clone, Copy)]
pub(super) struct Table<'a> {
    pub bytes: &'a [u8],
    pub position: usize,
}

impl<'a> Table<'a> {
    pub(super) fn root(bytes: &'a [u8]) -> Result<Self> {
        Ok(Self { bytes, position: follow(bytes, 0)? })
    }

    fn field(self, slot: VOffsetT) -> Result<Option<usize>> {
        verified(self.bytes, |verifier| verifier.visit_table(self.position)?.deref(field_index_to_field_offset(slot)))
    }

    pub(super) fn has(self, slot: VOffsetT) -> Result<bool> {
        Ok(self.field(slot)?.is_some())
    }

    pub(super) fn optional<T: Scalar>(self, slot: VOffsetT) -> Result<Option<T>> {
        let read = |position| self.bytes.get(position..).and_then(T::decode);
        self.field(slot)?.map(|position| read(position).ok_or_else(|| damaged("a field lies past the end"))).transpose()
    }

    /// A number whose default is zero.
    pub(super) fn scalar<T: Scalar + Default>(self, slot: VOffsetT) -> Result<T> {
        Ok(self.optional(slot)?.unwrap_or_default())
    }

    /// Where the table, vector or string in a field starts.
    pub(super) fn target(self, slot: VOffsetT) -> Result<Option<usize>> {
        self.field(slot)?.map(|position| follow(self.bytes, position)).transpose()
    }

    pub(super) fn table(self, slot: VOffsetT) -> Result<Option<Self>> {
        Ok(self.target(slot)?.map(|position| Self { position, ..self }))
    }

    /// The bytes of a vector's elements. An absent vector is empty.
    pub(super) fn span(self, slot: VOffsetT, width: usize) -> Result<Range<usize>> {
        let Some(position) = self.target(slot)? else { return Ok(0..0) };
        verified(self.bytes, |verifier| {
            let size = (verifier.get_uoffset(position)? as usize).saturating_mul(width);
            verifier.range_in_buffer(position + 4, size).map(|()| position + 4..position + 4 + size)
        })
    }

    pub(super) fn numbers<T: Scalar + 'a>(self, slot: VOffsetT) -> Result<impl Iterator<Item = T> + use<'a, T>> {
        Ok(self.bytes[self.span(slot, size_of::<T>())?].chunks_exact(size_of::<T>()).filter_map(T::decode))
    }

    pub(super) fn text(self, slot: VOffsetT) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.bytes[self.span(slot, 1)?]).into())
    }

    pub(super) fn tables(self, slot: VOffsetT) -> Result<impl ExactSizeIterator<Item = Result<Self>> + use<'a>> {
        Ok(self.span(slot, 4)?.step_by(4).map(move |entry| Ok(Self { position: follow(self.bytes, entry)?, ..self })))
    }
}
