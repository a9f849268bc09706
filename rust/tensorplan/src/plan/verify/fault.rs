//! Every way in which a plan can be wrong. Tensors are named as in the graph, and buffers by [`Replay::buffer`].
//!
//! [`Replay::buffer`]: super::Replay::buffer

use std::fmt;
use std::sync::Arc;

use crate::error::{Error, ErrorKind, Location};
use crate::plan::Place;

pub(super) type Name = Arc<str>;

macro_rules! faults {
    ($($variant:ident { $($field:ident: $type:ty),* } => $text:literal,)*) => {
        #[derive(Debug)]
        pub(super) enum Fault {
            $($variant { $($field: $type),* },)*
        }

        impl fmt::Display for Fault {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                match self {
                    $(Self::$variant { $($field),* } => write!(f, $text),)*
                }
            }
        }
    };
}

faults! {
    // The order.
    NoSuchNode { position: u32, nodes: usize } => "the plan names node {position}, but there are {nodes} nodes",
    RunsTwice { node: Location } => "the order runs {node} twice",
    NeverRuns { node: Location } => "the order leaves out {node}",
    Misordered { first: Location, then: Location, why: Hazard } => "{first} must run before {then}{why}",
    WrittenCopy { copy: Name, writer: Location } => "{copy} is planned as a copy, but may be a view of memory that {writer} writes",

    // Tensors.
    Undescribed { value: Name } => "the plan does not describe {value}",
    WrongDType { value: Name, real: &'static str, told: &'static str } => "{value} is {real}, not {told}",
    WrongShape { value: Name, real: String, told: String } => "{value} has shape {real}, not {told}",
    WrongBound { value: Name, real: String, told: String } => "{value} can have shape {real}, which is more than {told}",
    WrongStrides { value: Name, real: String, told: String } => "{value} has strides {real}, not {told}",
    WrongStart { value: Name, real: String, told: u64 } => "{value} starts {real} bytes into its storage, not {told}",
    WrongPlace { value: Name, real: Place, told: Place } => "the place of {value} is {real}, not {told}",
    WrongStorage { value: Name, real: Name, told: Name } => "{value} lies in the storage of {real}, not of {told:?}",
    NoBuffer { value: Name } => "{value} has no buffer",
    ListedTwice { value: Name } => "{value} is listed in a buffer twice",
    NotUnbounded { value: Name } => "{value:?} is listed as unbounded, but is no value that is left to the runtime",
    NotOneStorage { value: Name, other: Name } => "{other} and {value} share a buffer, but are not one storage",
    ViewElsewhere { view: Name, base: Name } => "{view} is a view of {base}, but is not in its buffer",
    TooSmall { value: Name, needed: i128, buffer: String, bytes: u64 } => "{value} needs {needed} bytes, but {buffer} has {bytes}",
    NoBound { value: Name, fact: String } => "{value} is {fact}, which has no bound, so no buffer is sure to hold it",

    // The arena.
    Misaligned { buffer: String, offset: u64, alignment: u64 } => "{buffer} starts at {offset}, which is not a multiple of {alignment}",
    PastTheEnd { buffer: String, arena: u64 } => "{buffer} ends past the arena's {arena} bytes",
    NoSuchValue { buffer: usize, value: Name } => "buffer {buffer} holds {value:?}, which the model does not have",
    Unused { buffer: usize } => "buffer {buffer} holds no tensor and is no node's scratch",
    NotScratch { buffer: String } => "{buffer} holds tensors, and so is no node's scratch",
    Destroyed { new: String, old: String, reader: String, value: Name } => "{new} overlaps {old} while {reader} still needs {value}",
    FilledTogether { one: String, other: String, filler: String } => "{one} and {other} overlap, and {filler} fills both",

    // What only an option allows.
    HeldInput { value: Name } => "the input {value} is not the arena's to hold",
    NotInPlace { buffer: String, node: Location } => "{buffer} reuses a buffer, but {node} may not write over its input",
    NotAnOperand { buffer: String, donor: u32 } => "{buffer} reuses buffer {donor}, which holds none of its node's inputs",
    NotOverDonor { buffer: String, donor: String } => "{buffer} is not where {donor} is, which it reuses",
    OtherLayout { result: Name, operand: Name } => "{result} cannot overwrite {operand}, which is laid out differently",
    NotCallers { value: Name } => "{value} is not an output that the options keep in the caller's memory",
    NotAMutation { value: Name, state: Name } => "{value} is not a mutation of {state:?} that the options write back",
    UnlikeState { value: Name, state: Name } => "{value} does not fit the layout of {state}, which it is written into",
    StaleState { reader: Location, value: Name, writer: Location } => "{reader} reads {value} after {writer} has written its new value there",
    ReadsState { node: Location, state: Name } => "{node} cannot write its result into {state}, which it reads",
    StateWrittenTwice { state: Name } => "two results are written into {state}",
    LostOutput { output: Name } => "the output {output} is overwritten by a new value of its state",
    NoWeightNodes {} => "nodes are run at load or fused, but the plan's options do not say so",
    NotWeightOnly { node: Location } => "{node} does not depend on weights alone",
    RunsEveryCall { value: Name } => "{value} has no buffer, but its node runs on every call",
    NotKept { value: Name } => "{value} is in the arena, but its node is not run on every call",
    ChangingWeight { node: Location, value: Name } => "{node} is not run on every call, but {value} changes",

    // Subgraphs and scratch.
    NoSubgraphPlan { index: usize, node: Location } => "subgraph {index} of {node} has no plan",
    TwoSubgraphPlans { index: u32, position: u32 } => "subgraph {index} of node {position} has two plans",
    InSubgraph { index: usize, node: Location, fault: Box<Fault> } => "in subgraph {index} of {node}: {fault}",
    TwoScratches { node: Location } => "{node} has two scratch buffers",
    ScratchTooSmall { node: Location, needed: u64, bytes: u64 } => "{node} needs {needed} bytes of scratch, but has {bytes}",
    BadScratch { error: Error } => "{error}",

    // Figures.
    OtherSizes { input: Name, real: String, told: String } => "the plan says that it is for {input} of shape {told}, but lays it out as {real}",
    PeakTooLow { live: i128, node: Location, peak: u64 } => "{live} bytes are live at {node}, but the peak is said to be {peak}",
    Disordered { bound: u64, peak: u64, arena: u64 } => "the lower bound {bound}, peak {peak} and arena {arena} are not in rising order",
}

/// Why one node must run before another.
#[derive(Debug)]
pub(super) enum Hazard {
    Gives(Name),
    Writes(Name),
    Reads(Name),
    Draws,
    Checks,
}

impl fmt::Display for Hazard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Gives(value) => write!(f, ": it gives {value}"),
            Self::Writes(value) => write!(f, ": it writes {value}"),
            Self::Reads(value) => write!(f, ": it needs {value} as it was"),
            Self::Draws => f.write_str(": both may draw random numbers"),
            Self::Checks => f.write_str(", which uses what it checks"),
        }
    }
}

/// A fault is large, and rare.
pub(super) type Checked<T = ()> = Result<T, Box<Fault>>;

impl From<Box<Fault>> for Error {
    fn from(fault: Box<Fault>) -> Self {
        match *fault {
            Fault::InSubgraph { index, node, fault } => Self::from(fault).at(format!("in subgraph {index} of {node}")),
            fault => Self::new(ErrorKind::Plan, fault.to_string()),
        }
    }
}

/// Returns early with a fault unless the condition holds.
macro_rules! check {
    ($condition:expr, $fault:expr) => {{
        let holds: bool = $condition;
        if !holds {
            return Err(Box::new($fault));
        }
    }};
}

pub(super) use check;
