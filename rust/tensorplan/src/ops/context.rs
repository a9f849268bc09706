//! What a shape rule sees and fills in: one node, the facts of its inputs, its results and its effects.
//!
//! Results start unknown and effects at the most that the operator can have, so a rule that stops early is safe.
//! Rules run on symbolic and on plain sizes alike. A dim may be `Expr::UNKNOWN`; it gets a name afterwards.

use std::cell::Cell;
use std::sync::Arc;

use smallvec::SmallVec;

use super::{Alias, Aliasing, Effects, Operator, Stake, is_row_major};
use crate::error::{Error, Result, err};
use crate::ir::{Arg, BlockId, DType, Dims, Fact, Graph, Node, NodeId, OpName, ValueId, ValueKind};
use crate::limits::Limits;
use crate::sym::{Counter, Expr};

/// Why a rule went no further. What it had set by then stands.
#[derive(Debug)]
pub(crate) enum Stop {
    /// Something that it needs is not known.
    Unknown,
    /// The node cannot run. The node's name is added on the way out.
    Fault(Error),
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Fault(error)
    }
}

pub(crate) type Outcome<T = ()> = Result<T, Stop>;

/// Names an argument: by the parameter's position, or by its name.
pub(crate) trait Key: Copy + std::fmt::Debug {
    fn find<'a>(self, node: &'a Node, operator: &'a Operator) -> Option<&'a Arg>;
}

impl Key for usize {
    fn find<'a>(self, node: &'a Node, operator: &'a Operator) -> Option<&'a Arg> {
        let param = operator.params.get(self);
        let by_name = || node.arguments.iter().find(|argument| Some(&argument.name) == param.map(|param| &param.name));
        let fits = |name: &Arc<str>| name.is_empty() || operator.params.is_empty();
        let given =
            node.arguments.get(self).filter(|argument| !argument.keyword && fits(&argument.name)).or_else(by_name);
        given.map(|argument| &argument.arg).or(param.map(|param| &param.default))
    }
}

impl Key for &str {
    fn find<'a>(self, node: &'a Node, operator: &'a Operator) -> Option<&'a Arg> {
        let given = node.arguments.iter().find(|argument| *argument.name == *self).map(|argument| &argument.arg);
        given.or_else(|| operator.params.iter().position(|param| *param.name == *self)?.find(node, operator))
    }
}

/// What a subgraph gets as one input.
#[derive(Clone, Debug)]
pub(crate) struct Operand {
    pub fact: Arc<Fact>,
    /// The outer value whose memory it is. Without one it gets room in the node's scratch, as a loop's carried value does.
    pub memory: Option<ValueId>,
}

/// One output of a subgraph, in the terms of the graph around it.
#[derive(Clone, Debug)]
pub(crate) struct Returned {
    pub fact: Arc<Fact>,
    pub alias: Alias,
    /// The positions of the operands without `memory` that it may be a view of.
    pub passes: Vec<usize>,
}

/// Shapes by the name of a computation and its two operands.
pub(crate) type WorkedOut = rustc_hash::FxHashMap<(&'static str, [Dims; 2]), Dims>;

/// The analysis that a rule runs in.
pub(crate) trait Host {
    fn fact(&self, value: ValueId) -> Arc<Fact>;
    fn alias(&self, value: ValueId) -> Option<&Alias>;
    fn limits(&self) -> &Limits;
    /// Keeps a condition of the current node.
    fn rely_on(&mut self, condition: Expr, stake: Stake);
    fn exact_if(&mut self, condition: Expr) {
        self.rely_on(condition, Stake::Detail);
    }
    fn proves(&mut self, condition: &Expr) -> bool;
    /// What [`Context::once`] has worked out, if the current node's conditions hold for all that follow it.
    fn worked_out(&mut self) -> Option<&mut WorkedOut>;
    /// Whether the value may follow from a view that a plan makes a copy of.
    fn follows_copy(&self, value: ValueId) -> bool;
    /// Warns with `message`, if there turn out to be sizes at which `differ` holds, and once for each `cause`.
    fn dispute(&mut self, differ: Expr, cause: String, message: String);
    fn warn(&mut self, node: NodeId, message: String);
    fn data_symbol(&mut self, least: Expr, most: Expr) -> Expr;
    fn extremes(&self, size: &Expr) -> [Expr; 2];
    fn counters(&mut self) -> &mut Vec<Counter>;
    fn set_inner_alias(&mut self, value: ValueId, alias: Alias);
    fn lookup(&self, op: &OpName) -> Arc<Operator>;
    fn autocast(&mut self) -> &mut Option<DType>;
    /// Analyses a subgraph, and adds its writes, random draws and assertions to `effects`.
    fn run(
        &mut self,
        block: BlockId,
        operands: &[Operand],
        always: bool,
        effects: &mut Effects,
    ) -> Result<Vec<Returned>>;
}

pub(crate) struct Context<'a> {
    pub graph: &'a Graph,
    pub node: &'a Node,
    pub operator: &'a Operator,
    /// One for each output of the node.
    pub results: SmallVec<[Fact; 1]>,
    pub effects: Effects,
    /// Whether the rule asked for a list whose length is not known.
    lacked_list: Cell<bool>,
    id: NodeId,
    host: &'a mut dyn Host,
}

