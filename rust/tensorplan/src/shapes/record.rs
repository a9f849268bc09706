//! How a rule's result meets what the file says of the same value.
//!
//! PyTorch's record is right where every dynamic size is at least 2, so it serves until a smaller size, or a fact that
//! the user set, makes a value drift from it. From there on the rules give shapes, and the record still gives dtypes.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::Source;
use super::engine::{Engine, Setup};
use crate::error::{Error, ErrorKind, Result, ensure};
use crate::ir::{DType, Fact, NodeId, ValueId, ValueKind, layout};
use crate::ops::{Alias, Aliasing, Effects, Host};
use crate::sym::Expr;

/// Whether the shapes in the file are used, beyond those of inputs and weights.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Recorded {
    Used,
    Ignored,
}

/// How far a value is from the file's record of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Drift {
    None,
    Layout,
    Shape,
    /// It has another dtype, or takes part in type promotion in another way, as a tensor without dims does.
    DType,
}

/// The file's facts at the sizes of this analysis. Equal ones are shared, so each is worked out once.
pub(super) struct Record<'a> {
    setup: &'a Setup<'a>,
    facts: FxHashMap<*const Fact, Arc<Fact>>,
    exprs: FxHashMap<Expr, Expr>,
    /// Whether some size may be 0 or 1.
    small: bool,
}

impl<'a> Record<'a> {
    pub(super) fn new(setup: &'a Setup<'a>) -> Self {
        let small = setup.symbols.values().any(|value| value.range().min < 2);
        Self { setup, facts: FxHashMap::default(), exprs: FxHashMap::default(), small }
    }

    pub(super) fn of(&mut self, value: ValueId) -> Option<Arc<Fact>> {
        let declared = self.setup.graph[value].declared.as_ref()?;
        let mut at_sizes = |expr: &Expr| match expr.term() {
            Some(_) => self.exprs.entry(expr.clone()).or_insert_with(|| self.setup.symbols.apply(expr)).clone(),
            None => expr.clone(),
        };
        let fact = || Arc::new(Fact { traced: None, ..declared.map(&mut at_sizes) });
        Some(self.facts.entry(Arc::as_ptr(declared)).or_insert_with(fact).clone())
    }
}

/// The numbers of a fact that decide sizes: a tensor's dims, or a scalar's value.
fn numbers(fact: &Fact) -> Option<crate::ir::Dims> {
    if fact.kind == ValueKind::Scalar { Some([fact.item()].into_iter().collect()) } else { fact.shape.clone() }
}

/// The condition that two facts have the same dtype, sizes and strides.
fn agreement(a: &Fact, b: &Fact) -> Expr {
    let all = |fact: &Fact| numbers(fact).into_iter().flatten().chain(fact.strides.clone().into_iter().flatten());
    let alike = a.dtype == b.dtype && a.rank() == b.rank() && a.strides.is_some() == b.strides.is_some();
    Expr::all(all(a).zip(all(b)).map(|(a, b)| a.equals(b))).and(Expr::bool(alike))
}

/// Whether two sizes differ where every symbol is large, and whether they differ where some are at their least.
fn differences(a: &Expr, b: &Expr) -> (bool, bool) {
    let gap = a - b;
    let symbols = gap.symbols();
    let differs_with = |least: &dyn Fn(usize) -> bool| {
        let value = gap.substitute(&|symbol| {
            let index = symbols.iter().position(|other| *other == symbol)?;
            // Highly composite, so that what the guards demand is likely to hold.
            let large = 5040_i64.clamp(symbol.range.min, symbol.range.max.max(symbol.range.min));
            Some(Expr::int(if least(index) { symbol.range.min.max(0) } else { large }))
        });
        value.as_f64().is_some_and(|value| value != 0.0)
    };
    let when_small = differs_with(&|_| true) || (0..symbols.len()).any(|one| differs_with(&|index| index == one));
    (differs_with(&|_| false), when_small)
}

