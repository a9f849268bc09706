//! Sequences that a loop only appends to. Such a sequence lies in the loop's result from the start: each trip copies its
//! new members behind the old ones, which stay where they are, so the body needs no memory for it.

use rustc_hash::FxHashMap;

use crate::ir::{Arg, BlockId, Graph, Node, NodeId, ValueId};

/// The values that one carried sequence is in turn during a trip.
#[derive(Default)]
pub(super) struct Appends {
    /// Each with the value that it continues.
    pub links: Vec<(ValueId, ValueId)>,
    /// How often the appending itself uses each value.
    uses: FxHashMap<ValueId, usize>,
    grows: bool,
}

fn positional(node: &Node, index: usize) -> Option<ValueId> {
    node.arguments.get(index).filter(|argument| !argument.keyword)?.arg.as_value()
}

fn subgraph(node: &Node, name: &str) -> Option<BlockId> {
    let named = node.arguments.iter().find(|argument| &*argument.name == name)?;
    if let Arg::Graph(block) = named.arg { Some(block) } else { None }
}

impl Appends {
    /// Those of a Loop's carried value at `index`, if it is such a sequence.
    pub(super) fn find(graph: &Graph, body: BlockId, index: usize) -> Option<Self> {
        let mut appends = Self::default();
        appends.through_loop(graph, body, index)?;
        appends.grows.then_some(appends)
    }

    /// Whether the body does nothing else with the sequence, and so need not know what earlier trips have put there.
    pub(super) fn is_unread(&self, graph: &Graph, body: BlockId) -> bool {
        let mut left = self.uses.clone();
        let mut open = vec![body];
        while let Some(block) = open.pop() {
            let nodes = graph[block].nodes.iter().map(|&node| &graph[node]);
            open.extend(nodes.clone().flat_map(|node| node.subgraphs.iter().copied()));
            let arguments = nodes.flat_map(|node| &node.arguments).flat_map(|argument| argument.arg.values());
            for value in arguments.chain(graph[block].output_values()) {
                match left.get_mut(&value) {
                    Some(0) => return false,
                    Some(count) => *count -= 1,
                    None => {}
                }
            }
        }
        true
    }

    fn through_loop(&mut self, graph: &Graph, body: BlockId, index: usize) -> Option<()> {
        let start = self.back_from(graph, body, index + 1)?;
        (Some(start) == graph[body].inputs.get(index + 2)?.as_value()).then_some(())
    }

    /// Follows an output of a block back to the input or the outer value that it continues.
    fn back_from(&mut self, graph: &Graph, block: BlockId, output: usize) -> Option<ValueId> {
        let mut value = graph[block].outputs.get(output)?.as_value()?;
        *self.uses.entry(value).or_default() += 1;
        while let Some(node) = graph[value].producer.filter(|_| graph[value].block == block) {
            let base = self.base_of(graph, node, value)?;
            self.links.push((value, base));
            value = base;
        }
        Some(value)
    }

    fn base_of(&mut self, graph: &Graph, id: NodeId, result: ValueId) -> Option<ValueId> {
        let node = &graph[id];
        let index = node.outputs.iter().position(|output| *output == Some(result))?;
        let base = match &*Some(graph.op(id)).filter(|op| op.domain.is_empty())?.name {
            "Identity" => positional(node, 0)?,
            "SequenceInsert" if positional(node, 2).is_none() => {
                self.grows = true;
                positional(node, 0)?
            }
            "Loop" => {
                self.through_loop(graph, subgraph(node, "body")?, index)?;
                positional(node, index + 2)?
            }
            "If" => {
                let then = self.back_from(graph, subgraph(node, "then_branch")?, index)?;
                let otherwise = self.back_from(graph, subgraph(node, "else_branch")?, index)?;
                return (then == otherwise).then_some(then);
            }
            _ => return None,
        };
        *self.uses.entry(base).or_default() += 1;
        Some(base)
    }
}
