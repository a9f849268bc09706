//! A model's edits. Each gives a new model, and leaves the one that it began with as it was.

use std::sync::Arc;

use super::Model;
use crate::edit::{self, Batch, Builder, NodeSpec};
use crate::error::Result;
use crate::ir::{Fact, Value, ValueId};
use crate::shapes::Bindings;

/// The result of [`Model::prune`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Pruned {
    /// What is left.
    pub model: Model,
    /// The qualified names of the weights that it does not read, and so no longer has.
    pub unused_weights: Vec<String>,
}

impl Model {
    /// A model whose inputs have these sizes, and those that the guards then imply. All others stay symbolic, and a
    /// relation between them, as from one variable in two shapes, becomes a guard. An input that is given a size loses its default.
    ///
    /// # Errors
    /// If the sizes are outside the model's ranges and guards, shapes cannot agree at them, or one is a range or a bound.
    pub fn fix_sizes(&self, bindings: &Bindings) -> Result<Self> {
        Ok(self.edited(edit::fix_sizes(self.passing(bindings.inputs()).subject()?, bindings)?))
    }

    /// A model without the size arithmetic that is constant, as after [`Self::fix_sizes`]. An ATen number becomes a literal
    /// where it is used, and a small ONNX integer or bool tensor a `Constant` node. Nodes and initializers that served
    /// only those go, and so do assertions that now always hold.
    ///
    /// # Errors
    /// If shapes cannot agree.
    pub fn fold_shapes(&self) -> Result<Self> {
        Ok(self.edited(edit::fold_shapes(self.subject()?)?))
    }

    /// A model that returns these top-level values, in this order, and has only the nodes that they need.
    ///
    /// Those include earlier writes to what a kept node reads, every write to a weight that one reads (the next run depends
    /// on it), random draws before a kept one, and assertions about kept values. The caller's inputs all stay.
    ///
    /// # Errors
    /// If no output is given, there is no such value, or shapes cannot agree.
    pub fn prune(&self, outputs: &[impl AsRef<str>]) -> Result<Pruned> {
        let model = self.edited(edit::prune(self.subject()?, outputs)?);
        let unused = self.weights().iter().filter(|(name, _)| model.weights().get(name).is_none());
        Ok(Pruned { unused_weights: unused.map(|(name, _)| name.into()).collect(), model })
    }

    /// A model in which the value `old`, an input or output too, is called `new`. An ONNX initializer is renamed among the
    /// weights as well; a PyTorch weight keeps its qualified name.
    ///
    /// # Errors
    /// If there is no such value, or the new name is empty or taken.
    pub fn rename(&self, old: &str, new: &str) -> Result<Self> {
        let mut patch = self.patch()?;
        patch.rename(patch.find(old)?, new)?;
        patch.apply()
    }

    /// A model in which every node, subgraph and output that read `old` reads `new`. The node that gives `old` stays, until
    /// [`Self::prune`] drops it. Nodes move down where they now need a later one.
    ///
    /// # Errors
    /// If the two are not provably of one dtype and shape, `new` is out of scope or computed from `old`, a node would have
    /// to move past a write or a random draw that matters to it, or a later node cannot take the layout of `new`.
    pub fn replace_all_uses(&self, old: &str, new: &str) -> Result<Self> {
        let mut patch = self.patch()?;
        patch.replace_all_uses(patch.find(old)?, patch.find(new)?)?;
        patch.apply()
    }

    /// Begins a batch of edits, for which the graph is copied and checked only once.
    ///
    /// # Errors
    /// If shapes cannot agree.
    pub fn patch(&self) -> Result<Patch> {
        Ok(Patch { batch: Batch::new(self.subject()?)?, model: self.clone() })
    }
}

/// A batch of edits to a [`Model`], whose ids it shares. A call that fails changes nothing.
pub struct Patch {
    model: Model,
    batch: Batch,
}

impl Patch {
    /// The value that now has this name, in the model or among the new ones.
    ///
    /// # Errors
    /// If there is none, or several subgraphs have one.
    pub fn find(&self, name: &str) -> Result<ValueId> {
        self.batch.find(self.model.subject()?, name)
    }

    /// A value's name and weight.
    ///
    /// # Errors
    /// If it is neither the model's nor the patch's.
    pub fn value(&self, value: ValueId) -> Result<&Value> {
        self.batch.builder().value(value)
    }

    /// What is known of a value, for dims from 1 up.
    ///
    /// # Errors
    /// As [`Self::value`].
    pub fn fact(&self, value: ValueId) -> Result<&Fact> {
        self.batch.builder().fact(value)
    }

    /// Adds a node to the top level, just after the last of the nodes that it reads from, and gives its results.
    ///
    /// # Errors
    /// As [`Builder::call`], and if an operand is a tensor, which would be a new weight.
    pub fn call(&mut self, node: NodeSpec) -> Result<Vec<ValueId>> {
        self.batch.call(node)
    }

    /// As [`Model::replace_all_uses`]. The nodes that the patch adds keep reading what they were given.
    ///
    /// # Errors
    /// If the two differ in dtype or shape, or `old` is replaced already.
    pub fn replace_all_uses(&mut self, old: ValueId, new: ValueId) -> Result<()> {
        self.batch.redirect(self.model.subject()?, old, new)
    }

    /// As [`Model::rename`].
    ///
    /// # Errors
    /// If the name is empty or taken.
    pub fn rename(&mut self, value: ValueId, name: &str) -> Result<()> {
        self.batch.rename(self.model.subject()?, value, name)
    }

    /// The model with all its edits.
    ///
    /// # Errors
    /// If together they make a cycle, put a value out of scope, or move a node past a write or random draw that matters
    /// to it.
    pub fn apply(self) -> Result<Model> {
        Ok(self.model.edited(self.batch.apply(self.model.subject()?)?))
    }
}

impl Builder {
    /// A model of the nodes so far. Its outputs are the declared mutations and then these. The builder can go on.
    ///
    /// # Errors
    /// If a subgraph is open, an output is out of scope, or the guards leave no size at which shapes agree.
    pub fn build(&self, outputs: &[ValueId]) -> Result<Model> {
        let (loaded, assumed, limits) = self.parts(outputs)?;
        let mut model = Model::new(loaded, None, limits);
        let mut computation = model.computation()?.fork();
        computation.assumed = assumed;
        computation.symbolic()?;
        model.computation = Some(Arc::new(computation));
        Ok(model)
    }
}
