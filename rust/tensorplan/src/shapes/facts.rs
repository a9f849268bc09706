//! The facts table as users see it: what one analysis found of each top-level value, by name.

use std::fmt;
use std::sync::Arc;

use indexmap::IndexMap;

use super::{Analysis, Symbols};
use crate::error::{Error, Result, ensure, err};
use crate::ir::{Fact, NameMap, ValueId};
use crate::sym::Expr;

/// Where a fact comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Source {
    /// The operators' rules gave it.
    Inferred,
    /// Only the file says so.
    Declared,
    /// The rules gave it, and the file agrees.
    Both,
    /// The user set it.
    Assumed,
}

impl Source {
    /// Its name in lower case.
    pub fn name(self) -> &'static str {
        ["inferred", "declared", "both", "assumed"][self as usize]
    }
}

/// One row of [`Facts`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Entry {
    /// What is known.
    pub fact: Arc<Fact>,
    /// Where that comes from.
    pub source: Source,
    /// The node that lost what is not known, as text for people.
    pub lost_at: Option<String>,
    is_input: bool,
}

/// What is known of each top-level value, by name. It is the caller's own copy: editing it changes no model.
#[derive(Clone, Debug)]
pub struct Facts {
    entries: NameMap<Entry>,
    symbols: Arc<Symbols>,
    guards: Vec<Expr>,
    assumptions: Vec<Expr>,
    bounds: Vec<(Arc<str>, Expr)>,
    warnings: Vec<String>,
}

impl Facts {
    pub(crate) fn new(analysis: &Analysis, symbols: Arc<Symbols>, guards: Vec<Expr>) -> Self {
        let graph = &analysis.graph;
        let entry = |value: ValueId| Entry {
            fact: analysis.facts[value].clone(),
            source: analysis.sources[value],
            lost_at: analysis.lost.get(&value).map(|&node| graph.describe(node).to_string()),
            is_input: graph[value].producer.is_none(),
        };
        let results = graph.root().sorted.iter().flat_map(|&node| graph[node].results());
        let mut entries = NameMap::with_capacity_and_hasher(graph.root().values.len(), Default::default());
        entries
            .extend(graph.root().input_values().chain(results).map(|value| (graph[value].name.clone(), entry(value))));
        let dims = entries.iter().flat_map(|(_, entry)| entry.fact.shape().unwrap_or_default());
        let sizes = dims
            .filter(|dim| dim.is_data_dependent())
            .flat_map(Expr::symbols)
            .filter(|symbol| symbol.is_data_dependent());
        let bounds: IndexMap<_, _> = sizes.map(|size| (size.name.clone(), analysis.at_most(&size.into()))).collect();
        Self {
            entries,
            symbols,
            guards,
            assumptions: analysis.assumed().cloned().collect(),
            bounds: bounds.into_iter().collect(),
            warnings: analysis.warnings.iter().cloned().collect(),
        }
    }

    /// The row of that value.
    pub fn get(&self, name: &str) -> Option<&Entry> {
        self.entries.get(name)
    }

    /// Every row: the inputs, then results in a valid order.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&str, &Entry)> {
        self.entries.iter().map(|(name, entry)| (&**name, entry))
    }

    /// Each input symbol's name, and the name of the dim that it stands for: the author's, or `input.shape[axis]`.
    pub fn dim_names(&self) -> impl Iterator<Item = (&str, &str)> {
        self.symbols.0.iter().map(|(name, described)| (&**name, &*described.label))
    }

    /// The symbol that stands for the dim of that name.
    pub fn symbol_of(&self, dim_name: &str) -> Option<&str> {
        self.dim_names().find(|pair| pair.1 == dim_name).map(|pair| pair.0)
    }

    /// Whether every input has a shape of integers, and every integer input a value.
    pub fn all_inputs_static(&self) -> bool {
        let fixed =
            |fact: &Fact| if fact.is_tensor() { fact.static_shape().is_some() } else { fact.item().term().is_none() };
        self.iter().all(|(_, entry)| !entry.is_input || fixed(&entry.fact))
    }

    /// The conditions on the input sizes without which the model does not run.
    pub fn guards(&self) -> &[Expr] {
        &self.guards
    }

    /// What else the facts take for granted, beyond each size being at least 1. The model runs without these, but its
    /// shapes are then others; a plan or a shape program works them out anew.
    pub fn assumptions(&self) -> &[Expr] {
        &self.assumptions
    }

    /// Each data-dependent size with the most that it can be, which is unknown if it has no bound.
    pub fn bounds(&self) -> impl Iterator<Item = (&str, &Expr)> {
        self.bounds.iter().map(|(name, most)| (&**name, most))
    }

    /// Unknown operators, stale annotations and the like.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// Moves all facts of a value to a new name.
    ///
    /// # Errors
    /// If `old` is not in the table, or `new` already is.
    pub fn rename(&mut self, old: &str, new: &str) -> Result<()> {
        ensure!(old == new || self.get(new).is_none(), Usage, "a value is already called {new:?}");
        let place = self.entries.get_index_of(old).ok_or_else(|| missing(old))?;
        _ = self.entries.replace_index(place, new.into());
        Ok(())
    }

    /// Forgets a value.
    ///
    /// # Errors
    /// If it is not in the table.
    pub fn erase(&mut self, name: &str) -> Result<Entry> {
        self.entries.shift_remove(name).ok_or_else(|| missing(name))
    }

    /// Forgets everything.
    pub fn clear(&mut self) {
        *self = Self {
            entries: NameMap::default(),
            symbols: Arc::default(),
            guards: vec![],
            assumptions: vec![],
            bounds: vec![],
            warnings: vec![],
        };
    }

    /// An expression with each symbol shown as the dim that it stands for.
    pub fn show(&self, expr: &Expr) -> String {
        self.symbols.show(expr)
    }
}

fn missing(name: &str) -> Error {
    err!(NotFound, "no value is called {name:?}")
}

/// A line for each value, then the guards and the bounds.
impl fmt::Display for Facts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (name, entry) in self.iter() {
            write!(
                f,
                "{}: {}",
                name.escape_debug(),
                entry.fact.show(&|dim| self.show(dim).escape_debug().to_string())
            )?;
            entry.lost_at.iter().try_for_each(|node| write!(f, "  (lost at {})", node.escape_debug()))?;
            writeln!(f)?;
        }
        self.guards.iter().try_for_each(|guard| writeln!(f, "guard: {}", self.show(guard).escape_debug()))?;
        self.assumptions.iter().try_for_each(|taken| writeln!(f, "assumes: {}", self.show(taken).escape_debug()))?;
        self.bounds().try_for_each(|(name, most)| match most.is_known() {
            true => writeln!(f, "bound: {name} <= {}", self.show(most).escape_debug()),
            false => writeln!(f, "bound: none for {name}"),
        })
    }
}