impl<'a> Context<'a> {
    /// `node` is that of `id`, or one made up to describe a call that it wraps.
    pub(crate) fn new(
        graph: &'a Graph,
        id: NodeId,
        node: &'a Node,
        operator: &'a Operator,
        host: &'a mut dyn Host,
    ) -> Self {
        let values = |position: usize| position.find(node, operator).map(Arg::values).unwrap_or_default();
        let in_memory = || node.inputs.iter().copied().filter(|&input| host.fact(input).kind != ValueKind::Scalar);
        let alias = |index: usize| match operator.results.get(index).or(operator.results.last()) {
            None | Some(Aliasing::Fresh) => Alias::Fresh,
            Some(Aliasing::Constant) => Alias::Constant,
            Some(Aliasing::Any) => Alias::Maybe(in_memory().collect()),
            Some(&Aliasing::MaybeView(position)) => Alias::Maybe(values(position)[..].into()),
            Some(&Aliasing::View(position)) => match &values(position)[..] {
                [] => Alias::Fresh,
                [base] => Alias::View(*base),
                bases if bases.len() == node.outputs.len() => Alias::View(bases[index]),
                bases => Alias::Maybe(bases.into()),
            },
        };
        let effects = Effects {
            aliases: (0..node.outputs.len()).map(alias).collect(),
            writes: match operator.known {
                true => operator.writes.iter().flat_map(|&position| values(position)).collect(),
                false => in_memory().collect(),
            },
            runs: SmallVec::new(),
            idle: false,
            overwrites: Vec::new(),
            updates: operator.updates_first.then(|| values(0).first().copied()).flatten(),
            random: operator.random,
            assertion: operator.assertion,
            elementwise: operator.elementwise,
            copies: operator.copies,
            metadata_only: operator.metadata_only,
            known: operator.known,
        };
        let results = node.outputs.iter().map(|_| Fact::default()).collect();
        Self { graph, node, operator, results, effects, lacked_list: Cell::new(false), id, host }
    }

    /// Runs the operator's rule. Only a fault is an error.
    pub(crate) fn apply_rule(&mut self) -> Result<()> {
        let outcome = self.operator.rule.as_ref().map_or(Ok(()), |rule| rule.apply(self));
        // A rule that has set its shapes stops only at contents.
        let named = || self.results.iter().zip(&self.node.outputs).filter(|pair| pair.1.is_some()).map(|pair| pair.0);
        let stopped_early = matches!(outcome, Err(Stop::Unknown)) && !named().any(Fact::is_tensor);
        if self.operator.rule.is_some() && (stopped_early || self.lacked_list.get() || named().any(Fact::lacks_size)) {
            self.exact_if(Expr::ZERO);
        }
        self.rely_on_stride_order();
        if let Err(Stop::Fault(error)) = outcome { Err(error) } else { Ok(()) }
    }

    /// PyTorch lays a result out by comparing its operands' strides, which tie where a dim is 1. So unless they are all
    /// row-major, a rule's strides hold for dims from 2 up. A copy that stands in for a view has the plan's own layout.
    fn rely_on_stride_order(&mut self) {
        if !self.graph.conventions().strided || matches!(self.effects.aliases[..], [Alias::Sometimes(_)]) {
            return;
        }
        let may_be_small = |dim: &&Expr| dim.term().is_some() && dim.range().min < 2 && !dim.is_data_dependent();
        let operands: SmallVec<[_; 4]> = self.node.inputs.iter().map(|&input| self.host.fact(input)).collect();
        let mut small =
            operands.iter().flat_map(|fact| fact.shape().unwrap_or_default()).filter(may_be_small).peekable();
        if small.peek().is_some() && operands.iter().any(|fact| fact.strides.is_some() && !is_row_major(fact)) {
            small.for_each(|dim| self.host.rely_on(dim.ge(2), Stake::Layout));
        }
    }

