//! A graph, node by node. A call that fails changes nothing.
//!
//! The inferred facts serve the caller alone and are not written into the graph, so the model is analysed by the rules at
//! each size that it is planned for.

mod node;

use std::ops::RangeInclusive;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::copy::{Assumed, copy};
use super::overload::Overloads;
use super::sizes::Sizes;
use super::{Draft, Subject, disagree, operand};
use crate::error::{Result, ensure, err};
use crate::format::{Format, Loaded, Program};
use crate::ir::{
    Arg, Argument, BlockId, Contents, DType, Dialect, Fact, Graph, GraphBuilder, InputRole, OpId, OpName, OutputRole,
    Signature, Spec, Storage, Tensor, Value, ValueId, Weight, WeightKind,
};
use crate::limits::Limits;
use crate::ops::{Conventions, Operator, Registry};
use crate::sym::{Expr, is_identifier};
use crate::table::Table;

/// A node for [`Builder::call`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct NodeSpec {
    /// `aten.add.Tensor`, `Add` or `com.microsoft.Gelu`. The overload may be left out where the arguments decide it.
    pub op: String,
    /// How many results it has.
    pub outputs: usize,
    /// A name for each result, or none to have them made up.
    pub names: Vec<String>,
    /// A fact for each result, or none. They count where the operator's rule leaves a result unknown.
    pub facts: Vec<Fact>,
    pub(super) arguments: Vec<Argument>,
}

impl NodeSpec {
    /// A call with one result and no arguments yet.
    pub fn new(op: &str) -> Self {
        Self { op: op.into(), outputs: 1, names: Vec::new(), facts: Vec::new(), arguments: Vec::new() }
    }

    /// The next positional argument. A tensor becomes a constant of the model.
    #[must_use]
    pub fn arg(self, arg: Arg) -> Self {
        self.keyword("", arg)
    }

    /// An argument by name, or an ONNX attribute.
    #[must_use]
    pub fn keyword(mut self, name: &str, arg: Arg) -> Self {
        self.arguments.push(Argument { name: name.into(), arg, keyword: !name.is_empty() });
        self
    }
}

/// Builds a [`Model`](crate::Model), and infers each node's shapes as it is added. Every name is unique in the whole model.
///
/// ```
/// use tensorplan::edit::{Builder, NodeSpec};
/// use tensorplan::{Arg, Bindings, DType, Expr, Fact, PlanOptions};
///
/// let mut builder = Builder::aten();
/// let x = builder.input("x", &Fact::tensor(DType::Float32, [Expr::symbol("n"), 8.into()]))?;
/// let y = builder.call(NodeSpec::new("aten.cat").arg(Arg::List([Arg::Value(x), Arg::Value(x)].into())))?;
/// assert_eq!(builder.fact(y[0])?.to_string(), "float32[2*n, 8]");
/// let plan = builder.build(&y)?.plan(&Bindings::new().dim("n", 4), &PlanOptions::default())?;
/// # Ok::<(), tensorplan::Error>(())
/// ```
pub struct Builder {
    pub(super) draft: Draft,
    pub(super) facts: Table<ValueId, Arc<Fact>>,
    pub(super) assumed: Assumed,
    sizes: Sizes,
    /// The blocks under construction, innermost last.
    open: Vec<BlockId>,
    /// The subgraphs that are complete, with the outer values that each reads.
    closed: FxHashMap<BlockId, Vec<ValueId>>,
    pub(super) taken: FxHashSet<Arc<str>>,
    /// The graph that it goes on from, whose top-level names are taken too.
    base: Option<Arc<Graph>>,
    /// For each stem, how many names have been made from it.
    made: FxHashMap<String, usize>,
    /// What each input of the top level is: a weight of some kind, or the caller's.
    kinds: FxHashMap<ValueId, WeightKind>,
    /// The constants that arguments became. The model has those that a node reads.
    lifted: FxHashSet<ValueId>,
    /// Each state with its new value.
    mutations: Vec<(ValueId, ValueId)>,
    /// The version of each ONNX domain.
    opsets: FxHashMap<String, i64>,
    operators: FxHashMap<OpName, (OpId, Arc<Operator>)>,
    overloads: Overloads,
    registry: Registry,
    limits: Limits,
}

