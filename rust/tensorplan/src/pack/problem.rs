//! The form that every packer works on: checked sizes, and time cut into as few sections as keep the conflicts.
//! Two blocks share a section exactly when their items are live together.

use std::ops::Range;

use super::Item;
use crate::error::{Result, ensure, err};
use crate::table::ids;

ids! {
    /// A position among the caller's items.
    pub(super) ItemIndex;
    /// A position among a problem's blocks, which leave out the items that take no room.
    pub(super) BlockIndex;
}

/// The most that is live at once, and the highest packing. The sum of two such numbers cannot overflow.
pub(super) const MAX_BYTES: u64 = i64::MAX as u64;

/// An item that takes room.
#[derive(Clone, Copy, Debug)]
pub(super) struct Block {
    pub item: ItemIndex,
    /// Its first section, and the first after it.
    pub start: u32,
    pub end: u32,
    /// Rounded up to the alignment.
    pub size: u64,
    /// What the rounding added. The padding of the highest block does not count towards the height.
    pub padding: u64,
}

impl Block {
    pub fn span(&self) -> Range<usize> {
        self.start as usize..self.end as usize
    }

    pub fn length(&self) -> u32 {
        self.end - self.start
    }
}

pub(super) struct Problem {
    /// In order of their start.
    pub blocks: Vec<Block>,
    /// Live bytes per section, with padding.
    pub load: Vec<u64>,
}

impl Problem {
    pub fn new(items: &[Item], alignment: u64) -> Result<Self> {
        ensure!(
            items.len() < u32::MAX as usize - 1,
            Limit,
            "{} buffers are too many to number in 32 bits",
            items.len()
        );
        let too_large = || err!(Overflow, "the buffers that are live together take more than {MAX_BYTES} bytes");
        let mut starts = Vec::with_capacity(items.len());
        for (index, &Item { lower, upper, size }) in (0u32..).zip(items) {
            ensure!(lower <= upper, Usage, "buffer {index} ends before it starts: lower is {lower} and upper {upper}");
            if lower < upper && size > 0 {
                starts.push((lower, index));
            }
        }
        starts.sort_unstable();
        let mut ends: Vec<_> =
            starts.iter().zip(0u32..).map(|(start, at)| (items[start.1 as usize].upper, at)).collect();
        ends.sort_unstable();

        let mut blocks = Vec::with_capacity(starts.len());
        let mut load = Vec::new();
        let mut live = 0_u64;
        for (upper, ending) in ends {
            let before = blocks.len();
            while let Some(&(_, item)) = starts.get(blocks.len()).filter(|start| start.0 < upper) {
                let bytes = items[item as usize].size;
                let size = bytes.checked_next_multiple_of(alignment).ok_or_else(too_large)?;
                live = live.checked_add(size).filter(|&live| live <= MAX_BYTES).ok_or_else(too_large)?;
                blocks.push(Block {
                    item: ItemIndex(item),
                    start: load.len() as u32,
                    end: 0,
                    size,
                    padding: size - bytes,
                });
            }
            // A section is the moment at which an end follows a start: at any other, a subset of that is live.
            if blocks.len() > before {
                load.push(live);
            }
            let block = &mut blocks[ending as usize];
            block.end = load.len() as u32;
            live -= block.size;
        }
        Ok(Self { blocks, load })
    }

    /// Max live bytes, where each section leaves out the largest padding, since that block may be on top.
    pub fn max_live(&self) -> u64 {
        let mut paddings = std::collections::BinaryHeap::new();
        let mut padded = self.blocks.iter().filter(|block| block.padding > 0).peekable();
        let needs = (0u32..).zip(&self.load).map(|(section, load)| {
            while let Some(block) = padded.next_if(|block| block.start <= section) {
                paddings.push((block.padding, block.end));
            }
            while paddings.peek().is_some_and(|&(_, end)| end <= section) {
                paddings.pop();
            }
            load - paddings.peek().map_or(0, |&(padding, _)| padding)
        });
        needs.max().unwrap_or(0)
    }

    /// The sections that all blocks cover, added up.
    pub fn area(&self) -> u64 {
        self.blocks.iter().map(|block| u64::from(block.length())).sum()
    }

    /// Offsets per block, as offsets for each of the caller's items.
    pub fn by_item(&self, offsets: &[u64], items: usize) -> Vec<u64> {
        let mut by_item = vec![0; items];
        self.blocks.iter().zip(offsets).for_each(|(block, &offset)| by_item[block.item.index()] = offset);
        by_item
    }

    /// The height of a packing, saturating.
    pub fn height(&self, offsets: &[u64]) -> u64 {
        let ends = self.blocks.iter().zip(offsets).map(|(block, at)| at.saturating_add(block.size - block.padding));
        ends.max().unwrap_or(0)
    }
}
