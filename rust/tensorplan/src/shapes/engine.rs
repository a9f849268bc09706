//! One pass over a graph in a valid order: each node's rule runs, and its results meet the file's record.
//! A node that cannot be worked out leaves named unknowns, and the pass goes on around them.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use super::allowance::Allowance;
use super::disputes::Dispute;
use super::narrowing::Narrowing;
use super::record::{Drift, Record, Recorded};
use super::{Analysis, Source, SymbolValues};
use crate::error::{Result, ensure};
use crate::ir::{Arg, BlockId, Contents, DType, Dims, Fact, Graph, NodeId, OpId, OpName, ValueId, layout};
use crate::limits::Limits;
use crate::ops::{Alias, Context, Effects, Host, Operand, Operator, Registry, Returned, Stake, WorkedOut};
use crate::sym::{Counter, Expr, Func, Origin, Range};
use crate::table::Table;

/// What an analysis starts from.
pub(crate) struct Setup<'a> {
    pub graph: &'a Arc<Graph>,
    pub registry: &'a Registry,
    pub operators: &'a Table<OpId, Arc<Operator>>,
    pub limits: &'a Limits,
    pub recorded: Recorded,
    /// What each input symbol of the file stands for: a number, or a symbol with a narrower range.
    pub symbols: &'a SymbolValues,
    /// Facts that the user sets, over the file's input symbols. They win over everything.
    pub assumed: &'a FxHashMap<ValueId, Fact>,
    /// Views that a plan makes copies of, with the strides of each copy.
    pub copies: &'a FxHashMap<ValueId, Dims>,
    /// The positions of the top-level nodes that may require something of the sizes, if not all.
    pub part: Option<std::ops::Range<usize>>,
}

pub(crate) fn analyse(setup: &Setup) -> Result<Analysis> {
    let graph = setup.graph;
    let mut engine = Engine {
        setup,
        found: Analysis::new(graph),
        record: Record::new(setup),
        drift: Table::filled(Drift::None, graph.values.len()),
        // Loops are analysed several times over, and loops in loops more often still.
        visits_left: (graph.nodes.len() as u64)
            .saturating_mul(256)
            .min(setup.limits.nodes.saturating_mul(4))
            .max(100_000),
        allowance: Allowance::new(setup.limits),
        narrowing: Narrowing::default(),
        worked_out: WorkedOut::default(),
        from_data: Table::filled(false, graph.values.len()),
        after_copies: FxHashSet::default(),
        stale: FxHashMap::default(),
        signed: FxHashSet::default(),
        node: None,
        symbols_made: 0,
        always: true,
        autocast: None,
        counters: Vec::new(),
    };
    graph.root().input_values().try_for_each(|input| engine.seed(input))?;
    engine.walk(BlockId::ROOT)?;
    Ok(engine.found)
}

pub(super) struct Engine<'a> {
    pub setup: &'a Setup<'a>,
    pub found: Analysis,
    pub record: Record<'a>,
    pub drift: Table<ValueId, Drift>,
    visits_left: u64,
    allowance: Allowance,
    narrowing: Narrowing,
    worked_out: WorkedOut,
    from_data: Table<ValueId, bool>,
    /// The results that are a view at only some sizes, and all that follow from them.
    after_copies: FxHashSet<ValueId>,
    /// The values whose annotation is contradicted, each with the cause.
    pub stale: FxHashMap<ValueId, String>,
    /// The dims that may be negative, for which there is a condition already.
    signed: FxHashSet<Expr>,
    pub node: Option<NodeId>,
    symbols_made: u32,
    /// Whether the current block runs on every call of the model.
    pub always: bool,
    pub autocast: Option<DType>,
    /// Those of the loops around the current node, outermost first.
    pub counters: Vec<Counter>,
}

