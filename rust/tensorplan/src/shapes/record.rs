//! How a rule's result meets what the file says of the same value.
//!
//! PyTorch's record is right where every dynamic size is at least 2, so it serves until a smaller size, or a fact that
//! the user set, makes a value drift from it. From there on the rules serve.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::Source;
use super::engine::{Engine, Setup};
use crate::error::{Error, ErrorKind, Result, ensure};
use crate::ir::{Fact, NodeId, ValueId, ValueKind, layout};
use crate::ops::{Alias, Aliasing, Host};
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
        Some(self.facts.entry(Arc::as_ptr(declared)).or_insert_with(|| Arc::new(declared.map(&mut at_sizes))).clone())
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
    pub(super) fn heed_layouts(&mut self, _id: NodeId, _effects: &mut crate::ops::Effects) {}

    /// Notes how far a value's final fact is from the record.
    pub(super) fn note_drift(&mut self, value: ValueId, fact: &Fact) {
        self.drift[value] = match self.record.of(value) {
            Some(record) if record.dtype != fact.dtype || numbers(&record) != numbers(fact) => Drift::Shape,
            Some(record) if record.strides.is_some() && !layout::same_strides(&record, fact) => Drift::Layout,
            Some(_) => Drift::None,
            None => Drift::Shape,
        };
    }

    /// The fact of a value, from what was inferred and from the record. `drift` is the most of the node's inputs.
    pub(super) fn reconcile(
        &mut self,
        value: ValueId,
        inferred: Fact,
        alias: &Alias,
        drift: Drift,
    ) -> Result<(Arc<Fact>, Source)> {
        self.drift[value] = drift;
        let Some(record) = self.usable_record(value) else { return Ok((self.share(inferred), Source::Inferred)) };
        // Torch 2.5 records the dtypes of an autocast region as if it were none.
        let cast =
            self.autocast.is_some() || self.node.is_some_and(|node| !self.setup.graph[node].subgraphs.is_empty());
        let recast = cast && inferred.is_tensor() && inferred.is_complete() && inferred.dtype != record.dtype;
        if drift == Drift::Shape || (recast && self.setup.graph.conventions().records_win) {
            let dtype = inferred.dtype.or(record.dtype.filter(|_| self.setup.assumed.is_empty()));
            let kind = if inferred == Fact::default() { record.kind } else { inferred.kind };
            let fact = Fact { kind, dtype, ..inferred };
            if self.setup.graph.conventions().records_win {
                self.note_drift(value, &fact);
                // A drift that rests on a premise is none at some sizes, and there the record is used.
                if self.drift[value] != Drift::None && !self.found.premises.is_empty() {
                    self.found.premises.add(agreement(&fact, &record));
                }
            }
            return Ok((Arc::new(fact), Source::Inferred));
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
        let vague =
            !derived && !on_data(record.shape()) && (on_data(record.strides()) || record.offset.is_data_dependent());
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
        self.found.premises.add(Expr::bool(!conflict));
        for (ours, theirs) in ours.iter().zip(&theirs).filter(|pair| pair.0 != pair.1 && pair.0.is_known()) {
            if let Some(symbol) = theirs.as_symbol().filter(|symbol| symbol.is_data_dependent()) {
                if inferred.rank() == record.rank() {
                    self.found.bound(symbol, ours, ours);
                }
            } else if !theirs.is_known() {
                wins = true;
            } else if !ours.is_data_dependent() && !theirs.is_data_dependent() {
                self.found.premises.add(ours.equals(theirs));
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
