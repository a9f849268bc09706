//! Decides what to write, by what TFLite Micro would need for each candidate, and checks an offline plan against the
//! written file. The runtime checks no offset, so that check shares nothing with the planner.

use bytes::Bytes;
use indexmap::IndexSet;

use super::file::File;
use super::head::{ALIGNMENT, Lifetimes, Request};
use super::write::Writer;
use super::{Source, kernels, schema};
use crate::error::{Result, ensure, err};
use crate::format::Writing;
use crate::ir::{BlockId, ValueId};
use crate::ops::tflite::lookup;

/// The order of the kernels' allocations moves the padding in the tail, so a smaller gain than this may be none.
const MARGIN: i64 = 64;

/// While it plans, the runtime holds records of this size for each tensor and for each buffer where the head will be.
const PLANNER_BYTES: [u64; 2] = [32, 40];

/// A custom kernel's scratch is taken to be at most this many times its tensors.
const CUSTOM_SCRATCH: u64 = 4;

/// What a written `.tflite` file holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Stored {
    /// An order and an offline plan.
    Plan,
    /// An order, for which the runtime's own planner does as well as the plan.
    Order,
    /// The original's bytes, since nothing needs less.
    Unchanged,
    /// The original's bytes, since it has an offline plan, which its operators may rely on.
    AlreadyPlanned,
}

/// What TFLite Micro needs for a written model, beside the original. The figures are for its reference kernels on a
/// 64-bit host.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
#[non_exhaustive]
pub struct Report {
    /// What the file holds.
    pub stored: Stored,
    /// The head of the arena, which holds tensors and scratch, for the original file.
    pub stock_head_bytes: u64,
    /// The same for the written file.
    pub head_bytes: u64,
    /// What is added to the tail, which holds the runtime's records of each tensor and operator.
    pub tail_growth_bytes: i64,
    /// What is added to the smallest working arena. A gain is negative.
    pub arena_change_bytes: i64,
    /// An estimate of that arena for the written file, unless it has state or an operator whose tail is not known.
    pub arena_bytes: Option<u64>,
    /// The builtin operators that the written file calls and the original does not.
    pub new_operators: Vec<String>,
    /// The size of the original file.
    pub stock_file_bytes: u64,
    /// The size of the written file.
    pub file_bytes: u64,
    /// No custom kernel's scratch could take the head past the original's.
    #[serde(skip)]
    pub(crate) is_sure: bool,
}

impl Report {
    /// A line of C++ for each new operator, which registers it with a `MicroMutableOpResolver` called `resolver`.
    pub fn resolver_lines(&self) -> Vec<String> {
        self.new_operators.iter().map(|name| format!("resolver.Add{}();", resolver_name(name))).collect()
    }
}

/// What the resolver's method calls a builtin operator.
fn resolver_name(builtin: &str) -> String {
    let word = |word: &str| match word {
        "2D" | "LSTM" => word.into(),
        "CUMSUM" => "CumSum".into(),
        "MATMUL" => "MatMul".into(),
        "PADV2" => "PadV2".into(),
        _ => {
            word.split_at_checked(1).map(|(first, rest)| format!("{first}{}", rest.to_lowercase())).unwrap_or_default()
        }
    };
    builtin.split('_').map(word).collect()
}

/// The offset that a plan gives a value, if it lies in the arena.
type Offsets<'a> = &'a dyn Fn(ValueId) -> Option<u64>;

/// What the runtime needs for one file.
#[derive(Clone, Copy)]
struct Need {
    head: u64,
    /// The head, or what planning takes if that is more.
    front: u64,
    tail: u64,
}

fn stored_offsets(file: &File) -> Vec<i32> {
    let words = file.metadata(schema::OFFLINE_PLAN).unwrap_or_default().as_chunks().0;
    words.iter().skip(3).map(|word| i32::from_le_bytes(*word)).collect()
}

fn need(file: &File, lifetimes: &Lifetimes, offsets: &[u64]) -> Need {
    let tensors: usize = file.subgraphs.iter().map(|subgraph| subgraph.tensors.len()).sum();
    let planning = PLANNER_BYTES[0] * tensors as u64 + PLANNER_BYTES[1] * lifetimes.requests.len() as u64;
    let head = lifetimes.head(offsets);
    Need { head, front: head.max(planning), tail: kernels::tail(file) }
}