impl Engine<'_> {
    /// Sets the fact of a graph input or of a weight.
    pub(super) fn seed(&mut self, id: ValueId) -> Result<()> {
        let value = &self.setup.graph[id];
        let declared = self.record.of(id);
        let fact = match &value.weight {
            Some(tensor) => {
                let conventions = self.setup.graph.conventions();
                let offset = if conventions.strided { tensor.offset().into() } else { Expr::UNKNOWN };
                // A .pt2's graph was traced with the layout that it declares, whatever the stored one is.
                match declared.filter(|_| conventions.records_win) {
                    Some(declared) if declared.offset == offset => declared,
                    Some(declared) => Arc::new(Fact { offset, ..Fact::clone(&declared) }),
                    None => {
                        let small = value.constant && self.setup.limits.check_folded_elements(tensor.numel()).is_ok();
                        let fact = match conventions.strided {
                            true => Fact::of_tensor(tensor),
                            false => Fact::tensor(tensor.dtype(), tensor.shape().iter().copied()),
                        };
                        Arc::new(Fact { contents: small.then(|| Contents::Stored(tensor.clone())), ..fact })
                    }
                }
            }
            None => declared.unwrap_or_default(),
        };
        self.store(id, fact, Source::Declared).map_err(|error| error.at_value(value.name()))?;
        // No buffer is made for an input, so nothing else would find that it cannot exist.
        let fact = &self.found.facts[id];
        let bytes =
            fact.dtype.filter(|_| value.weight.is_none()).map(|dtype| layout::bytes_of(&layout::extent(fact), dtype));
        bytes.and_then(|bytes| bytes.fault()).map_or(Ok(()), |error| Err(error.at_value(value.name())))
    }

    pub(super) fn walk(&mut self, block: BlockId) -> Result<()> {
        let graph = &**self.setup.graph;
        let around = (self.node, self.symbols_made, self.autocast);
        let outcome = graph[block].sorted.iter().try_for_each(|&node| {
            (self.node, self.symbols_made, self.autocast) = (Some(node), 0, around.2);
            self.visit(node).map_err(|error| error.within(graph.describe(node)))
        });
        (self.node, self.symbols_made, self.autocast) = around;
        outcome
    }

    fn visit(&mut self, id: NodeId) -> Result<()> {
        let graph = &**self.setup.graph;
        self.visits_left = self.visits_left.saturating_sub(1);
        ensure!(self.visits_left > 0, Limit, "nested loops take more passes than the limit nodes allows");
        let node = &graph[id];
        let drift = node.inputs.iter().map(|&input| self.drift[input]).max().unwrap_or(Drift::None);
        let (results, mut effects) = self.apply_to_cases(id, drift)?;
        self.heed_layouts(id, &mut effects);
        for ((output, inferred), alias) in node.outputs.iter().zip(results).zip(&mut effects.aliases) {
            let Some(value) = *output else { continue };
            let mut inferred = self.simplified(value, inferred);
            self.name_counted_sizes(&mut inferred);
            // The file can only record the case that it was traced with.
            let drift = if inferred.cases.is_some() { Drift::Shape } else { drift };
            let (mut fact, source) = self.reconcile(value, inferred, alias, drift)?;
            if let (Some(strides), Alias::View(base)) = (self.setup.copies.get(&value), &*alias)
                && effects.writes.is_empty()
                && fact.rank() == Some(strides.len())
            {
                *alias = Alias::Sometimes(*base);
                fact = Arc::new(Fact::clone(&fact).with_layout(strides.clone(), Expr::ZERO));
                self.note_drift(value, &fact);
            }
            self.store(value, fact, source)?;
            self.from_data[value] = !effects.metadata_only && node.inputs.iter().any(|&input| self.holds_data(input));
            self.found.data_sizes.note(&self.found.facts[value], id);
            if matches!(alias, Alias::Sometimes(_)) || node.inputs.iter().any(|&input| self.follows_copy(input)) {
                self.after_copies.insert(value);
            }
        }
        self.found.effects[id] = effects;
        self.allowance.check()
    }

    /// A rule's result under the ranges that the conditions so far leave. One that must match a record keeps its form.
    fn simplified(&mut self, value: ValueId, fact: Fact) -> Fact {
        let graph = self.setup.graph;
        let mut numbers = fact.shape().unwrap_or_default().iter().chain(fact.listed());
        let is_recorded =
            graph.conventions().records_win && self.setup.recorded == Recorded::Used && graph[value].declared.is_some();
        if is_recorded || !numbers.any(|number| self.narrowing.may_simplify(number)) {
            return fact;
        }
        fact.map(&mut |expr| self.narrowing.simplify(expr))
    }

    /// Whether a value's elements or dims come from the elements of the caller's tensors, which no analysis knows.
    fn holds_data(&self, id: ValueId) -> bool {
        let value = &self.setup.graph[id];
        self.from_data[id]
            || (value.producer.is_none() && !value.constant)
            || self.found.facts[id].listed().iter().any(Expr::is_data_dependent)
    }

    /// Whether fixed sizes may have given some earlier node another result.
    pub(super) fn is_approximate(&self) -> bool {
        self.found.conditions.of(Stake::Detail).next().is_some()
    }

    /// The node's results and effects, by its rule alone.
    pub(super) fn apply(&mut self, id: NodeId, drift: Drift) -> Result<(SmallVec<[Fact; 1]>, Effects)> {
        let setup = self.setup;
        let (graph, node) = (&**setup.graph, &setup.graph[id]);
        if let Some(Arg::Graph(body)) =
            node.arguments.last().filter(|last| &*last.name == "$body").map(|last| &last.arg)
        {
            return self.call_function(id, *body);
        }
        let operator = &*setup.operators[node.op];
        if !operator.known {
            let op = graph.op(id);
            self.found
                .warnings
                .insert(format!("{op} is an unknown operator, so it may write or alias any of its inputs"));
        }
        let mut cx = Context::new(graph, id, node, operator, self);
        let outcome = cx.apply_rule();
        let (mut results, mut effects) = (cx.results, cx.effects);
        if let Err(fault) = outcome {
            if !self.record_overrules(id, drift, &fault) {
                return Err(fault);
            }
            self.warn(id, format!("{fault}, by its rule; the file's record is used"));
            let cx = Context::new(graph, id, node, operator, self);
            (results, effects) = (cx.results, cx.effects);
        }
        if effects.runs.is_empty() && !effects.idle && !node.subgraphs.is_empty() {
            self.run_blind(id, &mut effects)?;
        }
        Ok((results, effects))
    }

    /// Checks a fact, names its unknown dims, and makes it the value's.
    pub(super) fn store(&mut self, value: ValueId, mut fact: Arc<Fact>, mut source: Source) -> Result<()> {
        let limits = self.setup.limits;
        if let Some(assumed) = self.setup.assumed.get(&value) {
            fact = Arc::new(self.impose(assumed, &fact));
            source = Source::Assumed;
            self.note_drift(value, &fact);
        }
        let dims = fact.shape().unwrap_or_default();
        limits.check_rank(dims.len())?;
        dims.iter().chain(fact.listed()).for_each(|expr| self.allowance.charge(expr));
        let mut nameless = false;
        for dim in dims {
            ensure!(dim.range().max >= 0, Shape, "its result would have the shape {}", crate::ir::show_dims(dims));
            dim.fault().map_or(Ok(()), Err)?;
            if dim.range().min < 0 && dim.is_known() && !dim.is_data_dependent() && self.signed.insert(dim.clone()) {
                self.exact_if(dim.ge(0));
            }
            nameless |= dim.is_missing() || dim.is_float() || limits.check_expression_size(dim.size()).is_err();
        }
        if fact.strides().is_some_and(|strides| {
            strides.len() != dims.len() || strides.iter().any(|s| !s.is_known() && s.fault().is_none())
        }) {
            Arc::make_mut(&mut fact).strides = None;
        }
        if limits.check_folded_elements(fact.listed().len()).is_err() {
            Arc::make_mut(&mut fact).contents = None;
        }
        if nameless || !fact.is_complete() {
            self.lose(value, &mut fact);
        } else if !self.found.lost.is_empty() {
            self.found.lost.remove(&value);
        }
        (self.found.facts[value], self.found.sources[value]) = (fact, source);
        Ok(())
    }

    fn lose(&mut self, value: ValueId, fact: &mut Arc<Fact>) {
        let (graph, limits) = (self.setup.graph, self.setup.limits);
        let inputs = self.node.map_or(&[][..], |node| &graph[node].inputs);
        let culprit = inputs.iter().find_map(|input| self.found.lost.get(input).copied()).or(self.node);
        self.found.lost.extend(culprit.map(|node| (value, node)));
        for (axis, dim) in Arc::make_mut(fact).shape.iter_mut().flatten().enumerate() {
            if dim.is_missing() || dim.is_float() || limits.check_expression_size(dim.size()).is_err() {
                let origin = Origin::Lost(culprit.map_or(u32::MAX, |node| node.0));
                *dim = Expr::ranged(format!("unknown{}_{axis}", value.0), Range::SIZE, origin);
            }
        }
    }

    /// `found`, with the parts that the user's fact states replaced.
    fn impose(&self, assumed: &Fact, found: &Fact) -> Fact {
        let mut fact = assumed.map(&mut |expr| self.setup.symbols.apply(expr));
        fact.kind = found.kind;
        fact.dtype = fact.dtype.or(found.dtype);
        if let (Some(dims), Some(old)) =
            (&mut fact.shape, found.shape().filter(|old| Some(old.len()) == assumed.rank()))
        {
            dims.iter_mut().zip(old).filter(|pair| pair.0.is_missing()).for_each(|(dim, old)| *dim = old.clone());
        }
        if fact.shape.is_none() || fact.shape == found.shape {
            let contents = fact.contents.or_else(|| found.contents.clone().filter(|_| fact.dtype == found.dtype));
            return Fact { dtype: fact.dtype, contents, ..found.clone() };
        }
        if !self.setup.graph.conventions().strided || fact.strides.is_some() {
            return fact;
        }
        // The new shape keeps the order in which the old one's axes lay in memory.
        let order = found.strides().filter(|_| found.rank() == fact.rank()).map(layout::axes_by_stride);
        match (order, fact.shape.clone()) {
            (Some(order), Some(shape)) => fact.with_layout(layout::strides_in_order(&shape, &order), Expr::ZERO),
            _ => fact.contiguous(),
        }
    }
}