impl Builder {
    fn new(dialect: Dialect) -> Self {
        Self {
            draft: Draft::new(dialect),
            facts: Table::default(),
            assumed: Assumed::default(),
            sizes: Sizes::default(),
            open: vec![BlockId::ROOT],
            closed: FxHashMap::default(),
            taken: FxHashSet::default(),
            base: None,
            made: FxHashMap::default(),
            kinds: FxHashMap::default(),
            lifted: FxHashSet::default(),
            mutations: Vec::new(),
            opsets: FxHashMap::default(),
            operators: FxHashMap::default(),
            overloads: Overloads::default(),
            registry: Registry::default(),
            limits: Limits::default(),
        }
    }

    /// One that goes on from a model's graph, for a patch.
    pub(super) fn extending(Subject { computation, .. }: Subject) -> Result<Self> {
        let graph = &*computation.graph;
        let (solution, analysis) = computation.symbolic()?;
        let inner = graph.values.values().iter().filter(|value| value.block != BlockId::ROOT);
        let mut this = Self {
            draft: Draft::of(graph),
            facts: analysis.facts.clone(),
            assumed: computation.assumed.clone(),
            taken: inner.map(|value| value.name.clone()).collect(),
            base: Some(computation.graph.clone()),
            opsets: graph.ops.iter().map(|(_, op)| (op.domain.to_string(), op.version)).collect(),
            registry: computation.registry.clone(),
            limits: computation.limits,
            ..Self::new(graph.dialect)
        };
        this.draft.sort_as(graph);
        this.sizes.narrowed = solution.values.clone();
        this.taken.extend(computation.interface.constants.iter().map(|constant| constant.0.clone()));
        Ok(this)
    }

    /// A graph of PyTorch's operators.
    pub fn aten() -> Self {
        Self::new(Dialect::Aten)
    }

    /// A graph of ONNX operators of that opset. Other domains are at version 1 unless [`Self::import`] says otherwise.
    pub fn onnx(opset: i64) -> Self {
        Self::new(Dialect::Onnx).import("", opset)
    }

    /// Sets the version of an ONNX domain.
    #[must_use]
    pub fn import(mut self, domain: &str, version: i64) -> Self {
        self.opsets.insert(if domain == "ai.onnx" { "" } else { domain }.into(), version);
        self
    }

    /// Sets the caps, for the model too.
    #[must_use]
    pub fn limits(self, limits: Limits) -> Self {
        Self { limits, ..self }
    }

    /// Gives a symbol a range, and the size that plans take where none is given. A dim is never negative.
    ///
    /// # Errors
    /// If an input already uses it, or the example is outside the range.
    pub fn symbol(&mut self, name: &str, range: RangeInclusive<i64>, example: Option<i64>) -> Result<()> {
        self.sizes.describe(name, range, example)
    }

    /// Adds a condition on the inputs' symbols, which is checked whenever sizes are bound.
    ///
    /// # Errors
    /// If it has another symbol, or never holds.
    pub fn guard(&mut self, condition: &Expr) -> Result<()> {
        self.sizes.guard(condition)
    }

    /// Adds a tensor that the caller passes. An ATen tensor without strides is contiguous.
    ///
    /// # Errors
    /// If the name is taken, or the dtype or a dim is unknown.
    pub fn input(&mut self, name: &str, fact: &Fact) -> Result<ValueId> {
        ensure!(fact.is_complete(), Usage, "the input {name:?} needs a dtype and every dim, but is {fact}");
        self.check_free(name)?;
        let fact = self.laid_out(name, self.sizes.of_input(fact)?)?;
        self.sizes.adopt(&fact);
        let value = self.add_input(BlockId::ROOT, name, self.sizes.seen(&fact))?;
        self.draft.values[value].declared = Some(Arc::new(fact));
        Ok(value)
    }

