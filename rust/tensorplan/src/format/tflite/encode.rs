//! New tables in front of an old file's bytes. A flatbuffer's offsets point forward, so a new table can point at any
//! old one, and what is not understood is kept without being read.

use flatbuffers::{FlatBufferBuilder, Push, UnionWIPOffset, VOffsetT, WIPOffset, field_index_to_field_offset};

use super::schema::{IDENTIFIER, Stored};
use super::table::Table;
use crate::error::{Result, ensure};

/// What the schema asks of a buffer's data.
const ALIGNMENT: usize = 16;

/// The builder panics at 2 GiB. Its vector doubles as it grows, so this is half of that.
const MOST_BYTES: usize = 1 << 30;

/// More than any table, with its vtable and padding, takes.
const TABLE_BYTES: usize = 256;

/// No table of the schema has nearly as many fields.
const MOST_FIELDS: VOffsetT = 32;

/// A table, vector or string, new or old.
pub(super) type Link = WIPOffset<UnionWIPOffset>;

#[derive(Clone, Copy)]
pub(super) enum Field {
    Absent,
    Byte(u8),
    Word(u32),
    Long(u64),
    Offset(Link),
}

impl Field {
    pub(super) fn index(index: usize) -> Self {
        Self::Word(index as u32)
    }
}

pub(super) struct Encoder {
    builder: FlatBufferBuilder<'static>,
    /// How far the old file's first byte is from the end.
    old_start: u32,
}

impl Encoder {
    pub(super) fn over(old: &[u8]) -> Result<Self> {
        let mut encoder = Self { builder: FlatBufferBuilder::new(), old_start: 0 };
        encoder.old_start = encoder.data(old)?.value() - 4;
        Ok(encoder)
    }

    fn reserve(&self, bytes: usize) -> Result<()> {
        let fits = self.builder.unfinished_data().len().saturating_add(bytes) < MOST_BYTES - TABLE_BYTES;
        ensure!(fits, Unsupported, "a TFLite model of 1 GiB or more cannot be written");
        Ok(())
    }

    /// Pads so that the position after `bytes` more is aligned.
    fn align(&mut self, bytes: usize) {
        while !(self.builder.unfinished_data().len() + bytes).is_multiple_of(ALIGNMENT) {
            self.builder.push(0_u8);
        }
    }

    /// What starts at that position of the old file.
    pub(super) fn old(&self, position: usize) -> Link {
        Link::new(self.old_start - position as u32)
    }

    /// The entries of one of the old file's vectors of tables.
    pub(super) fn old_tables(&self, table: Table, slot: VOffsetT) -> Result<Vec<Link>> {
        table.tables(slot)?.map(|entry| Ok(self.old(entry?.position))).collect()
    }

    /// A vector of bytes whose first is aligned.
    pub(super) fn data(&mut self, bytes: &[u8]) -> Result<Link> {
        self.reserve(bytes.len())?;
        // The builder ends the bytes with a zero, as it does a string.
        self.align(bytes.len() + 1);
        Ok(self.builder.create_byte_string(bytes).as_union_value())
    }

    pub(super) fn text(&mut self, text: &str) -> Result<Field> {
        self.reserve(text.len())?;
        Ok(Field::Offset(self.builder.create_string(text).as_union_value()))
    }

    pub(super) fn vector<T: Push + 'static>(&mut self, items: &[T]) -> Result<Field> {
        self.reserve(size_of_val(items))?;
        Ok(Field::Offset(self.builder.create_vector(items).as_union_value()))
    }

    pub(super) fn table(&mut self, fields: &[(VOffsetT, Field)]) -> Result<Link> {
        self.reserve(0)?;
        let start = self.builder.start_table();
        for &(slot, field) in fields {
            let slot = field_index_to_field_offset(slot);
            match field {
                Field::Absent => {}
                Field::Byte(number) => self.builder.push_slot_always(slot, number),
                Field::Word(number) => self.builder.push_slot_always(slot, number),
                Field::Long(number) => self.builder.push_slot_always(slot, number),
                Field::Offset(link) => self.builder.push_slot_always(slot, link),
            }
        }
        Ok(self.builder.end_table(start).as_union_value())
    }

    /// An old table with some fields changed, or a new one with these alone.
    pub(super) fn copy(
        &mut self,
        old: Option<Table>,
        layout: &[Stored],
        changes: &[(VOffsetT, Field)],
    ) -> Result<Link> {
        let Some(old) = old else { return self.table(changes) };
        refuse_later_fields(old, layout.len())?;
        let mut fields = changes.to_vec();
        for (slot, stored) in (0..).zip(layout).filter(|(slot, _)| changes.iter().all(|change| change.0 != *slot)) {
            let field = match stored {
                Stored::Byte => old.optional(slot)?.map(Field::Byte),
                Stored::Word => old.optional(slot)?.map(Field::Word),
                Stored::Long => old.optional(slot)?.map(Field::Long),
                Stored::Offset => old.target(slot)?.map(|position| Field::Offset(self.old(position))),
            };
            fields.extend(field.map(|field| (slot, field)));
        }
        self.table(&fields)
    }

    pub(super) fn finish(mut self, root: Link) -> Vec<u8> {
        // Alignment was counted from the end, and holds from the start once the whole is a multiple of it.
        self.align(size_of::<u32>() + IDENTIFIER.len());
        self.builder.finish(root, Some(IDENTIFIER));
        self.builder.finished_data().to_vec()
    }
}

/// A field of a later schema may be a number or an offset, so its table cannot be written anew without losing it.
pub(super) fn refuse_later_fields(table: Table, known: usize) -> Result<()> {
    for slot in known as VOffsetT..MOST_FIELDS {
        ensure!(!table.has(slot)?, Unsupported, "a table that must change has field {slot}, of a later TFLite schema");
    }
    Ok(())
}