/// The file to write. Without edits it is the original, unless the order or the offsets need less than that.
pub(crate) fn prepare(writing: &Writing, source: &Source, offsets: Option<Offsets>) -> Result<(Bytes, Report)> {
    ensure!(
        source.root == 0,
        Unsupported,
        "TFLite Micro runs the first subgraph, so only that can be planned or edited"
    );
    let old = &source.file;
    let is_edited = writing.changes.is_some();
    let old_lifetimes = Lifetimes::of(old)?;
    let old_offsets = old_lifetimes.place(&stored_offsets(old));
    let stock = need(old, &old_lifetimes, &old_offsets);
    let report = |stored, file: &File, need: Need| {
        let called = |file: &File| -> IndexSet<String> {
            file.subgraphs
                .iter()
                .flat_map(|subgraph| &subgraph.operators)
                .map(|operator| file.builtin(operator).into())
                .collect()
        };
        let report = Report {
            stored,
            stock_head_bytes: stock.head,
            head_bytes: need.head,
            tail_growth_bytes: need.tail as i64 - stock.tail as i64,
            arena_change_bytes: (need.front + need.tail) as i64 - (stock.front + stock.tail) as i64,
            arena_bytes: kernels::rest_of_tail(file).map(|rest| need.front + need.tail + rest),
            new_operators: called(file).difference(&called(old)).cloned().collect(),
            stock_file_bytes: old.bytes.len() as u64,
            file_bytes: file.bytes.len() as u64,
            is_sure: true,
        };
        (file.bytes.clone(), report)
    };
    if old.metadata(schema::OFFLINE_PLAN).is_some() {
        ensure!(
            !is_edited,
            Unsupported,
            "the model has an offline plan, which its operators may rely on, so it cannot be saved with edits"
        );
        return Ok(report(Stored::AlreadyPlanned, old, stock));
    }
    let writer = Writer::new(writing, source)?;
    let order = writing.order(BlockId::ROOT);
    // The runtime fits a kernel's scratch around the tensors. Where that is of unknown size, it must not end up higher.
    let is_roomy = |lifetimes: &Lifetimes, placed: &[u64], file: &File| {
        let mut unknown = lifetimes.steps.iter().filter(|step| lookup(&file.codes[step.1.code]).is_none());
        unknown.all(|&(subgraph, operator, step)| {
            let top = lifetimes.ends(placed, Some(step)).map(|end| end.1).max().unwrap_or(0);
            let tensors =
                operator.inputs.iter().chain(&operator.outputs).flatten().map(|&index| &subgraph.tensors[index]);
            let own = tensors
                .filter(|tensor| !tensor.is_constant)
                .fold(0_u64, |sum, tensor| sum.saturating_add(tensor.bytes));
            top.saturating_add(own.saturating_mul(CUSTOM_SCRATCH)) <= stock.head
        })
    };
    let judge = |stored, offline: Option<&[i32]>| -> Result<_> {
        let file = File::parse(writer.write(order, offline)?.into(), writing.limits)?;
        let lifetimes = Lifetimes::of(&file)?;
        let placed = lifetimes.place(&stored_offsets(&file));
        if offline.is_some() {
            check(&file, &lifetimes, &placed)?;
        }
        let (bytes, found) = report(stored, &file, need(&file, &lifetimes, &placed));
        Ok((bytes, Report { is_sure: is_roomy(&lifetimes, &placed, &file), ..found }))
    };
    let mut best = judge(Stored::Order, None)?;
    if let Some(offset_of) = offsets {
        let offset = |value: Option<ValueId>| value.and_then(offset_of).map_or(Ok(-1), i32::try_from);
        // The runtime places the tensors of other subgraphs, in the room that the plan keeps free for them.
        let others = old.subgraphs.iter().skip(1).flat_map(|subgraph| &subgraph.tensors).map(|_| Ok(-1));
        let offline: Result<Vec<i32>, _> = writer.values().map(offset).chain(others).collect();
        let mut offline =
            offline.map_err(|_| err!(Overflow, "an offline plan's offsets have 31 bits, and this plan needs more"))?;
        // The runtime counts working memory, which no operator gives, as live from the start, so it must place that itself.
        let unwritten = old_lifetimes.requests.iter().filter(|request| request.first == 0 && !is_edited);
        unwritten.filter_map(|request| request.tensor).for_each(|tensor| offline[tensor] = -1);
        let planned = judge(Stored::Plan, Some(&offline))?;
        if planned.1.is_sure && planned.1.arena_change_bytes + MARGIN <= best.1.arena_change_bytes {
            best = planned;
        }
    }
    let gains = best.1.is_sure && best.1.arena_change_bytes <= -MARGIN;
    Ok(if is_edited || gains { best } else { report(Stored::Unchanged, old, stock) })
}