    /// Adds an integer that the caller passes. Its symbol has the same name.
    ///
    /// # Errors
    /// If the name is taken or is no identifier, or the graph is ONNX.
    pub fn int_input(&mut self, name: &str) -> Result<ValueId> {
        ensure!(
            self.conventions().plain_numbers,
            Usage,
            "ONNX has no plain integers; add {name:?} as an int64 tensor without dims"
        );
        ensure!(is_identifier(name), Usage, "{name:?} cannot be the name of a symbol");
        self.input(name, &Fact::scalar(DType::Int64, Expr::symbol(name)))
    }

    /// Adds a weight under its qualified name. Weights whose tensors share a storage are tied.
    ///
    /// # Errors
    /// If the name is taken.
    pub fn weight(&mut self, name: &str, tensor: Tensor, kind: WeightKind) -> Result<ValueId> {
        self.check_free(name)?;
        let (mut declared, tensor) = (Fact::of_tensor(&tensor), Arc::new(tensor));
        if !self.conventions().strided {
            ensure!(declared == declared.clone().contiguous(), Usage, "{name:?} must be row-major in ONNX");
            declared.strides = None;
        }
        let declared = self.laid_out(name, declared)?;
        let constant =
            self.conventions().weights_are_initializers && matches!(kind, WeightKind::Parameter | WeightKind::Constant);
        let is_read = constant && self.limits.check_folded_elements(tensor.numel()).is_ok();
        let contents = is_read.then(|| Contents::Stored(tensor.clone()));
        let id = self.add_input(BlockId::ROOT, name, Fact { contents, ..declared.clone() })?;
        let value = &mut self.draft.values[id];
        (value.declared, value.weight, value.constant) = (Some(Arc::new(declared)), Some(tensor), constant);
        self.kinds.insert(id, kind);
        Ok(id)
    }

    /// Adds a weight that has a shape and no elements, like a meta tensor.
    ///
    /// # Errors
    /// If the name is taken, or the shape is not valid.
    pub fn meta_weight(&mut self, name: &str, dtype: DType, shape: &[i64], kind: WeightKind) -> Result<ValueId> {
        self.weight(name, Tensor::dense(dtype, shape, Storage::absent("it was built without any"))?, kind)
    }

    /// Adds a node to the innermost open subgraph, and gives its results.
    ///
    /// # Errors
    /// If shapes cannot agree, an argument does not fit the operator or is out of scope, or a name is taken.
    pub fn call(&mut self, node: NodeSpec) -> Result<Vec<ValueId>> {
        let inputs = self.draft[BlockId::ROOT].inputs.len();
        self.add_node(node).inspect_err(|_| {
            for constant in self.draft.blocks[BlockId::ROOT].inputs.drain(inputs..).filter_map(|arg| arg.as_value()) {
                self.taken.remove(&self.draft.values[constant].name);
            }
        })
    }

    /// Opens a subgraph and gives its inputs. Their facts serve to check its nodes as they are added; the node that runs
    /// it decides what they really are.
    ///
    /// # Errors
    /// If subgraphs nest too deeply.
    pub fn begin_subgraph(&mut self, name: &str, inputs: &[Fact]) -> Result<Vec<ValueId>> {
        self.limits.check_nesting_depth(self.open.len())?;
        let facts = inputs.iter().map(|fact| self.laid_out(name, self.sizes.seen(fact))).collect::<Result<Vec<_>>>()?;
        let block = self.draft.add_block(name)?;
        self.open.push(block);
        let add = |fact| {
            let name = self.make_names("arg", 1).concat();
            self.add_input(block, &name, fact)
        };
        facts.into_iter().map(add).collect()
    }

    /// Closes the innermost subgraph, for nodes to take as [`Arg::Graph`].
    ///
    /// # Errors
    /// If none is open, or an output is out of scope.
    pub fn end_subgraph(&mut self, outputs: &[ValueId]) -> Result<BlockId> {
        let id = self.current();
        ensure!(id != BlockId::ROOT, Usage, "no subgraph is open");
        outputs.iter().try_for_each(|&output| self.check_visible(output))?;
        let read = self.draft[id].nodes.iter().flat_map(|&node| self.reads(&self.draft[node])).chain(outputs.to_vec());
        let mut captures: Vec<_> = read.filter(|&value| self.draft[value].block != id).collect();
        captures.sort_unstable();
        captures.dedup();
        self.closed.insert(id, captures);
        self.draft[id].outputs = outputs.iter().copied().map(Arg::Value).collect();
        self.open.pop();
        Ok(id)
    }

