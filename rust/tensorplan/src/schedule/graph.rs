//! The caller's graph, and the rules that make one well formed. Nodes and buffers are named by their index.

use std::fmt;

use crate::error::{Result, bail, ensure, err};

/// Results list every bank up to the highest, so a bank's number must be small.
const BANKS: u32 = 256;

/// Bytes that need a place.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Buffer {
    /// Its bytes. The planner rounds them up to the alignment.
    pub size: u64,
    /// Its offset is a multiple of this power of two.
    pub alignment: u64,
    /// The memory that it lies in, from 0 to 255. Each bank has offsets of its own, from 0.
    pub bank: u32,
}

impl Buffer {
    /// A buffer in bank 0 that may lie at any offset.
    pub fn new(size: u64) -> Self {
        Self { size, alignment: 1, bank: 0 }
    }
}

/// One call of a kernel. All that it reads and writes is live while it runs.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Node {
    /// The buffers that it reads. It runs after their writers.
    pub reads: Vec<u32>,
    /// Its results, which no other node writes, and the persistent buffers that it changes.
    pub writes: Vec<u32>,
    /// More nodes that must run before it.
    pub after: Vec<u32>,
    /// Buffers that it alone uses, and only while it runs.
    pub scratch: Vec<u32>,
    /// Pairs of a result and a buffer that it reads, which the kernel allows to start at the same offset. The planner
    /// does that where both have the same bank and rounded size, and nothing needs the old contents afterwards.
    /// Results choose by rising index, each the first of its pairs that is still open.
    pub overwrites: Vec<(u32, u32)>,
}

impl Node {
    /// A node with no scratch, that waits only for what it reads.
    pub fn new(reads: impl Into<Vec<u32>>, writes: impl Into<Vec<u32>>) -> Self {
        Self { reads: reads.into(), writes: writes.into(), ..Self::default() }
    }
}

/// What a runtime wants planned. Memory that is not to be planned, such as weights, is simply left out.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Graph {
    /// All buffers.
    pub buffers: Vec<Buffer>,
    /// All nodes, in any order.
    pub nodes: Vec<Node>,
    /// The buffers that the caller fills before the first node runs. Each is free after its last reader.
    pub inputs: Vec<u32>,
    /// The buffers that the caller reads after the last node has run.
    pub outputs: Vec<u32>,
    /// The buffers that live throughout, and so from run to run. Any number of nodes may write one. Two nodes that use
    /// the same one stay in the order in which they are listed, unless both only read it.
    pub persistent: Vec<u32>,
}

/// Where a buffer's contents come from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Origin {
    Unused,
    Input,
    Persistent,
    ResultOf(u32),
    ScratchOf(u32),
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unused => f.write_str("which nothing writes"),
            Self::Input => f.write_str("which is an input"),
            Self::Persistent => f.write_str("which is persistent"),
            Self::ResultOf(node) => write!(f, "which node {node} writes"),
            Self::ScratchOf(node) => write!(f, "which is scratch of node {node}"),
        }
    }
}

impl Graph {
    pub(super) fn bank_count(&self) -> usize {
        self.buffers.iter().map(|buffer| buffer.bank as usize).max().unwrap_or(0) + 1
    }

    /// Checks everything but cycles and overflow, and gives each buffer's origin.
    pub(super) fn check(&self) -> Result<Vec<Origin>> {
        self.check_numbers()?;
        let origins = self.origins()?;
        let readable = |buffer: u32| !matches!(origins[buffer as usize], Origin::Unused | Origin::ScratchOf(_));
        if let Some(&buffer) = self.outputs.iter().find(|&&buffer| !readable(buffer)) {
            bail!(Graph, "an output is buffer {buffer}, {}", origins[buffer as usize]);
        }
        let mut last_reader = vec![None; self.buffers.len()];
        for (index, node) in (0..).zip(&self.nodes) {
            for &buffer in &node.reads {
                ensure!(readable(buffer), Graph, "node {index} reads buffer {buffer}, {}", origins[buffer as usize]);
                last_reader[buffer as usize] = Some(index);
            }
            for &(result, read) in &node.overwrites {
                let wrong = |why: &str| err!(Graph, "node {index} lets buffer {result} overwrite buffer {read}, {why}");
                if origins.get(result as usize) != Some(&Origin::ResultOf(index)) {
                    return Err(wrong("but the first is none of its results"));
                }
                if last_reader.get(read as usize) != Some(&Some(index)) {
                    return Err(wrong("which it does not read"));
                }
            }
        }
        Ok(origins)
    }

    fn check_numbers(&self) -> Result<()> {
        let buffers = self.buffers.len();
        let nodes = self.nodes.len();
        ensure!(buffers.max(nodes) < u32::MAX as usize, Limit, "a graph has fewer than 2^32 - 1 nodes and buffers");
        for (index, &Buffer { alignment, bank, .. }) in self.buffers.iter().enumerate() {
            ensure!(alignment.is_power_of_two(), Graph, "buffer {index} has alignment {alignment}, not a power of two");
            ensure!(bank < BANKS, Graph, "buffer {index} is in bank {bank}, but banks are numbered below {BANKS}");
        }
        let known = |list: &[u32], user: fmt::Arguments| match list.iter().find(|&&buffer| buffer as usize >= buffers) {
            Some(buffer) => Err(err!(Graph, "{user} buffer {buffer}, but there are {buffers} buffers")),
            None => Ok(()),
        };
        known(&self.inputs, format_args!("an input is"))?;
        known(&self.outputs, format_args!("an output is"))?;
        known(&self.persistent, format_args!("a persistent buffer is"))?;
        for (index, node) in self.nodes.iter().enumerate() {
            known(&node.reads, format_args!("node {index} reads"))?;
            known(&node.writes, format_args!("node {index} writes"))?;
            known(&node.scratch, format_args!("node {index} has as scratch"))?;
            if let Some(other) = node.after.iter().find(|&&other| other as usize >= nodes) {
                bail!(Graph, "node {index} follows node {other}, but there are {nodes} nodes");
            }
        }
        Ok(())
    }

    fn origins(&self) -> Result<Vec<Origin>> {
        let mut origins = vec![Origin::Unused; self.buffers.len()];
        self.inputs.iter().for_each(|&buffer| origins[buffer as usize] = Origin::Input);
        self.persistent.iter().for_each(|&buffer| origins[buffer as usize] = Origin::Persistent);
        for (index, node) in (0..).zip(&self.nodes) {
            for &buffer in &node.writes {
                match origins[buffer as usize] {
                    Origin::Unused => origins[buffer as usize] = Origin::ResultOf(index),
                    Origin::Persistent => {}
                    other => bail!(Graph, "node {index} writes buffer {buffer}, {other} already"),
                }
            }
            for &buffer in &node.scratch {
                let other = std::mem::replace(&mut origins[buffer as usize], Origin::ScratchOf(index));
                ensure!(other == Origin::Unused, Graph, "node {index} has as scratch buffer {buffer}, {other} already");
            }
        }
        Ok(origins)
    }
}