/// Two tensors may share memory while both are live only if they are one tensor reshaped, or if a kernel that works
/// element by element turns the one into the other.
fn check(file: &File, lifetimes: &Lifetimes, offsets: &[u64]) -> Result<()> {
    let root = &file.subgraphs[0];
    let mut offset_of = vec![None; root.tensors.len()];
    for (request, &offset) in lifetimes.requests.iter().zip(offsets) {
        ensure!(
            offset.is_multiple_of(ALIGNMENT),
            Usage,
            "TFLite Micro needs a plan with an alignment of {ALIGNMENT} or more"
        );
        request.tensor.and_then(|index| offset_of.get_mut(index)).into_iter().for_each(|slot| *slot = Some(offset));
    }
    let mut origin: Vec<usize> = (0..root.tensors.len()).collect();
    let mut overwriter = vec![None; root.tensors.len()];
    for operator in &root.operators {
        let [Some(result)] = operator.outputs[..] else { continue };
        match operator.inputs.first() {
            Some(&Some(input)) if file.builtin(operator) == "RESHAPE" && offset_of[input] == offset_of[result] => {
                origin[result] = origin[input];
            }
            _ if lookup(&file.codes[operator.code]).is_some_and(|row| row.elementwise) => {
                overwriter[result] = Some(operator)
            }
            _ => {}
        }
    }
    let may_share = |earlier: &Request, later: &Request| {
        let (old, new) = earlier.tensor.zip(later.tensor).filter(|pair| pair.0.max(pair.1) < root.tensors.len())?;
        let [read, made] = [old, new].map(|index| &root.tensors[index]);
        let overwrites = || {
            let is_operand = overwriter[new].is_some_and(|operator| operator.inputs.contains(&Some(old)));
            is_operand && read.shape == made.shape && earlier.last == later.first && !root.outputs.contains(&old)
        };
        (offset_of[old] == offset_of[new] && read.bytes == made.bytes && (origin[old] == origin[new] || overwrites()))
            .then_some(())
    };
    let name =
        |request: &Request| request.tensor.and_then(|index| root.tensors.get(index)).map_or("", |tensor| &tensor.name);
    let placed: Vec<_> = lifetimes.requests.iter().zip(offsets).collect();
    for (index, &(one, &start)) in placed.iter().enumerate() {
        for &(other, &other_start) in &placed[..index] {
            let collide = one.meets(other) && start < other_start + other.bytes && other_start < start + one.bytes;
            ensure!(
                !collide || may_share(one, other).or_else(|| may_share(other, one)).is_some(),
                Plan,
                "the plan puts {:?} over {:?}, which TFLite Micro's reference kernels do not allow",
                name(one),
                name(other)
            );
        }
    }
    Ok(())
}

#[test]
fn operators_are_named_as_the_resolver_names_them() {
    let builtins = "L2_POOL_2D SELECT_V2 PADV2 CUMSUM BATCH_MATMUL UNIDIRECTIONAL_SEQUENCE_LSTM";
    let names: Vec<_> = builtins.split(' ').map(resolver_name).collect();
    assert_eq!(names, ["L2Pool2D", "SelectV2", "PadV2", "CumSum", "BatchMatMul", "UnidirectionalSequenceLSTM"]);
}
