//! Sizes that depend on data, and their bounds. A bound is an expression of the input sizes. It comes from the rule that
//! makes the size, from a check in the graph, from the user, or from the bound of another size.

use std::sync::Arc;

use indexmap::{IndexMap, IndexSet};
use rustc_hash::FxBuildHasher;

use crate::ir::{Fact, NodeId};
use crate::sym::{Expr, Func, Origin, Range, Symbol};

/// A bound of so many elements is none: their bytes would soon overflow.
const ENDLESS: i64 = 1 << 56;
/// How often bounds are passed along all links, forwards and backwards in turn.
const MOST_SWEEPS: usize = 6;
/// Among more sizes than this, those that the others would bound are not looked for.
const MOST_CANDIDATES: usize = 64;

#[derive(Clone, Debug)]
struct DataSize {
    symbol: Symbol,
    node: Option<NodeId>,
    ends: [Expr; 2],
    /// For a symbol of the file, the bound that its node's rule gives. The file's range also takes in later checks.
    by_rule: Option<Expr>,
    /// The first node that fills a tensor of this size, and the bound that was certain by then.
    filled: Option<(NodeId, Expr)>,
    /// Whether the file has a symbol of its own for it.
    is_renamed: bool,
}

/// A buffer that is too small for what its node can write, unless a check that comes later would pass.
#[derive(Clone, Debug)]
pub(super) struct LateCheck {
    pub symbol: Symbol,
    pub node: NodeId,
    pub most: Expr,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct DataSizes {
    sizes: IndexMap<Arc<str>, DataSize, FxBuildHasher>,
    /// Pairs in which the first is at most the second, kept so that a bound that comes later passes from size to size.
    links: IndexSet<(Expr, Expr), FxBuildHasher>,
    /// Dims with a bound of the user's that those of their symbols do not imply.
    caps: Vec<(Expr, Expr)>,
}

/// The dims of a fact that depend on data, and likewise a number's value or a sequence's length.
pub(super) fn data_dims(fact: &Fact) -> Vec<Expr> {
    let is_plain = fact.is_tensor() && fact.cases.is_none() && fact.items.is_none();
    if is_plain && !fact.shape().unwrap_or_default().iter().any(Expr::is_data_dependent) {
        return Vec::new();
    }
    let members = fact.items.iter().flat_map(|members| &members.runs).map(|run| &run.most);
    let dims = fact.cases().iter().chain(members).flat_map(|case| case.shape().unwrap_or_default());
    let item = (!fact.is_tensor()).then(|| fact.item());
    dims.chain(&item).filter(|dim| dim.is_data_dependent()).cloned().collect()
}

fn data_symbols(expr: &Expr) -> impl Iterator<Item = &Symbol> {
    let symbols = if expr.is_data_dependent() { expr.symbols() } else { Vec::new() };
    symbols.into_iter().filter(|symbol| symbol.is_data_dependent())
}

impl DataSizes {
    fn entry(&mut self, symbol: &Symbol, node: Option<NodeId>) -> &mut DataSize {
        self.sizes.entry(symbol.name.clone()).or_insert_with(|| DataSize {
            symbol: symbol.clone(),
            node,
            ends: Default::default(),
            by_rule: None,
            filled: None,
            is_renamed: false,
        })
    }

    pub(super) fn find(&self, name: &str) -> Option<&Symbol> {
        self.sizes.get(name).map(|size| &size.symbol)
    }

    fn ends(&self, symbol: &Symbol) -> [Expr; 2] {
        let found = self.sizes.get(&symbol.name).map(|size| size.ends.clone()).unwrap_or_default();
        tighter(found, [symbol.range.min, symbol.range.max].map(Expr::range_end))
    }

    pub(crate) fn extremes(&self, expr: &Expr) -> [Expr; 2] {
        let mut ends = expr.extremes(&|symbol| self.ends(symbol));
        for (dim, most) in self.caps.iter().filter(|_| expr.is_data_dependent()) {
            if let Some(times) = expr.exact_div(dim).filter(|times| times.range().min >= 0) {
                let [_, times] = times.extremes(&|symbol| self.ends(symbol));
                ends = tighter(ends, [Expr::UNKNOWN, times * most]);
            }
        }
        ends
    }

    /// The most that a size can be whatever the data is, or unknown.
    pub(crate) fn at_most(&self, size: &Expr) -> Expr {
        if !size.is_data_dependent() {
            return size.clone();
        }
        let most = self.extremes(size)[1].max(0);
        if most.is_missing() || most.range().min >= ENDLESS { Expr::UNKNOWN } else { most }
    }