    /// Drops the innermost subgraph with its nodes.
    pub fn abandon_subgraph(&mut self) {
        if let Some(block) = self.open.pop_if(|block| *block != BlockId::ROOT) {
            let results = self.draft[block].nodes.iter().flat_map(|&node| self.draft[node].results());
            for value in self.draft[block].inputs.iter().filter_map(Arg::as_value).chain(results) {
                self.taken.remove(&self.draft[value].name);
            }
        }
    }

    /// Declares that after each run a weight or an input holds a new value.
    ///
    /// # Errors
    /// If the two differ in dtype or shape, or `state` already has a new value or is a constant.
    pub fn mutate(&mut self, state: ValueId, new_value: ValueId) -> Result<()> {
        ensure!(self.current() == BlockId::ROOT, Usage, "a mutation cannot be declared inside a subgraph");
        [state, new_value].into_iter().try_for_each(|value| self.check_visible(value))?;
        let (Value { name, producer, constant, .. }, old, new) =
            (&self.draft[state], &self.facts[state], &self.facts[new_value]);
        ensure!(producer.is_none() && old.is_tensor(), Usage, "{name:?} is neither a weight nor a tensor input");
        let constant = *constant || self.kinds.get(&state) == Some(&WeightKind::Constant);
        ensure!(!constant, Usage, "{name:?} is a constant; add it as a buffer");
        ensure!(self.mutations.iter().all(|pair| pair.0 != state), Usage, "{name:?} already has a new value");
        ensure!(!disagree(old, new), Shape, "{name} is {old}, so its new value cannot be {new}");
        self.mutations.push((state, new_value));
        Ok(())
    }

    /// What is known of a value, for dims from 1 up.
    ///
    /// # Errors
    /// If the value is not this builder's.
    pub fn fact(&self, value: ValueId) -> Result<&Fact> {
        self.value(value).map(|_| &*self.facts[value])
    }

    /// A value's name and weight.
    ///
    /// # Errors
    /// If the value is not this builder's.
    pub fn value(&self, value: ValueId) -> Result<&Value> {
        self.draft.values.get(value).ok_or_else(|| err!(Usage, "the value is not this builder's"))
    }

    /// What a reader would give for the nodes so far, with the facts that the user has set and the caps.
    pub(crate) fn parts(&self, outputs: &[ValueId]) -> Result<(Loaded, Assumed, Limits)> {
        ensure!(self.current() == BlockId::ROOT, Usage, "a subgraph is still open");
        outputs.iter().try_for_each(|&output| self.check_visible(output))?;
        let name = |value: ValueId| self.draft[value].name.clone();
        let stands = |value: ValueId| operand(&self.draft[value], &self.facts[value]);
        let root = &self.draft[BlockId::ROOT];
        let read = root.nodes.iter().flat_map(|&node| self.reads(&self.draft[node]));
        let read: FxHashSet<_> = read.filter(|value| self.lifted.contains(value)).collect();
        let given = root
            .inputs
            .iter()
            .filter_map(Arg::as_value)
            .filter(|value| !self.lifted.contains(value) || read.contains(value));
        let given: Vec<_> = given.collect();
        let inputs = given.iter().map(|&value| Spec {
            role: self.kinds.get(&value).map_or(InputRole::User, |&kind| InputRole::Weight(kind, name(value))),
            operand: stands(value),
        });
        let mutations = self.mutations.iter().map(|&(state, new_value)| match self.kinds.get(&state) {
            None => (OutputRole::UserInputMutation(name(state)), new_value),
            Some(WeightKind::Parameter) => (OutputRole::ParameterMutation(name(state)), new_value),
            Some(_) => (OutputRole::BufferMutation(name(state)), new_value),
        });
        let outputs: Vec<_> = mutations.chain(outputs.iter().map(|&output| (OutputRole::User, output))).collect();
        let specs = outputs.iter().map(|(role, value)| Spec { role: role.clone(), operand: stands(*value) });
        let signature = Signature::new(inputs.collect(), specs.collect());
        let weights = given.iter().filter_map(|&value| {
            Some((name(value), Weight { kind: *self.kinds.get(&value)?, tensor: self.draft[value].weight.clone()? }))
        });
        let returned: Vec<_> = outputs.iter().map(|output| Arg::Value(output.1)).collect();
        let copied = copy(
            &self.draft,
            &Vec::from_iter(given.iter().copied().map(Arg::Value)),
            &returned,
            &self.assumed,
            &self.limits,
        )?;
        let (symbols, guards) = (self.sizes.symbols(), self.sizes.guards.clone());
        let program = Program { graph: copied.graph, signature, symbols, guards };
        let format = if self.draft.dialect == Dialect::Aten { Format::Pt2 } else { Format::Onnx };
        Ok((Loaded::new(format, Some(program), weights.collect()), copied.assumed, self.limits))
    }