    /// The description of another operator, the user's own too.
    pub(crate) fn lookup(&self, op: &OpName) -> Arc<Operator> {
        self.host.lookup(op)
    }

    /// The results and effects of a call that this node wraps. `call` is a copy of the node with other arguments.
    pub(crate) fn delegate(&mut self, call: &Node, operator: &Operator) -> Result<(SmallVec<[Fact; 1]>, Effects)> {
        let mut inner = Context::new(self.graph, self.id, call, operator, self.host);
        inner.apply_rule()?;
        Ok((inner.results, inner.effects))
    }

    pub(crate) fn op(&self) -> &'a OpName {
        &self.graph.ops[self.node.op]
    }

    /// Whose memory an earlier result is. An input of a block has no answer.
    pub(crate) fn alias_of(&self, value: ValueId) -> Option<&Alias> {
        self.host.alias(value)
    }

    pub(crate) fn limits(&self) -> &Limits {
        self.host.limits()
    }

    /// The argument, its default, or `Arg::None`.
    pub(crate) fn arg(&self, key: impl Key) -> &'a Arg {
        key.find(self.node, self.operator).unwrap_or(&Arg::None)
    }

    /// Whether the argument is other than `None`.
    pub(crate) fn has(&self, key: impl Key) -> bool {
        !matches!(self.arg(key), Arg::None)
    }

    /// The arguments that are not passed by keyword.
    pub(crate) fn positional(&self) -> impl Iterator<Item = &'a Arg> + Clone + use<'a> {
        self.node.arguments.iter().filter(|argument| !argument.keyword).map(|argument| &argument.arg)
    }

    fn wrong(&self, key: impl Key, wanted: &str) -> Stop {
        let problem = if self.has(key) { format!("must be {wanted}") } else { "is missing".into() };
        err!(Graph, "argument {key:?} {problem}").into()
    }

    pub(crate) fn value(&self, key: impl Key) -> Outcome<ValueId> {
        self.arg(key).as_value().ok_or_else(|| self.wrong(key, "a value of the graph"))
    }

    /// The fact of a value, or of a literal number as a scalar.
    pub(crate) fn fact_of(&self, arg: &Arg) -> Option<Arc<Fact>> {
        match arg {
            Arg::Value(value) => Some(self.host.fact(*value)),
            _ => literal_fact(arg).map(Arc::new),
        }
    }

    pub(crate) fn fact(&self, key: impl Key) -> Outcome<Arc<Fact>> {
        self.fact_of(self.arg(key)).ok_or_else(|| self.wrong(key, "a tensor or a number"))
    }

    pub(crate) fn shape(&self, key: impl Key) -> Outcome<Dims> {
        self.fact(key)?.shape.clone().ok_or(Stop::Unknown)
    }

    pub(crate) fn dtype(&self, key: impl Key) -> Option<DType> {
        self.fact_of(self.arg(key))?.dtype
    }

    /// The elements of a small tensor.
    pub(crate) fn contents(&self, key: impl Key) -> Outcome<Arc<[Expr]>> {
        self.fact(key)?.contents().ok_or(Stop::Unknown)
    }

    /// A literal, a scalar value or a tensor of one element. It may be unknown.
    pub(crate) fn expr(&self, key: impl Key) -> Outcome<Expr> {
        self.expr_of(self.arg(key)).ok_or_else(|| self.wrong(key, "a number"))
    }

    fn expr_of(&self, arg: &Arg) -> Option<Expr> {
        if let Arg::Int(value) = arg { Some(Expr::int(*value)) } else { self.fact_of(arg).map(|fact| fact.item()) }
    }

    /// A list of numbers, one number, or the elements of a small tensor. Any of them may be unknown.
    pub(crate) fn exprs(&self, key: impl Key) -> Outcome<Dims> {
        match self.arg(key) {
            Arg::List(items) => {
                items.iter().map(|item| self.expr_of(item).ok_or_else(|| self.wrong(key, "numbers"))).collect()
            }
            _ => {
                let fact = self.fact(key)?;
                let count = || fact.numel().as_int().and_then(|count| usize::try_from(count).ok());
                let blank = || {
                    Some(
                        vec![Expr::UNKNOWN; count().filter(|&count| self.limits().check_rank(count / 2).is_ok())?]
                            .into(),
                    )
                };
                let found = fact.contents().or_else(blank);
                if found.is_none() {
                    self.lacked_list.set(true);
                }
                found.map(|all| all.iter().cloned().collect()).ok_or(Stop::Unknown)
            }
        }
    }

    pub(crate) fn int(&self, key: impl Key) -> Outcome<i64> {
        self.expr(key)?.as_int().ok_or(Stop::Unknown)
    }

    pub(crate) fn int_or(&self, key: impl Key, default: i64) -> Outcome<i64> {
        if self.has(key) { self.int(key) } else { Ok(default) }
    }

    pub(crate) fn ints(&self, key: impl Key) -> Outcome<SmallVec<[i64; 4]>> {
        self.exprs(key)?.iter().map(|expr| expr.as_int().ok_or(Stop::Unknown)).collect()
    }

    pub(crate) fn float(&self, key: impl Key) -> Outcome<f64> {
        self.expr(key)?.as_f64().ok_or(Stop::Unknown)
    }

    /// A bool or an integer as a truth; false where it is absent.
    pub(crate) fn flag(&self, key: impl Key) -> Outcome<bool> {
        Ok(self.int_or(key, 0)? != 0)
    }

    pub(crate) fn text(&self, key: impl Key) -> Option<&'a str> {
        if let Arg::Str(text) = self.arg(key) { Some(text) } else { None }
    }

    pub(crate) fn subgraph(&self, key: impl Key) -> Outcome<BlockId> {
        if let Arg::Graph(block) = self.arg(key) { Ok(*block) } else { Err(self.wrong(key, "a graph")) }
    }

    /// Sets a result. One that the node does not have is dropped.
    pub(crate) fn set(&mut self, index: usize, fact: Fact) {
        if let Some(result) = self.results.get_mut(index) {
            *result = fact;
        }
    }

    pub(crate) fn set_alias(&mut self, index: usize, alias: Alias) {
        if let Some(slot) = self.effects.aliases.get_mut(index) {
            *slot = alias;
        }
    }

    /// The node fails unless `condition` holds: a fault if it cannot, a guard if that depends on the sizes. A condition
    /// on a data-dependent size also bounds that size.
    pub(crate) fn require(&mut self, condition: Expr, fault: impl FnOnce() -> String) -> Outcome {
        match condition.as_bool() {
            Some(true) => {}
            Some(false) => return Err(err!(Shape, "{}", fault()).into()),
            None => self.host.rely_on(condition, Stake::Run),
        }
        Ok(())
    }

    /// Whether `condition` holds. If that depends on the input sizes, the answer is `likely`, and the results rely on it.
    /// If it depends on data or on something unknown, the rule stops.
    pub(crate) fn decide(&mut self, condition: Expr, likely: bool) -> Outcome<bool> {
        if let Some(holds) = condition.as_bool() {
            return Ok(holds);
        }
        let expected = if likely { condition } else { condition.not() };
        if self.proves(&expected) {
            return Ok(likely);
        }
        if self.proves(&expected.not()) {
            return Ok(!likely);
        }
        if !expected.is_known() || expected.is_data_dependent() {
            return Err(Stop::Unknown);
        }
        self.host.rely_on(expected, Stake::Shapes);
        Ok(likely)
    }

    /// The shape that `work` makes of two others. Layers repeat, so one of input sizes is worked out, and its conditions
    /// are stated, only once.
    pub(crate) fn once(
        &mut self,
        name: &'static str,
        operands: [&[Expr]; 2],
        work: impl FnOnce(&mut Self) -> Outcome<Dims>,
    ) -> Outcome<Dims> {
        let mut dims = operands.iter().flat_map(|dims| *dims);
        if !dims.clone().any(|dim| dim.term().is_some()) || dims.any(|dim| !dim.is_known() || dim.is_data_dependent()) {
            return work(self);
        }
        let key = (name, operands.map(|dims| dims.iter().cloned().collect()));
        if let Some(found) = self.host.worked_out().and_then(|all| all.get(&key)) {
            return Ok(found.clone());
        }
        let found = work(self)?;
        self.host.worked_out().map(|all| all.insert(key, found.clone()));
        Ok(found)
    }

    /// The results are true at every size, but where `condition` fails the rule may know more at fixed sizes.
    pub(crate) fn exact_if(&mut self, condition: Expr) {
        self.host.exact_if(condition);
    }

    /// The node observes the strides or storage of its operands, so no view before it may be planned as a copy.
    pub(crate) fn reads_layout(&mut self) {
        let exact = !self.node.inputs.iter().any(|&input| self.host.follows_copy(input));
        self.host.rely_on(Expr::bool(exact), Stake::Layout);
    }

    /// Whether a condition follows from the ranges of the sizes and from the conditions so far.
    pub(crate) fn proves(&mut self, condition: &Expr) -> bool {
        condition.as_bool().unwrap_or_else(|| self.host.proves(condition))
    }

    /// A size on which the specification and the runtime may differ: the larger. There is a warning if they do, and one
    /// for all nodes with the same `what`.
    pub(crate) fn disputed(&mut self, what: &str, specified: &Expr, runtime: &Expr) -> Expr {
        let differ = specified.differs(runtime);
        if differ.is_known() && differ != 0 {
            let [specified, runtime] = [specified, runtime].map(|size| size.show(&|symbol| symbol.name().into()));
            let message = format!(
                "{what} has size {specified} by the ONNX specification and {runtime} in ONNX Runtime; the larger is used"
            );
            self.host.dispute(differ, what.into(), message);
        }
        specified.max(runtime)
    }

    /// A new size that depends on data. Either bound may be unknown.
    pub(crate) fn data_dependent(&mut self, least: impl Into<Expr>, most: impl Into<Expr>) -> Expr {
        self.host.data_symbol(least.into(), most.into())
    }

    /// The least and the greatest that a size can be whatever the data is, by the bounds so far.
    pub(crate) fn extremes(&self, size: &Expr) -> [Expr; 2] {
        self.host.extremes(size)
    }

    /// The counters of the loops that the node is in, outermost first. A loop adds its own while it runs its body.
    pub(crate) fn counters(&mut self) -> &mut Vec<Counter> {
        self.host.counters()
    }

    /// Says whose memory a result in one of this node's subgraphs is, after their last analysis.
    pub(crate) fn set_inner_alias(&mut self, value: ValueId, alias: Alias) {
        self.host.set_inner_alias(value, alias);
    }

    /// The dtype of the `torch.autocast` region that the node is in.
    pub(crate) fn autocast(&mut self) -> Option<DType> {
        *self.host.autocast()
    }

    /// Sets it for the subgraphs that this node then runs.
    pub(crate) fn set_autocast(&mut self, dtype: Option<DType>) {
        *self.host.autocast() = dtype;
    }

    pub(crate) fn warn(&mut self, message: String) {
        self.host.warn(self.id, message);
    }

    /// An argument as a subgraph's input, in its own memory.
    pub(crate) fn operand(&self, arg: &Arg) -> Operand {
        let fact = self.fact_of(arg).unwrap_or_else(|| Arc::new(Fact::of_kind(ValueKind::Opaque)));
        Operand { fact, memory: arg.as_value() }
    }

    /// Analyses a subgraph; if that is done again, the last time counts. Its writes, random draws and scratch become this
    /// node's. `always` says that it runs whenever the node does, so that what it requires is required of the model.
    pub(crate) fn run(&mut self, block: BlockId, operands: &[Operand], always: bool) -> Result<Vec<Returned>> {
        self.host.run(block, operands, always, &mut self.effects)
    }
}

/// A literal number as a scalar.
pub(crate) fn literal_fact(arg: &Arg) -> Option<Fact> {
    Some(match arg {
        Arg::Bool(value) => Fact::scalar(DType::Bool, Expr::bool(*value)),
        Arg::Int(value) => Fact::scalar(DType::Int64, Expr::int(*value)),
        Arg::Float(value) => Fact::scalar(DType::Float64, Expr::float(*value)),
        Arg::Complex(..) => Fact::scalar(DType::Complex128, Expr::UNKNOWN),
        _ => return None,
    })
}