    /// A new size between two ends, either of which may be unknown or depend on data. It replaces any of that name.
    /// `always` says that its node runs on every call.
    pub(super) fn make(&mut self, name: Arc<str>, node: Option<NodeId>, ends: [Expr; 2], always: bool) -> Expr {
        let ([least, _], [_, most]) = (self.extremes(&ends[0]), self.extremes(&ends[1]));
        if least == most && least.is_known() {
            return least;
        }
        if self.sizes.shift_remove(&name).is_some() {
            self.links.retain(|(a, b)| !data_symbols(a).chain(data_symbols(b)).any(|symbol| symbol.name == name));
        }
        let range = Range::new(least.range().min, most.range().max.max(least.range().min));
        let symbol = Symbol { origin: Origin::Data, name, range };
        self.entry(&symbol, node).ends = tighter([least, most], Default::default());
        let (size, [below, above]) = (Expr::from(&symbol), ends);
        self.link(&size, &above);
        if always {
            self.link(&below, &size);
        }
        size
    }

    fn link(&mut self, smaller: &Expr, larger: &Expr) {
        if smaller.is_data_dependent() && larger.is_data_dependent() && smaller.is_known() && larger.is_known() {
            self.links.insert((smaller.clone(), larger.clone()));
        }
    }

    /// Records that a symbol of the file stands for a size that a rule gave.
    pub(super) fn equate(&mut self, symbol: &Symbol, size: &Expr, node: Option<NodeId>) {
        let (ends, own) = (self.extremes(size), Expr::from(symbol));
        if !self.sizes.contains_key(&symbol.name) {
            self.entry(symbol, node).by_rule = Some(ends[1].clone());
            let renamed = size.as_symbol().and_then(|made| self.sizes.get_mut(&made.name));
            renamed.into_iter().filter(|made| made.node == node).for_each(|made| made.is_renamed = true);
        }
        self.tighten(symbol, ends);
        self.link(&own, size);
        self.link(size, &own);
    }

    /// Notes the sizes in a result of `node`.
    pub(super) fn note(&mut self, fact: &Fact, node: NodeId) {
        for dim in data_dims(fact) {
            for symbol in data_symbols(&dim) {
                if self.entry(symbol, Some(node)).filled.is_none() {
                    let [_, most] = self.ends(symbol);
                    let size = self.entry(symbol, Some(node));
                    let most = size.by_rule.take().unwrap_or(most);
                    size.filled = fact.is_tensor().then_some((node, most));
                }
            }
        }
    }

    /// Says whether that changed anything.
    fn tighten(&mut self, symbol: &Symbol, ends: [Expr; 2]) -> bool {
        let old = self.ends(symbol);
        let new = tighter(old.clone(), ends);
        let changed = new != old;
        self.entry(symbol, None).ends = new;
        changed
    }

    /// Bounds the symbols of `size`, given that it is at most `most`. Says whether that changed anything.
    fn cap(&mut self, size: &Expr, most: &Expr) -> bool {
        let (mut found, mut changed) = (Vec::new(), false);
        let ([_, most], least) = (self.extremes(most), |part: &Expr| self.extremes(part)[0].clone());
        size.cap_symbols(&most, &least, &mut |symbol, most| found.push((symbol.clone(), most)));
        for (symbol, most) in found {
            changed |= self.tighten(&symbol, [Expr::UNKNOWN, most]);
        }
        changed
    }

    /// Takes what bounds it can from a condition that the graph checks.
    pub(super) fn learn(&mut self, condition: &Expr) {
        for part in condition.conjuncts() {
            let not_negative = match (part.as_call(Func::NotNegative), part.as_call(Func::IsZero)) {
                (Some([x]), _) => vec![x.clone()],
                (_, Some([x])) => vec![x.clone(), -x],
                _ => continue,
            };
            for x in not_negative.iter().filter(|x| !x.is_float()) {
                self.cap(&-x, &Expr::ZERO);
                for symbol in data_symbols(x) {
                    if let Some((scale @ 1.., rest)) = x.linear_in(symbol.name()) {
                        let [least, _] = self.extremes(&(-rest).ceil_div(scale));
                        self.tighten(symbol, [least, Expr::UNKNOWN]);
                    }
                }
                if data_symbols(x).count() > 1 {
                    self.links.insert((-x, Expr::ZERO));
                }
            }
        }
    }