    fn conventions(&self) -> &'static Conventions {
        self.draft.dialect.conventions()
    }

    fn current(&self) -> BlockId {
        self.open.last().copied().unwrap_or(BlockId::ROOT)
    }

    fn is_taken(&self, name: &str) -> bool {
        self.taken.contains(name) || self.base.as_ref().is_some_and(|graph| graph.root().find(name).is_some())
    }

    fn check_free(&self, name: &str) -> Result<()> {
        ensure!(!name.is_empty(), Usage, "a name cannot be empty");
        ensure!(!self.is_taken(name), Graph, "{name:?} is defined twice");
        Ok(())
    }

    fn check_visible(&self, value: ValueId) -> Result<()> {
        let Value { name, block, .. } = self.value(value)?;
        ensure!(self.open.contains(block), Graph, "{name:?} belongs to a subgraph that is closed");
        let captured = !self.conventions().subgraphs_capture && *block != self.current();
        ensure!(!captured, Graph, "an ATen subgraph sees only its own inputs: pass {name:?} as an operand");
        Ok(())
    }

    /// A user's fact with the layout that the dialect expects.
    fn laid_out(&self, name: &str, mut fact: Fact) -> Result<Fact> {
        if !self.conventions().strided {
            ensure!(fact.strides.is_none(), Usage, "{name:?} cannot have strides: ONNX tensors are row-major");
            fact.offset = Expr::UNKNOWN;
        } else if fact.is_tensor() && fact.strides.is_none() {
            fact = fact.contiguous();
        }
        let mut checker = GraphBuilder::new(self.draft.dialect, &self.limits);
        let value = checker.define(name)?;
        checker.declare(value, Arc::new(fact.clone())).map(|()| fact)
    }

    /// Free names such as `add`, `add_1`.
    fn make_names(&mut self, stem: &str, count: usize) -> Vec<Arc<str>> {
        let name = |number: usize| Arc::<str>::from(if number == 0 { stem.into() } else { format!("{stem}_{number}") });
        let from = self.made.get(stem).copied().unwrap_or(0);
        let first = (from..).find(|&number| !self.is_taken(&name(number))).unwrap_or(from);
        self.made.insert(stem.into(), first);
        (first..).map(name).filter(|name| !self.is_taken(name)).take(count).collect()
    }

    fn define(&mut self, block: BlockId, name: Arc<str>, fact: Fact) -> Result<ValueId> {
        self.taken.insert(name.clone());
        self.facts.push(Arc::new(fact))?;
        self.draft.add_value(block, name)
    }

    fn add_input(&mut self, block: BlockId, name: &str, fact: Fact) -> Result<ValueId> {
        let value = self.define(block, name.into(), fact)?;
        self.draft.blocks[block].inputs.push(Arg::Value(value));
        Ok(value)
    }
}
