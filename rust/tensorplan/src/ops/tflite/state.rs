//! Variables and subgraphs. The reader makes each resource variable an input of the graph, and a handle is a view of
//! it, so its readers and writers keep their order as those of any other storage do.

use crate::ir::{Arg, Fact, ValueId, ValueKind};
use crate::ops::{Alias, Context, Operand, Outcome};

pub(super) fn handle(cx: &mut Context) -> Outcome {
    let variable = cx.value("variable")?;
    cx.set(0, Fact::of_kind(ValueKind::Opaque));
    cx.set_alias(0, Alias::View(variable));
    Ok(())
}

/// The basic kernel has five inputs and the full one twenty or more.
pub(super) fn lstm(cx: &mut Context) -> Outcome {
    let positions = if cx.positional().count() == 5 { [3, 4] } else { [18, 19] };
    cx.effects.writes = positions.into_iter().filter_map(|position: usize| cx.arg(position).as_value()).collect();
    Ok(())
}

/// The runtime copies operands into a subgraph's own tensors and copies its results back, so only handles are shared.
pub(super) fn call(cx: &mut Context) -> Outcome {
    let skipped = usize::from(&*cx.op().name == "IF");
    let copied = |arg: &Arg| Operand { memory: None, ..cx.operand(arg) };
    let operands: Vec<_> = cx.positional().skip(skipped).map(copied).collect();
    for &block in &cx.node.subgraphs {
        cx.run(block, &operands, false)?;
    }
    // A handle that goes in or comes out may be that of any variable in reach.
    let graph = cx.graph;
    let is_handle = |value: &ValueId| graph[*value].declared.as_ref().is_some_and(|fact| !fact.is_tensor());
    let handles = cx.node.inputs.iter().copied().filter(is_handle);
    let captured = cx.node.subgraphs.iter().flat_map(|&block| graph[block].captures()).copied();
    let variables: Box<[ValueId]> = handles.chain(captured).collect();
    cx.effects.writes = variables[..].into();
    for (index, output) in cx.node.outputs.iter().enumerate() {
        if output.as_ref().is_some_and(is_handle) {
            cx.set_alias(index, Alias::Maybe(variables.clone()));
        }
    }
    Ok(())
}