impl Host for Engine<'_> {
    fn fact(&self, value: ValueId) -> Arc<Fact> {
        self.found.facts[value].clone()
    }

    fn alias(&self, value: ValueId) -> Option<&Alias> {
        let node = self.setup.graph[value].producer?;
        let index = self.setup.graph[node].outputs.iter().position(|output| *output == Some(value))?;
        self.found.effects[node].aliases.get(index)
    }

    fn limits(&self) -> &Limits {
        self.setup.limits
    }

    fn rely_on(&mut self, condition: Expr, stake: Stake) {
        self.allowance.charge(&condition);
        if self.narrowing.simplify(&condition) == 1 || (stake == Stake::Run && !condition.is_known()) {
            return;
        }
        if stake == Stake::Run {
            let node = self.node.map(|node| &self.setup.graph[node]);
            let is_inside = |part: &std::ops::Range<usize>| {
                node.is_some_and(|node| node.block == BlockId::ROOT && part.contains(&node.position()))
            };
            match (self.always, condition.is_data_dependent()) {
                _ if !self.setup.part.as_ref().is_none_or(is_inside) => return,
                // At fixed sizes that break it, the subgraph is known not to run.
                (false, false) => return self.exact_if(condition),
                (always, true) => {
                    if always {
                        self.narrowing.learn(&condition);
                        self.found.data_sizes.learn(&condition);
                    }
                    return self.exact_if(self.found.data_sizes.can_meet(&condition));
                }
                (true, false) => {}
            }
        }
        if self.found.conditions.add(condition.clone(), stake, self.node) && matches!(stake, Stake::Run | Stake::Shapes)
        {
            self.narrowing.learn(&condition);
        }
    }

    fn proves(&mut self, condition: &Expr) -> bool {
        let side = |condition: &Expr| condition.as_call(Func::NotNegative)?.first().cloned();
        let implies = |known: &Expr| {
            known == condition || side(known).zip(side(condition)).is_some_and(|(known, wanted)| wanted.ge(known) == 1)
        };
        // Ranges say nothing of how one size relates to another.
        let recent = self.found.conditions.iter().rev().take(16);
        let mut recent = recent.filter(|known| matches!(known.stake, Stake::Run | Stake::Shapes));
        self.narrowing.simplify(condition).as_bool().unwrap_or_else(|| recent.any(|known| implies(&known.holds)))
    }

    fn worked_out(&mut self) -> Option<&mut WorkedOut> {
        (self.always && self.setup.part.is_none()).then_some(&mut self.worked_out)
    }

    fn follows_copy(&self, value: ValueId) -> bool {
        // What a subgraph is given, or gives back, is not followed.
        let is_inner = self.setup.graph[value].block != BlockId::ROOT;
        let has_inner =
            || self.setup.graph[value].producer.is_some_and(|node| !self.setup.graph[node].subgraphs.is_empty());
        !self.after_copies.is_empty() && (is_inner || has_inner() || self.after_copies.contains(&value))
    }

    fn dispute(&mut self, differ: Expr, cause: String, message: String) {
        self.found.disputes.extend(self.node.map(|node| Dispute { node, differ, cause, message }));
    }

    fn warn(&mut self, node: NodeId, message: String) {
        self.found.warnings.insert(format!("{}: {message}", self.setup.graph.describe(node)));
    }

    fn data_symbol(&mut self, least: Expr, most: Expr) -> Expr {
        // Named after its node, it has the same name at every size, so that users can bound it.
        let node = self.node.map_or(0, |node| node.0);
        let name: Arc<str> = match self.symbols_made {
            0 => format!("data{node}").into(),
            earlier => format!("data{node}_{earlier}").into(),
        };
        self.symbols_made += 1;
        self.narrowing.forget(&name);
        let size = self.found.data_sizes.make(name, self.node, [least, most], self.always);
        if size.is_data_dependent() {
            // Where its ends meet it is a number. It may be one too where the contents of ONNX tensors can be followed.
            let [least, most] = self.found.extremes(&size);
            let inputs = self.node.map_or(&[][..], |node| &self.setup.graph[node].inputs);
            let is_opaque = most.is_known() && inputs.iter().any(|&input| self.holds_data(input));
            self.exact_if(if least.is_known() && most.is_known() { least.differs(most) } else { Expr::ONE });
            self.exact_if(Expr::bool(is_opaque || self.setup.graph.conventions().plain_numbers));
        }
        size
    }

    fn extremes(&self, size: &Expr) -> [Expr; 2] {
        self.found.extremes(size)
    }

    fn counters(&mut self) -> &mut Vec<Counter> {
        &mut self.counters
    }

    fn set_inner_alias(&mut self, value: ValueId, alias: Alias) {
        let Some(node) = self.setup.graph[value].producer else { return };
        let aliases = self.setup.graph[node].outputs.iter().zip(&mut self.found.effects[node].aliases);
        aliases.filter(|pair| *pair.0 == Some(value)).for_each(|pair| *pair.1 = alias.clone());
    }

    fn lookup(&self, op: &OpName) -> Arc<Operator> {
        self.setup.registry.resolve(self.setup.graph.dialect, op)
    }

    fn autocast(&mut self) -> &mut Option<DType> {
        &mut self.autocast
    }

    fn run(
        &mut self,
        block: BlockId,
        operands: &[Operand],
        always: bool,
        effects: &mut Effects,
    ) -> Result<Vec<Returned>> {
        self.run_subgraph(block, operands, always, effects)
    }
}
