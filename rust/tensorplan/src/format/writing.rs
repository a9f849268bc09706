//! What a writer is given: a model in the IR's terms, and the file that it came from. A writer copies from that file
//! whatever no edit has touched, so that what the reader had no use for survives.

use std::sync::Arc;

use indexmap::IndexMap;
use rustc_hash::FxHashMap;

use super::{InputSymbol, Loaded};
use crate::ir::{Arg, BlockId, Fact, Graph, Node, NodeId, Signature, Value, ValueId};
use crate::limits::Limits;
use crate::sym::Expr;
use crate::table::Table;

/// The symbols of the inputs, by name.
pub(crate) type Symbols = IndexMap<Arc<str>, InputSymbol>;

pub(crate) struct Writing<'a> {
    /// The weights, and the file if there is one.
    pub loaded: &'a Loaded,
    pub graph: &'a Graph,
    pub signature: &'a Signature,
    /// The graph as the file gave it, which origins refer to. A built model has none.
    pub original: Option<&'a Graph>,
    pub original_signature: Option<&'a Signature>,
    /// Absent if the model is as the file gave it. Such a model is saved even if its shapes cannot agree.
    pub changes: Option<Changes<'a>>,
    /// The order that a plan gives the nodes of a block.
    pub orders: FxHashMap<BlockId, Vec<NodeId>>,
    pub limits: &'a Limits,
}

/// What is known of a model that was edited or built.
pub(crate) struct Changes<'a> {
    /// For sizes from 1 up, with the guards' equalities solved.
    pub facts: &'a Table<ValueId, Arc<Fact>>,
    /// What each input symbol stands for in `facts`.
    pub solved: FxHashMap<Arc<str>, Expr>,
    /// The facts of the caller's inputs.
    pub inputs: FxHashMap<ValueId, &'a Fact>,
    /// The facts that the user has set.
    pub assumed: &'a FxHashMap<ValueId, Fact>,
    pub symbols: Symbols,
    /// The guards that the file did not have.
    pub new_guards: Vec<&'a Expr>,
    pub has_guards: bool,
    /// Whether the inputs' facts and the guards are still the file's.
    pub same_sizes: bool,
    /// Whether the inputs that the model was exported with still have the sizes that it takes.
    pub same_example: bool,
}

impl<'a> Writing<'a> {
    /// The nodes of a block in the order to store them in, which is always a valid one.
    pub(crate) fn order(&self, block: BlockId) -> &[NodeId] {
        self.orders.get(&block).unwrap_or(&self.graph[block].sorted)
    }

    /// Whether the graph would be written just as the file has it.
    pub(super) fn is_untouched(&self) -> bool {
        self.changes.is_none() && self.graph.blocks.iter().all(|(id, block)| self.order(id) == block.nodes)
    }

    /// What a value was in the file.
    pub(super) fn origin(&self, value: ValueId) -> Option<(ValueId, &'a Value)> {
        let origin = self.graph[value].origin?;
        Some((origin, self.original?.values.get(origin)?))
    }

    /// Whether a value is of the file, and is still tied to the tensor that it was there, if any.
    pub(super) fn keeps_weight(&self, value: ValueId) -> bool {
        self.origin(value).is_some_and(|(_, original)| original.weight == self.graph[value].weight)
    }

    /// Whether a value is of the file, and is still declared as it was there.
    pub(super) fn keeps_declaration(&self, value: ValueId) -> bool {
        self.origin(value).is_some_and(|(_, original)| original.declared == self.graph[value].declared)
    }

    /// What a node was in the file.
    pub(super) fn node_origin(&self, node: NodeId) -> Option<(NodeId, &'a Node)> {
        let origin = self.graph[node].origin?;
        Some((origin, self.original?.nodes.get(origin)?))
    }

