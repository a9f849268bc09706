//! Adds nodes to a draft, in the top level or in the loop bodies that are open.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::form::Offer;
use super::source::Source;
use crate::edit::{Draft, DraftNode};
use crate::error::Result;
use crate::ir::{Arg, Argument, BlockId, DType, Fact, OpName, Value, ValueId};
use crate::sym::{Expr, Func, Origin, Range, Symbol};

/// The stem of the symbol that [`Writer::indices`] gives.
const INDICES: &str = "indices";

/// The pieces of one region, and the value that they make up.
pub(super) struct Pieces {
    pub offer: Offer,
    pub units: Expr,
    pub result: ValueId,
    pub shape: Vec<Expr>,
    pub dtype: DType,
    /// The result's axes in memory, outermost first.
    pub order: Vec<usize>,
    pub axis: usize,
    pub grain: i64,
}

/// The units that one piece yields. `end` may lie past the last, where slices clamp; `length` never does.
pub(super) struct Extent {
    pub start: Expr,
    pub end: Expr,
    pub length: Expr,
}

pub(super) type Piece<'a> = &'a mut dyn FnMut(&mut Writer, &Extent) -> Result<ValueId>;

/// How a dialect says the few things that pieces need.
pub(super) trait Nodes {
    fn constant(&self, writer: &mut Writer, number: i64) -> Result<Arg>;

    fn dim(&self, writer: &mut Writer, tensor: ValueId, axis: usize) -> Result<ValueId>;

    /// A sum, product, least, greatest, or quotient or remainder by a positive number, rounded down.
    fn arithmetic(&self, writer: &mut Writer, func: Func, pair: [Arg; 2], is_natural: bool) -> Result<ValueId>;

    /// The operand that lists these sizes.
    fn sizes(&self, writer: &mut Writer, sizes: &[Expr]) -> Result<Arg>;

    /// Gives a value that held these sizes of a tensor, which is now gone, the same contents.
    fn restate(&self, writer: &mut Writer, value: ValueId, sizes: &[Expr]) -> Result<()>;

    /// `is_within` says that the rows lie within the axis.
    fn slice(
        &self,
        writer: &mut Writer,
        tensor: ValueId,
        axis: usize,
        rows: [&Expr; 2],
        is_within: bool,
    ) -> Result<ValueId>;

    fn reshape(&self, writer: &mut Writer, tensor: ValueId, from: &[Expr], to: &[Expr]) -> Result<ValueId>;

    /// A copy that may be written.
    fn copy(&self, writer: &mut Writer, tensor: ValueId) -> Result<ValueId>;

    /// Adds each piece's nodes by calling `piece`, and joins what they yield.
    fn join(&self, writer: &mut Writer, pieces: &Pieces, piece: Piece) -> Result<()>;
}

pub(super) struct Scope {
    pub block: BlockId,
    /// The symbols that only this block knows, each with what it stands for.
    pub symbols: FxHashMap<String, Expr>,
    pub numbers: FxHashMap<Expr, Arg>,
}

pub(super) struct Writer<'a> {
    pub source: &'a Source<'a>,
    pub nodes: &'a dyn Nodes,
    pub draft: &'a mut Draft,
    /// Outermost first.
    pub scopes: Vec<Scope>,
    /// Values that are made once for the whole model, by a key of the dialect's own.
    pub shared: FxHashMap<String, ValueId>,
    /// The scope that nodes go to.
    level: usize,
    /// No name in the model begins with it.
    prefix: String,
    made: usize,
}

impl Scope {
    fn new(block: BlockId) -> Self {
        Self { block, symbols: FxHashMap::default(), numbers: FxHashMap::default() }
    }
}

impl<'a> Writer<'a> {
    pub(super) fn new(source: &'a Source, nodes: &'a dyn Nodes, draft: &'a mut Draft) -> Self {
        let graph = source.graph;
        let values = graph.values.iter().map(|(_, value)| value.name());
        let names = values.chain(graph.nodes.iter().map(|(node, _)| graph.node_name(node)));
        let underscores = |rest: &str| rest.len() - rest.trim_start_matches('_').len() + 1;
        let more = names.filter_map(|name| name.strip_prefix("piece")).map(underscores).max().unwrap_or(0);
        let prefix = format!("piece{}", "_".repeat(more));
        let scopes = vec![Scope::new(BlockId::ROOT)];
        Self { source, nodes, draft, scopes, shared: FxHashMap::default(), level: 0, prefix, made: 0 }
    }

    pub(super) fn block(&self) -> BlockId {
        self.scopes[self.level].block
    }

    pub(super) fn at_level<T>(&mut self, level: usize, add: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let before = std::mem::replace(&mut self.level, level);
        let added = add(self);
        self.level = before;
        added
    }

    /// A subgraph, which `fill` gives its inputs and nodes and whose outputs it returns.
    pub(super) fn subgraph(&mut self, fill: impl FnOnce(&mut Self) -> Result<Vec<ValueId>>) -> Result<Arg> {
        let name = self.name();
        let block = self.draft.add_block(&name)?;
        self.scopes.push(Scope::new(block));
        let outputs = self.at_level(self.scopes.len() - 1, fill);
        self.scopes.pop();
        self.draft[block].outputs = outputs?.into_iter().map(Arg::Value).collect();
        Ok(Arg::Graph(block))
    }

