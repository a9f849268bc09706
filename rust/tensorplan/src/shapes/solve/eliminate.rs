//! Solves the equations one symbol at a time, and gives the example's size to each symbol that they leave open.

use std::collections::BTreeSet;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::Solver;
use crate::error::{Hint, Result, bail, ensure};
use crate::shapes::SymbolValues;
use crate::sym::{Expr, Symbol};

/// Enough for thousands of equalities, however low the limit on nodes is set. A step rewrites one of them.
const LEAST_WORK: u64 = 1 << 20;
/// Most values are one symbol, and are rewritten that much faster.
const VALUES_PER_STEP: usize = 32;

/// Expressions that must be 0, by their place.
#[derive(Default)]
struct Gaps {
    all: Vec<Expr>,
    /// Those that each symbol is in.
    naming: FxHashMap<Arc<str>, BTreeSet<usize>>,
    /// Those that have not been tried as they now stand. One in a single symbol goes first, since it needs no division
    /// of expressions.
    untried: BTreeSet<(bool, usize)>,
}

impl Gaps {
    fn rewrite(&mut self, place: usize, values: &SymbolValues) {
        let gap = values.apply(&self.all[place]);
        let symbols = gap.symbols();
        symbols.iter().for_each(|symbol| _ = self.naming.entry(symbol.name.clone()).or_default().insert(place));
        [false, true].iter().for_each(|&several| _ = self.untried.remove(&(several, place)));
        self.untried.extend(gap.term().map(|_| (symbols.len() > 1, place)));
        self.all[place] = gap;
    }

    fn next(&mut self) -> Option<Expr> {
        self.all.get(self.untried.pop_first()?.1).cloned()
    }
}

impl Solver<'_> {
    fn assign(&mut self, name: Arc<str>, value: Expr) {
        let values = &mut self.solution.values.0;
        for &index in &self.open {
            let old = &mut values[index];
            *old = old.substitute(&|symbol| (symbol.name == name).then(|| value.clone()));
        }
        self.open.extend(value.term().map(|_| values.len()));
        values.insert(name, value);
    }

    /// The symbols that must stay open, because a range was given for them.
    fn ranged(&self) -> FxHashSet<Arc<str>> {
        let now: Vec<Expr> = self.ranges.iter().map(|range| self.solution.values.apply(&range.0)).collect();
        now.iter().flat_map(Expr::symbols).map(|symbol| symbol.name.clone()).collect()
    }

    /// The best symbol to solve `gap == 0` for, and its value.
    fn pivot(&self, gap: &Expr) -> Option<(Arc<str>, Expr)> {
        let (ranged, symbols) = (self.ranged(), &self.interface.symbols.0);
        let solved = gap.symbols().into_iter().filter_map(|symbol: &Symbol| {
            let (scale, rest) = gap.linear_in(symbol.name())?;
            let place = symbols.get_index_of(&symbol.name);
            let exact = (-&rest).exact_div(&scale.into());
            let value =
                exact.or_else(|| (place.is_none() || rest.term().is_none()).then(|| (-rest).floor_div(scale)))?;
            // Variables go first, then symbols that no input has; a sum reads better than a difference.
            let in_inputs = self.interface.uses(symbol.name());
            let cost = (
                place.is_some(),
                in_inputs,
                ranged.contains(&symbol.name),
                value.range().min < 0,
                std::cmp::Reverse(place),
            );
            Some((cost, symbol.name.clone(), value))
        });
        solved.min_by_key(|solved| solved.0).map(|solved| (solved.1, solved.2))
    }

    pub(super) fn eliminate(&mut self) -> Result<()> {
        let mut gaps = Vec::new();
        for index in 0..self.equations.len() {
            let (model, given, _) = &self.equations[index];
            match model
                .as_symbol()
                .filter(|symbol| given.term().is_none() && !self.solution.values.0.contains_key(&symbol.name))
            {
                Some(symbol) => self.assign(symbol.name.clone(), given.clone()),
                None => gaps.push(model - given),
            }
        }
        gaps.extend_from_slice(&self.interface.equalities);
        for (name, value) in self.earlier.iter().flat_map(|earlier| &earlier.0) {
            if value.as_symbol().is_none_or(|symbol| symbol.name != *name) {
                let described = self.interface.symbols.0.get(name);
                let own = described.map_or_else(|| Expr::from(&Symbol::input(name)), |own| own.symbol.clone());
                let value =
                    value.substitute(&|symbol| Some(self.interface.symbols.0.get(&symbol.name)?.symbol.clone()));
                gaps.push(own - value);
            }
        }
        self.spend(gaps.len())?;
        let mut open = Gaps { all: gaps, ..Gaps::default() };
        (0..open.all.len()).for_each(|place| open.rewrite(place, &self.solution.values));
        while let Some(gap) = open.next() {
            let Some((name, value)) = self.pivot(&gap) else { continue };
            self.assign(name.clone(), value);
            let changed = open.naming.remove(&name).unwrap_or_default();
            self.spend(changed.len() + self.open.len() / VALUES_PER_STEP)?;
            changed.into_iter().for_each(|place| open.rewrite(place, &self.solution.values));
        }
        Ok(())
    }

    fn spend(&mut self, steps: usize) -> Result<()> {
        self.work += steps as u64;
        let most = self.limits.nodes.max(LEAST_WORK);
        ensure!(self.work <= most, Limit, "the equations between sizes take more steps than the limit nodes allows");
        Ok(())
    }

    pub(super) fn take_examples(&mut self) -> Result<()> {
        let ranged = self.ranged();
        for variable in &self.variables {
            let value = self.solution.values.apply(variable);
            let bound = value.symbols().iter().all(|symbol| ranged.contains(&symbol.name));
            let hint = || Hint::GiveDims { names: vec![variable.to_string()] };
            ensure!(bound, Binding => hint(), "the variable {variable} is not bound");
        }
        let examples = self.earlier.is_none();
        for (name, described) in self.interface.symbols.0.iter().filter(|_| examples) {
            if let Some(example) =
                described.example.filter(|_| !self.solution.values.0.contains_key(name) && !ranged.contains(name))
            {
                self.assign(name.clone(), example.into());
                self.solution.from_example.push(name.clone());
                self.eliminate()?;
            }
        }
        for input in &self.interface.inputs {
            let dims: Vec<Expr> = input.numbers().iter().map(|dim| self.solution.values.apply(dim)).collect();
            if let Some(symbol) = dims.iter().flat_map(Expr::symbols).find(|symbol| !ranged.contains(&symbol.name)) {
                let shown = dims.iter().map(|dim| if dim.term().is_some() { "N".into() } else { dim.to_string() });
                let hint = match input.fact.is_tensor() {
                    true => Hint::GiveShape { input: input.name.to_string(), dims: shown.collect() },
                    false => Hint::GiveValue { input: input.name.to_string() },
                };
                bail!(Binding => hint, "the size {} is not bound", self.interface.symbols.label(symbol));
            }
        }
        Ok(())
    }
}
