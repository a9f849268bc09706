//! What a writer is given: a model in the IR's terms, and the file that it came from. A writer copies from that file
//! whatever no edit has touched, so that what the reader had no use for survives.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::{InputSymbol, Loaded};
use crate::ir::{BlockId, Fact, Graph, NodeId, Signature, Table, Value, ValueId};
use crate::limits::Limits;
use crate::sym::Expr;

pub(crate) struct Writing<'a> {
    /// The weights, and the file if there is one.
    pub loaded: &'a Loaded,
    pub graph: &'a Graph,
    pub signature: &'a Signature,
    /// The graph as the file gave it, which origins refer to. A built model has none.
    pub original: Option<&'a Graph>,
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
    pub symbols: Vec<InputSymbol>,
    /// The guards that the file did not have.
    pub new_guards: Vec<&'a Expr>,
    /// Whether the inputs' facts and the guards are still the file's.
    pub same_sizes: bool,
}

impl<'a> Writing<'a> {
    /// The nodes of a block in the order to store them in, which is always a valid one.
    pub(crate) fn order(&self, block: BlockId) -> &[NodeId] {
        self.orders.get(&block).unwrap_or(&self.graph[block].sorted)
    }

    /// What a value was in the file.
    pub(super) fn origin(&self, value: ValueId) -> Option<(ValueId, &'a Value)> {
        let origin = self.graph[value].origin?;
        Some((origin, self.original?.values.get(origin)?))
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
