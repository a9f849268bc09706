//! A plan at one size: subgraphs first, then the order, then the offsets.

use rustc_hash::FxHashMap;

use super::memory::{Buffer, Memory};
use super::write::{Solved, block_plan, document};
use super::{BlockPlan, BoundSizes, Job, Plan};
use crate::error::{Hint, Result, ensure, err, listing};
use crate::ir::BlockId;
use crate::order::{self, Policy, Rank};
use crate::pack;
use crate::schedule::{self, Constraint, Search, Solution, Timeline};
use crate::sym::Expr;
use crate::table::Table;

pub(crate) fn plan(job: Job, sizes: BoundSizes) -> Result<Plan> {
    let memory = Memory::new(job, BlockId::ROOT)?;
    let root = solve(job, &memory)?;
    Ok(Plan::new(document(job, &memory, root, sizes, &mut Expr::clone)))
}

fn buffer_bytes(job: Job, buffer: &Buffer) -> Result<u64> {
    let size = &buffer.bytes;
    let name = || buffer.values.first().map_or("scratch", |&value| job.graph()[value].name());
    size.fault().map_or(Ok(()), |error| Err(error.at(name())))?;
    let hint = || Hint::GiveDims { names: size.symbols().into_iter().map(|symbol| symbol.name().into()).collect() };
    let bytes = size.as_int().ok_or_else(|| err!(Binding => hint(), "{} takes {size} bytes", name()))?;
    u64::try_from(bytes).map_err(|_| err!(Shape, "{} has a negative size", name()))
}

/// The plans of a block's subgraphs, and for each buffer its bytes and the least that they could be.
fn measure(job: Job, memory: &Memory) -> Result<(Vec<BlockPlan>, Vec<[u64; 2]>)> {
    let mut subgraphs = Vec::new();
    let mut sizes = Vec::with_capacity(memory.buffers.len());
    for buffer in &memory.buffers {
        let own = buffer_bytes(job, buffer)?;
        let mut inner = [0, 0];
        for subgraph in &buffer.subgraphs {
            let plan = solve(job, subgraph)?;
            inner = [inner[0].max(plan.arena_bytes), inner[1].max(plan.lower_bound_bytes)];
            subgraphs.push(plan);
        }
        sizes.push(inner.map(|bytes| bytes.saturating_add(own)));
    }
    Ok((subgraphs, sizes))
}

/// How a block is searched. A user's priorities are for the top level; subgraphs then keep the file's order.
pub(super) fn search_for(job: Job, memory: &Memory) -> Result<Search> {
    let graph = job.graph();
    let options = job.options;
    let nodes = graph[memory.block].nodes.len();
    let policy = match &options.order {
        Policy::Priority(_) if memory.block != BlockId::ROOT => Policy::File,
        Policy::Priority(by_position) => {
            order::check_priorities(by_position, nodes)?;
            Policy::Priority(graph.root().sorted.iter().map(|&node| by_position[graph[node].position()]).collect())
        }
        policy => policy.clone(),
    };
    // Thousands of small subgraphs must not each get a whole model's budget.
    let share =
        if memory.block == BlockId::ROOT { 1.0 } else { (nodes as f64 / graph.nodes.len().max(1) as f64).min(1.0) };
    Ok(Search { policy, effort: options.effort * share, packing: pack_options(job, memory) })
}

pub(super) fn pack_options(job: Job, memory: &Memory) -> pack::Options {
    let share = if memory.block == BlockId::ROOT { 1.0 } else { 1.0 / job.graph().blocks.len() as f64 };
    pack::Options::in_plan(job.options.effort * share, &job.options.watch)
}

/// An order that is given by the nodes' positions in the file, as ranks. It need not be a valid one.
pub(super) fn ranks_of(job: Job, block: BlockId, positions: &[u32]) -> Result<Vec<Rank>> {
    let graph = job.graph();
    let sorted = &graph[block].sorted;
    let mut unused = vec![None; sorted.len()];
    (0..).map(Rank).zip(sorted).for_each(|(rank, &node)| unused[graph[node].position()] = Some(rank));
    let ranks: Option<Vec<Rank>> =
        positions.iter().map(|&position| unused.get_mut(position as usize)?.take()).collect();
    ranks
        .filter(|ranks| ranks.len() == sorted.len())
        .ok_or_else(|| err!(Plan, "the order must hold each of the {} nodes once", sorted.len()))
}

fn solve(job: Job, memory: &Memory) -> Result<BlockPlan> {
    let (subgraphs, sizes) = measure(job, memory)?;
    let problem = memory.problem(job, &sizes)?;
    let constraints = Table::filled(Constraint::default(), sizes.len());
    let Solution { timeline, offsets, banks } = schedule::solve(&problem, &constraints, &search_for(job, memory)?)?;
    let bytes: Vec<u64> = sizes.iter().map(|size| size[0]).collect();
    // Writing the plan out is the peak of our own memory.
    drop((problem, constraints, sizes));
    let lower_bound = banks[0].lower_bound;
    Ok(block_plan(
        job,
        Solved { memory, timeline: &timeline, offsets: &offsets, bytes: &bytes, lower_bound, subgraphs },
        &mut Expr::clone,
    ))
}

/// Writes out a plan with the user's order and offsets, safe or not. `offsets` has one entry for each buffer, under the
/// name of any tensor in it, or for scratch under its node's position.
pub(crate) fn from_offsets(job: Job, sizes: BoundSizes, order: &[u32], offsets: &[(String, u64)]) -> Result<Plan> {
    let graph = job.graph();
    let memory = Memory::new(job, BlockId::ROOT)?;
    let (subgraphs, measured) = measure(job, &memory)?;
    let mut problem = memory.problem(job, &measured)?;
    let ranks = ranks_of(job, BlockId::ROOT, order)?;

    let given: FxHashMap<&str, u64> = offsets.iter().map(|(name, offset)| (&**name, *offset)).collect();
    let offset = |buffer: &Buffer| {
        let scratch = buffer.node.map(|node| graph[node].position.to_string());
        let names = || buffer.values.iter().map(|&value| graph[value].name()).chain(scratch.as_deref());
        let mut found = names().filter_map(|name| given.get(name).copied());
        let first =
            found.next().ok_or_else(|| err!(Plan, "no offset is given for the buffer of {}", listing(names())))?;
        ensure!(
            found.all(|other| other == first),
            Plan,
            "{} are one buffer, but are given different offsets",
            listing(names())
        );
        Ok(first)
    };
    let offsets: Vec<u64> = memory.buffers.iter().map(offset).collect::<Result<_>>()?;
    let lower_bound = order::lower_bound(&problem, &problem.file_order(), 0.0);
    for (id, buffer) in problem.buffers.iter_mut() {
        buffer.donors.retain(|donor| offsets[donor.index()] == offsets[id.index()]);
    }
    let timeline = Timeline::new(&problem, ranks);
    let bytes: Vec<u64> = measured.iter().map(|size| size[0]).collect();
    let solved =
        Solved { memory: &memory, timeline: &timeline, offsets: &offsets, bytes: &bytes, lower_bound, subgraphs };
    let root = block_plan(job, solved, &mut Expr::clone);
    Ok(Plan::new(document(job, &memory, root, sizes, &mut Expr::clone)))
}