    /// A symbol of the open body that stands for a size, which is taken to be no less than `least`.
    pub(super) fn local_symbol(&mut self, stem: &str, least: i64, meaning: Expr) -> Expr {
        let name = format!("{stem} {}", self.level);
        self.scopes[self.level].symbols.insert(name.clone(), meaning);
        Expr::ranged(name, Range::new(least, i64::MAX), Origin::Input)
    }

    /// A symbol of the open body for a number that it has already.
    pub(super) fn given_symbol(&mut self, stem: &str, number: Arg) -> Expr {
        let symbol = self.local_symbol(stem, 0, Expr::UNKNOWN);
        self.scopes[self.level].numbers.insert(symbol.clone(), number);
        symbol
    }

    /// The start of a piece of the open body whose units are listed in a vector. A slice from there gathers those.
    pub(super) fn indices(&mut self, units: Arg) -> Expr {
        self.given_symbol(INDICES, units)
    }

    /// The next input of the open body.
    pub(super) fn input(&mut self, fact: impl Into<Option<Fact>>) -> Result<ValueId> {
        let (value, block) = (self.value()?, self.block());
        self.draft[value].declared = fact.into().map(Arc::new);
        self.draft[block].inputs.push(Arg::Value(value));
        Ok(value)
    }

    /// Has the node that makes a value, which nothing reads yet, make another.
    pub(super) fn make_instead(&mut self, made: ValueId, wanted: ValueId) {
        if let Some(node) = self.draft[made].producer {
            self.draft[node].outputs = [Some(wanted)].into_iter().collect();
        }
    }

    pub(super) fn name(&mut self) -> String {
        self.made += 1;
        format!("{}{}", self.prefix, self.made)
    }

    pub(super) fn value(&mut self) -> Result<ValueId> {
        let name = self.name();
        self.draft.add_value(self.block(), name.into())
    }

    /// Adds a node whose result is a value that exists already.
    pub(super) fn define(
        &mut self,
        result: ValueId,
        op: &OpName,
        operands: Vec<Arg>,
        keywords: Vec<(&str, Arg)>,
    ) -> Result<()> {
        self.define_all(&[result], op, operands, keywords)
    }

    pub(super) fn define_all(
        &mut self,
        results: &[ValueId],
        op: &OpName,
        operands: Vec<Arg>,
        keywords: Vec<(&str, Arg)>,
    ) -> Result<()> {
        let operands = operands.into_iter().map(|arg| Argument { name: "".into(), arg, keyword: false });
        let keywords = keywords.into_iter().map(|(name, arg)| Argument { name: name.into(), arg, keyword: true });
        let mut node = DraftNode::new(self.draft.operator(op)?, operands.chain(keywords).collect::<Vec<_>>());
        node.outputs.extend(results.iter().copied().map(Some));
        self.draft.add_node(self.block(), node).map(drop)
    }

    pub(super) fn call(&mut self, op: &OpName, operands: Vec<Arg>, keywords: Vec<(&str, Arg)>) -> Result<ValueId> {
        let result = self.value()?;
        self.define(result, op, operands, keywords).map(|()| result)
    }

    /// Gives a new value the name of one of the model's, and all that the file says of that.
    pub(super) fn pass_on(&mut self, old: ValueId, new: ValueId) {
        let (was, is) = (self.draft[old].clone(), self.draft[new].clone());
        self.draft[old] = Value { block: was.block, producer: was.producer, ..is.clone() };
        self.draft[new] = Value { block: is.block, producer: is.producer, ..was };
    }

    /// The value under that key, which `make` adds to the top level the first time.
    pub(super) fn once(&mut self, key: String, make: impl FnOnce(&mut Self) -> Result<ValueId>) -> Result<ValueId> {
        if let Some(&known) = self.shared.get(&key) {
            return Ok(known);
        }
        let value = self.at_level(0, make)?;
        self.shared.insert(key, value);
        Ok(value)
    }
}

impl Pieces {
    /// Equal shares of the units, which may be empty where there are few.
    pub(super) fn shares(&self) -> impl Iterator<Item = Extent> + '_ {
        let edge = |piece: i64| (&self.units * piece).floor_div(self.offer.pieces);
        (0..self.offer.pieces).map(move |piece| {
            let (start, end) = (edge(piece), edge(piece + 1));
            Extent { length: &end - &start, start, end }
        })
    }

    /// Those of a loop. An empty axis still gets one, so that there is something to join.
    pub(super) fn trips(&self) -> Expr {
        from_zero(&self.units).ceil_div(self.offer.length).max(1)
    }

    /// The least length at which the trips cover the units if all have it, and whether no unit is then covered twice.
    pub(super) fn common_length(&self) -> (Expr, bool) {
        let units = from_zero(&self.units);
        if self.offer.length == 1 {
            return (units.min(1), true);
        }
        let trips = self.trips();
        let length = (&units + &trips - 1).floor_div(&trips);
        let is_even = trips * &length == units;
        (length, is_even)
    }
}

pub(super) fn is_indices(start: &Expr) -> bool {
    start
        .as_symbol()
        .is_some_and(|symbol| symbol.name().strip_prefix(INDICES).is_some_and(|rest| rest.starts_with(' ')))
}

/// A size whose symbols may be 0, which analyses leave out.
pub(super) fn from_zero(size: &Expr) -> Expr {
    size.substitute(&|symbol: &Symbol| {
        Some(Expr::ranged(symbol.name(), Range::new(0, symbol.range.max), Origin::Input))
    })
}
