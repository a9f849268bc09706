//! Size arithmetic that has one result at every size is replaced by that result.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::revision::spread;
use super::sweep::{drop_unused, is_pure};
use super::{Draft, DraftNode, Edited, Revision, Subject, at_every_size};
use crate::alias::Uses;
use crate::error::Result;
use crate::ir::{Arg, Argument, DType, Fact, NodeId, OpName, Tensor, ValueId, ValueKind};
use crate::shapes::Analysis;
use crate::sym::Expr;

/// The first opset in which `Constant` may hold integers.
const INTEGER_CONSTANTS: i64 = 9;

pub(crate) fn fold_shapes(subject: Subject) -> Result<Edited> {
    let computation = subject.computation;
    let mut revision = Revision::of(subject);
    let (graph, analysis) = (&*computation.graph, at_every_size(computation)?);
    let doubtful = doubtful(&analysis);
    let certain = |value: ValueId| Some(&*analysis.facts[value]).filter(|_| !doubtful.contains(&value));
    match graph.conventions().plain_numbers {
        true => {
            for (node, _) in graph.nodes.iter() {
                revision.graph[node].rewrite(&|leaf| literal(certain(leaf.as_value()?)?))?;
            }
            revision.graph.sort_as(graph);
        }
        false => make_constants(&mut revision.graph, &analysis, &|value| constant(certain(value)?))?,
    }
    drop_unused(&analysis, &Uses::new(graph), &mut revision);
    revision.finish()
}

/// The values whose facts may rest on a condition that the model runs without.
fn doubtful(analysis: &Analysis) -> FxHashSet<ValueId> {
    let symbols: FxHashSet<&str> = analysis.assumed().flat_map(Expr::symbols).map(|symbol| symbol.name()).collect();
    let mut found = FxHashSet::default();
    if symbols.is_empty() {
        return found;
    }
    let has_one =
        |&input: &ValueId| analysis.facts[input].symbols().iter().any(|symbol| symbols.contains(symbol.name()));
    // A guard names only the first node that needed it. One that reads sizes or picks among them needs none.
    let graph = &*analysis.graph;
    let picks = |node: NodeId| {
        let index = graph[node].inputs.get(1).filter(|_| graph.op(node).is_called("Gather"));
        index.is_some_and(|index| !has_one(index)) && analysis.facts[graph[node].inputs[0]].static_shape().is_some()
    };
    let may_need =
        |node: NodeId| !analysis.effects[node].metadata_only && graph[node].inputs.iter().any(has_one) && !picks(node);
    spread(graph, &mut found, &may_need);
    found
}

fn literal(fact: &Fact) -> Option<Arg> {
    let number = Some(fact).filter(|fact| fact.kind == ValueKind::Scalar)?.item();
    match fact.dtype? {
        DType::Bool => number.as_bool().map(Arg::Bool),
        DType::Int64 => number.as_int().map(Arg::Int),
        _ => number.as_f64().map(Arg::Float),
    }
}

/// Floats are left alone, since the rules do not round as a kernel does.
fn constant(fact: &Fact) -> Option<Tensor> {
    let dtype =
        fact.dtype.filter(|dtype| fact.is_tensor() && [DType::Int64, DType::Int32, DType::Bool].contains(dtype))?;
    let (shape, contents, mut bytes) = (fact.static_shape()?, fact.contents()?, Vec::new());
    for element in contents.iter() {
        match (dtype, element.as_int()?) {
            (DType::Bool, number) => bytes.push(u8::from(number != 0)),
            (DType::Int32, number) => bytes.extend(i32::try_from(number).ok()?.to_le_bytes()),
            (_, number) => bytes.extend(number.to_le_bytes()),
        }
    }
    Tensor::from_bytes(dtype, &shape, bytes).ok()
}

/// Puts one `Constant` for each result in the place of every node whose results are all constant.
fn make_constants(draft: &mut Draft, analysis: &Analysis, constant: &dyn Fn(ValueId) -> Option<Tensor>) -> Result<()> {
    let graph = &*analysis.graph;
    let version = graph.ops.iter().find(|(_, op)| op.domain.is_empty()).map_or(INTEGER_CONSTANTS, |(_, op)| op.version);
    let op = draft.operator(&OpName::new("", "Constant", version))?;
    let mut replaced: FxHashMap<NodeId, Vec<NodeId>> = FxHashMap::default();
    for (id, node) in graph.nodes.iter().filter(|(id, _)| is_pure(&analysis.effects[*id])) {
        let tensors: Option<Vec<_>> = node.results().map(|result| constant(result).zip(Some(result))).collect();
        for (tensor, result) in tensors.into_iter().flatten().filter(|_| !graph.op(id).is_called("Constant")) {
            let value = Argument { name: "value".into(), arg: Arg::Tensor(Arc::new(tensor)), keyword: true };
            let (arguments, outputs) = ([value].into(), [Some(result)].into_iter().collect());
            let name = node.name.clone().filter(|_| node.outputs.len() == 1);
            let new = draft.nodes.push(DraftNode {
                op,
                name,
                arguments,
                outputs,
                origin: None,
                metadata: node.metadata.clone(),
            })?;
            replaced.entry(id).or_default().push(new);
        }
    }
    for (id, block) in graph.blocks.iter() {
        let nodes =
            block.sorted.iter().flat_map(|node| replaced.get(node).map_or(std::slice::from_ref(node), |new| new));
        draft.blocks[id].nodes = nodes.copied().collect();
    }
    Ok(())
}