impl Engine<'_> {
    fn usable_record(&mut self, value: ValueId) -> Option<Arc<Fact>> {
        if self.setup.recorded == Recorded::Used { self.record.of(value) } else { None }
    }

    /// Most results are like their node's first input, and then the two share one fact.
    fn share(&self, fact: Fact) -> Arc<Fact> {
        let first =
            self.node.and_then(|node| self.setup.graph[node].inputs.first()).map(|&input| &self.found.facts[input]);
        first.filter(|first| ***first == fact).cloned().unwrap_or_else(|| Arc::new(fact))
    }

    /// Whether the current node may be at a size that PyTorch's record does not cover.
    fn at_small_size(&self) -> bool {
        let graph = self.setup.graph;
        let shrunk = |&input: &ValueId| {
            let declared = graph[input].declared.as_deref().and_then(Fact::shape).unwrap_or_default();
            let mut dims = declared.iter().zip(self.found.facts[input].shape().unwrap_or_default());
            dims.any(|(declared, now)| declared.as_int().is_none() && now.range().max < 2)
        };
        self.record.small || self.node.is_some_and(|node| graph[node].inputs.iter().any(shrunk))
    }

    /// Whether a rule's fault yields to PyTorch's record that the node ran. That of a view never does: it would lie
    /// outside its base.
    pub(super) fn record_overrules(&self, id: NodeId, drift: Drift, fault: &Error) -> bool {
        let (graph, node) = (self.setup.graph, &self.setup.graph[id]);
        let fresh = self.setup.operators[node.op].results.iter().all(|result| *result == Aliasing::Fresh);
        let recorded = !node.outputs.is_empty() && node.results().all(|result| graph[result].declared.is_some());
        graph.conventions().records_win
            && (self.setup.recorded, drift) == (Recorded::Used, Drift::None)
            && matches!(fault.kind(), ErrorKind::Shape | ErrorKind::Graph)
            && (fresh && recorded && node.subgraphs.is_empty())
            && !self.at_small_size()
    }

    /// Only PyTorch knows which operators share the parts of a sparse tensor, so none certainly gives a view of one.
    pub(super) fn heed_layouts(&mut self, id: NodeId, effects: &mut Effects) {
        let graph = self.setup.graph;
        let node = &graph[id];
        let is_sparse = |value: &ValueId| graph[*value].declared.as_ref().is_some_and(|fact| fact.sparse);
        let mut sparse = node.inputs.iter().copied().chain(node.results()).filter(is_sparse).peekable();
        if sparse.peek().is_none() {
            return;
        }
        if sparse.any(|value| graph[value].weight.is_none()) {
            self.found
                .warnings
                .insert("a shape does not give the bytes of a sparse tensor, so plans leave those out".into());
        }
        if !effects.writes.is_empty() || !node.subgraphs.is_empty() {
            return;
        }
        for (output, alias) in node.outputs.iter().zip(&mut effects.aliases) {
            let keeps_parts = output.iter().any(is_sparse);
            match *alias {
                Alias::View(base) | Alias::Sometimes(base) => *alias = Alias::Maybe([base].into()),
                Alias::Fresh if keeps_parts => {
                    *alias = Alias::Maybe(node.inputs.iter().copied().filter(is_sparse).collect())
                }
                _ => {}
            }
        }
    }

    /// Notes how far a value's final fact is from the record.
    pub(super) fn note_drift(&mut self, value: ValueId, fact: &Fact) {
        self.drift[value] = match self.record.of(value) {
            Some(record) if record.dtype != fact.dtype => Drift::DType,
            Some(record) if (record.rank() == Some(0)) != (fact.rank() == Some(0)) => Drift::DType,
            Some(record) if numbers(&record) != numbers(fact) => Drift::Shape,
            Some(record) if record.strides.is_some() && !layout::same_strides(&record, fact) => Drift::Layout,
            Some(_) => Drift::None,
            None if self.setup.assumed.contains_key(&value) => Drift::DType,
            None => self.drift[value].max(Drift::Shape),
        };
    }

    /// Whether the current node is in an autocast region that was recorded as if it were none. PyTorch 2.5 does that, and
    /// so does a strict export in any release, which alone notes a node's `source_fn_stack`.
    fn record_ignores_autocast(&self, value: ValueId) -> bool {
        let graph = self.setup.graph;
        let is_strict = |node: NodeId| graph[node].provenance().other.iter().any(|entry| entry.0 == "source_fn_stack");
        self.autocast.is_some()
            && (graph[value].traced().is_some_and(|traced| traced.ignores_autocast) || self.node.is_some_and(is_strict))
    }

    /// The record's dtype, which knows the device, the autocast state and the default dtype, wherever it holds.
    fn choose_dtype(&mut self, value: ValueId, inferred: &Fact, record: &Fact, drift: Drift) -> Option<DType> {
        let graph = self.setup.graph;
        let by_rule = inferred.dtype.or(record.dtype.filter(|_| self.setup.assumed.is_empty()));
        if !graph.conventions().records_win || inferred.dtype == record.dtype {
            return by_rule;
        }
        if record.is_tensor() && self.record_ignores_autocast(value) {
            if inferred.dtype.is_none() && matches!(by_rule, Some(DType::Float16 | DType::BFloat16 | DType::Float32)) {
                let message = "the file records autocast regions as if they were none, so a result that some device \
                               computes in float32 is planned so; a non-strict export from PyTorch 2.6 on records them";
                self.found.warnings.insert(message.into());
                return Some(DType::Float32);
            }
            return by_rule;
        }
        // What enters or leaves a subgraph has met a record of its own.
        let passed_on = inferred.is_tensor() && self.node.is_some_and(|node| !graph[node].subgraphs.is_empty());
        match drift {
            Drift::DType => by_rule,
            _ if passed_on => inferred.dtype.or(record.dtype),
            _ => record.dtype.or(inferred.dtype),
        }
    }

    /// The fact of a value, from what was inferred and from the record. `drift` is the most of the node's inputs.
    pub(super) fn reconcile(
        &mut self,
        value: ValueId,
        mut inferred: Fact,
        alias: &Alias,
        drift: Drift,
    ) -> Result<(Arc<Fact>, Source)> {
        self.drift[value] = drift;
        let Some(record) = self.usable_record(value) else { return Ok((self.share(inferred), Source::Inferred)) };
        inferred.sparse = record.sparse;
        if record.sparse {
            (inferred.strides, inferred.offset) = (None, Expr::UNKNOWN);
        }
        let dtype = self.choose_dtype(value, &inferred, &record, drift);
        let recast = self.setup.graph.conventions().records_win && dtype.zip(record.dtype).is_some_and(|(a, b)| a != b);
        if drift >= Drift::Shape || (recast && inferred.shape.is_some()) {
            let kind = if inferred == Fact::default() { record.kind } else { inferred.kind };
            let fact = Fact { kind, dtype, ..inferred };
            if self.setup.graph.conventions().records_win {
                self.note_drift(value, &fact);
                // A drift that rests on a condition is none at some sizes, and there the record is used.
                if self.drift[value] != Drift::None && self.is_approximate() {
                    self.exact_if(agreement(&fact, &record));
                }
            }
            return Ok((Arc::new(fact), Source::Inferred));
        }
        if recast {
            self.drift[value] = Drift::DType;
            return Ok((Arc::new(Fact { dtype, ..Fact::clone(&record) }), Source::Declared));
        }
        match self.setup.graph.conventions().records_win {
            true => self.prefer_record(value, inferred, record, alias, drift),
            false => Ok(self.prefer_rule(value, inferred, &record)),
        }
    }

    fn prefer_record(
        &mut self,
        value: ValueId,
        mut inferred: Fact,
        record: Arc<Fact>,
        alias: &Alias,
        drift: Drift,
    ) -> Result<(Arc<Fact>, Source)> {
        let mut source = if inferred.is_complete() { Source::Both } else { Source::Declared };
        let agree =
            inferred.kind == record.kind && inferred.shape == record.shape && inferred.contents == record.contents;
        if !agree && record.kind != ValueKind::Opaque {
            if inferred.kind == record.kind && self.rule_wins(value, &inferred, &record, alias)? {
                inferred.dtype = record.dtype.or(inferred.dtype);
                self.note_drift(value, &inferred);
                return Ok((Arc::new(inferred), Source::Inferred));
            }
            if inferred.rank() != record.rank() {
                (inferred.strides, source) = (None, Source::Declared);
            }
        }
        // A view's layout follows from its base's. Where a view was possible, the rule also knows the copy's.
        let decides = |node: NodeId| {
            self.setup.operators[self.setup.graph[node].op]
                .results
                .iter()
                .any(|result| matches!(result, Aliasing::MaybeView(_)))
        };
        let derived = matches!(alias, Alias::View(_) | Alias::Sometimes(_))
            || (*alias == Alias::Fresh && self.node.is_some_and(decides));
        // For the results of a loop, PyTorch records symbols that only say that it does not know their layout.
        let on_data = |dims: Option<&[Expr]>| dims.is_some_and(|dims| dims.iter().any(Expr::is_data_dependent));
        let unstated =
            record.strides().is_some_and(|strides| strides.iter().chain([&record.offset]).any(Expr::is_missing));
        let vague = unstated
            || (!derived
                && !on_data(record.shape())
                && (on_data(record.strides()) || record.offset.is_data_dependent()));
        let by_rule =
            record.strides.is_some() && (drift == Drift::Layout || vague || (derived && inferred.strides.is_some()));
        self.drift[value] = Drift::None;
        if !by_rule || (inferred.strides == record.strides && inferred.offset == record.offset) {
            return Ok((record, source));
        }
        let fact = Fact { strides: inferred.strides, offset: inferred.offset, ..Fact::clone(&record) };
        self.note_drift(value, &fact);
        Ok((Arc::new(fact), source))
    }

    /// Compares sizes that are written differently, and passes the rule's bounds on to the record's symbols.
    fn rule_wins(&mut self, value: ValueId, inferred: &Fact, record: &Fact, alias: &Alias) -> Result<bool> {
        let Some((ours, theirs)) = numbers(inferred).zip(numbers(record)) else { return Ok(record.shape.is_none()) };
        let (mut conflict, mut wins) = (ours.len() != theirs.len(), false);
        self.exact_if(Expr::bool(!conflict));
        for (ours, theirs) in ours.iter().zip(&theirs).filter(|pair| pair.0 != pair.1 && pair.0.is_known()) {
            if let Some(symbol) = theirs.as_symbol().filter(|symbol| symbol.is_data_dependent()) {
                if inferred.rank() == record.rank() {
                    self.found.data_sizes.equate(symbol, ours, self.node);
                }
            } else if !theirs.is_known() {
                wins = true;
            } else if !ours.is_data_dependent() && !theirs.is_data_dependent() {
                self.exact_if(ours.equals(theirs));
                let (when_large, when_small) = differences(ours, theirs);
                conflict |= when_large && ours.as_int().is_some() && theirs.as_int().is_some();
                wins |= when_small && !when_large;
            }
        }
        if conflict && !self.at_small_size() {
            let (graph, name) = (self.setup.graph, self.setup.graph[value].name());
            // A node's further results, such as saved statistics, differ by device, and the record knows which it was.
            let is_main = self.node.is_some_and(|node| graph[node].outputs.first() == Some(&Some(value)));
            let too_small =
                is_main && inferred.numel().gt(record.numel()) == 1 && !self.setup.assumed.contains_key(&value);
            ensure!(!too_small, Shape, "its inputs make {name} {inferred}, but the file records the smaller {record}");
            // With the record's shape and its base's strides, a view could reach past its base.
            let is_view =
                matches!(alias, Alias::View(_) | Alias::Sometimes(_)) && !self.setup.assumed.contains_key(&value);
            ensure!(!is_view, Shape, "its inputs make the view {name} {inferred}, but the file records {record}");
            let message = format!("its rule gives {inferred} for {name}, but the file's {record} is used");
            self.node.inspect(|&node| self.warn(node, message));
            return Ok(false);
        }
        Ok(wins || conflict)
    }
}