    /// Takes the user's word that each dim is at most its bound.
    pub(super) fn promise(&mut self, bounds: &[(Expr, Expr)]) {
        bounds.iter().for_each(|(dim, most)| _ = self.cap(dim, most));
        let mut links: Vec<_> = bounds.iter().chain(&self.links).cloned().collect();
        for _ in 0..MOST_SWEEPS {
            if links.iter().filter(|(smaller, larger)| self.cap(smaller, larger)).count() == 0 {
                break;
            }
            links.reverse();
        }
        let loose = bounds.iter().filter(|(dim, most)| self.at_most(dim).le(most) != 1);
        self.caps.extend(loose.cloned().collect::<Vec<_>>());
    }

    /// The sizes whose bound is below what was certain when a tensor was first filled.
    pub(super) fn late_checks(&self) -> Vec<LateCheck> {
        let late = |size: &DataSize| {
            let ((node, certain), [_, most]) = (size.filled.as_ref()?, self.ends(&size.symbol));
            (most.is_known() && certain.le(&most) != 1).then(|| LateCheck {
                symbol: size.symbol.clone(),
                node: *node,
                most,
            })
        };
        self.sizes.values().filter_map(late).collect()
    }

    /// A condition on the input sizes under which some data meets `condition`: its least sizes do, or its greatest.
    pub(super) fn can_meet(&self, condition: &Expr) -> Expr {
        let at = |end: usize| {
            condition.substitute(&|symbol| {
                let [least, most] = symbol.is_data_dependent().then(|| self.ends(symbol))?;
                Some(match most.is_known() {
                    true if end == 1 || !least.is_known() => most,
                    true => least.min(most),
                    false if least.is_known() => least + i64::from(end == 1) * 5040,
                    false => Expr::ZERO,
                })
            })
        };
        [0, 1].map(at).into_iter().filter(Expr::is_known).fold(Expr::ZERO, |any, holds| any.or(holds))
    }

    /// The fewest sizes to bound so that these facts are, each with the node that makes it. Also gives the places of the
    /// facts that no such bound helps.
    pub(crate) fn to_bound(&self, facts: &[&Fact]) -> (Vec<(&str, NodeId)>, Vec<usize>) {
        let is_open = |sizes: &Self, dim: &Expr| !sizes.at_most(dim).is_known();
        let open_dims = |fact: &&Fact| {
            let sizes = fact.items.as_ref().map_or_else(|| data_dims(fact), |members| vec![members.bytes.clone()]);
            sizes.into_iter().filter(|size| is_open(self, size)).collect()
        };
        let by_fact: Vec<Vec<Expr>> = facts.iter().map(open_dims).collect();
        let mut dims: IndexSet<&Expr> = by_fact.iter().flatten().collect();
        let wanted: IndexSet<&str> = dims.iter().flat_map(|dim| data_symbols(dim)).map(Symbol::name).collect();
        let mut chosen: Vec<&DataSize> = (self.sizes.values())
            .filter(|size| {
                (!size.is_renamed || wanted.contains(size.symbol.name())) && is_open(self, &(&size.symbol).into())
            })
            .collect();
        let with = |chosen: &[&DataSize]| {
            let mut trial = self.clone();
            // Any number shows which sizes follow.
            trial.promise(&chosen.iter().map(|size| ((&size.symbol).into(), Expr::int(16))).collect::<Vec<_>>());
            trial
        };
        let all = with(&chosen);
        dims.retain(|dim| !is_open(&all, dim));
        if chosen.len() > MOST_CANDIDATES {
            chosen.retain(|size| wanted.contains(size.symbol.name()));
        }
        // The latest go first, so that the sizes which the others are made from stay.
        for place in (0..chosen.len()).rev().filter(|_| wanted.len() <= MOST_CANDIDATES) {
            let dropped = chosen.remove(place);
            let trial = with(&chosen);
            if dims.iter().any(|dim| is_open(&trial, dim)) {
                chosen.insert(place, dropped);
            }
        }
        let is_helped = |own: &[Expr]| !own.is_empty() && own.iter().all(|dim| dims.contains(dim));
        let named = chosen.iter().filter_map(|size| Some((size.symbol.name(), size.node?))).collect();
        (named, (0..facts.len()).filter(|&place| !is_helped(&by_fact[place])).collect())
    }
}

fn tighter([a, b]: [Expr; 2], [c, d]: [Expr; 2]) -> [Expr; 2] {
    let join = |x: Expr, y: Expr, func| match (x.is_known(), y.is_known()) {
        (true, true) => Expr::call(func, &[x, y]),
        (true, false) => x,
        (false, true) => y,
        (false, false) => Expr::UNKNOWN,
    };
    [join(a, c, Func::Max), join(b, d, Func::Min)]
}