    /// Whether an argument would be written as one of the file's graph was.
    pub(super) fn is_same(&self, now: &Arg, before: &Arg) -> bool {
        self.original.is_some_and(|original| Comparison { graph: self.graph, original }.same_arg(now, before))
    }
}

impl Changes<'_> {
    /// An expression over the input symbols, as `facts` would have it.
    pub(super) fn solve(&self, expr: &Expr) -> Expr {
        expr.substitute(&|symbol| self.solved.get(&symbol.name).filter(|_| !symbol.is_data_dependent()).cloned())
    }

    /// Whether what the file says of a value's dtype and shape holds, as far as the analysis can tell.
    pub(super) fn bears_out(&self, value: ValueId, declared: &Fact) -> bool {
        let found = &self.facts[value];
        let is_fixed = |dim: &Expr| dim.is_known() && !dim.is_data_dependent();
        let agree = |(said, dim): (&Expr, &Expr)| {
            let said = self.solve(said);
            !is_fixed(&said) || !is_fixed(dim) || said == *dim || said.proves_equal(dim) == Some(true)
        };
        let same_dims = |(said, dims): (&[Expr], &[Expr])| said.len() == dims.len() && said.iter().zip(dims).all(agree);
        declared.dtype.zip(found.dtype).is_none_or(|(said, dtype)| said == dtype)
            && declared.shape().zip(found.shape()).is_none_or(same_dims)
    }
}

pub(super) fn blocks_in(arg: &Arg) -> Vec<BlockId> {
    let mut blocks = Vec::new();
    arg.for_each_leaf(&mut |leaf| {
        if let Arg::Graph(block) = leaf {
            blocks.push(*block);
        }
    });
    blocks
}

/// Compares parts of a graph with what they were in the file.
struct Comparison<'a> {
    graph: &'a Graph,
    original: &'a Graph,
}

impl Comparison<'_> {
    fn same_arg(&self, now: &Arg, before: &Arg) -> bool {
        match (now, before) {
            (Arg::Value(now), Arg::Value(before)) => self.same_value(*now, *before),
            (Arg::Graph(now), Arg::Graph(before)) => self.same_block(*now, *before),
            (Arg::List(now), Arg::List(before)) => self.same_args(now, before),
            (Arg::Float(now), Arg::Float(before)) => now.to_bits() == before.to_bits(),
            _ => now == before,
        }
    }

    fn same_args(&self, now: &[Arg], before: &[Arg]) -> bool {
        pairwise(now, before, |now, before| self.same_arg(now, before))
    }

    fn same_value(&self, now: ValueId, before: ValueId) -> bool {
        let value = &self.graph[now];
        let original = &self.original[before];
        value.name == original.name && value.weight == original.weight
    }

    fn same_block(&self, now: BlockId, before: BlockId) -> bool {
        let now = &self.graph[now];
        let before = &self.original[before];
        self.same_args(&now.inputs, &before.inputs)
            && self.same_args(&now.outputs, &before.outputs)
            && pairwise(&now.constants, &before.constants, |now, before| self.same_value(*now, *before))
            && pairwise(&now.sorted, &before.sorted, |&now, &before| {
                self.graph[now].origin == Some(before) && self.same_node(&self.graph[now], &self.original[before])
            })
    }

    fn same_node(&self, now: &Node, before: &Node) -> bool {
        let same_output = |now: &Option<ValueId>, before: &Option<ValueId>| match (now, before) {
            (Some(now), Some(before)) => self.same_value(*now, *before),
            _ => now.is_none() && before.is_none(),
        };
        pairwise(&now.outputs, &before.outputs, same_output)
            && pairwise(&now.arguments, &before.arguments, |now, before| {
                now.name == before.name && self.same_arg(&now.arg, &before.arg)
            })
    }
}

fn pairwise<T>(a: &[T], b: &[T], same: impl Fn(&T, &T) -> bool) -> bool {
    a.len() == b.len() && a.iter().zip(b).all(|(a, b)| same(a, b))
}
