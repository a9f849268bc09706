//! Facts that the user sets, among them other dims for an input.

use std::sync::Arc;

use super::Model;
use crate::error::{Result, ensure, err};
use crate::ir::Fact;
use crate::shapes::Described;
use crate::shapes::interface::Interface;
use crate::sym::Expr;

impl Model {
    /// A model in which a top-level value has the parts that `fact` states, whatever the file and the rules say.
    ///
    /// An unknown dim stays as it was. A symbol is the model's own of that name; for an input it may also be a new one,
    /// which is how a fixed dim is made symbolic. The rules then give every shape that depends on it.
    ///
    /// # Errors
    /// If there is no such value, or the fact has a symbol that no input has or contents that do not fit its shape.
    pub fn assume(&self, name: &str, fact: &Fact) -> Result<Self> {
        let mut computation = self.computation()?.fork();
        let value = computation.graph.root().find(name).ok_or_else(|| err!(NotFound, "no value is called {name:?}"))?;
        let Interface { mut inputs, constants, symbols, mut guards, .. } = std::mem::take(&mut computation.interface);
        let (mut symbols, place) =
            (Arc::unwrap_or_clone(symbols), inputs.iter().position(|input| input.value == value));
        let old = place.map_or_else(
            || computation.assumed.get(&value).cloned().unwrap_or_default(),
            |place| Fact::clone(&inputs[place].fact),
        );
        let old_dims = old.shape().filter(|_| old.rank() == fact.rank()).unwrap_or_default();
        let contents = fact.contents();
        for (axis, dim) in
            fact.shape().unwrap_or_default().iter().chain(contents.iter().flat_map(|all| all.iter())).enumerate()
        {
            ensure!(
                axis >= fact.rank().unwrap_or(0) || (dim.range().max >= 0 && !dim.is_float()),
                Usage,
                "{dim} is not a size"
            );
            for symbol in dim.symbols() {
                if symbols.find(symbol.name()).is_none() {
                    ensure!(place.is_some(), Usage, "no input has a dim called {}", symbol.name());
                    let example = |old: &Expr| {
                        old.substitute(&|symbol| Some(symbols.0.get(&symbol.name)?.example?.into())).as_int()
                    };
                    let example = old_dims.get(axis).filter(|_| dim.as_symbol().is_some()).and_then(example);
                    symbols.0.insert(
                        symbol.name.clone(),
                        Described { symbol: Expr::symbol(symbol.name()), label: symbol.name().into(), example },
                    );
                }
            }
        }
        let mut fact =
            fact.map(&mut |expr| expr.substitute(&|symbol| Some(symbols.find(symbol.name())?.symbol.clone())));
        fact.shape
            .iter_mut()
            .flatten()
            .zip(old_dims)
            .filter(|pair| pair.0.is_missing())
            .for_each(|(dim, old)| *dim = old.clone());
        (fact.dtype, fact.shape) = (fact.dtype.or(old.dtype), fact.shape.or(old.shape.clone()));
        if let Some((contents, count)) = contents.zip(fact.numel().as_int()) {
            ensure!(
                Expr::count(contents.len()) == count,
                Usage,
                "{name} has {count} elements, but {} are given",
                contents.len()
            );
        }
        if let Some(place) = place {
            let before = inputs[place].numbers();
            let contents =
                if old.is_tensor() { fact.contents.clone() } else { fact.contents.clone().or(old.contents.clone()) };
            inputs[place].fact = Arc::new(Fact {
                dtype: fact.dtype,
                shape: fact.shape.clone().filter(|_| old.is_tensor()),
                contents,
                ..old.clone()
            });
            // A symbol that no input has any more follows its successor, and so its range and guards still count.
            let after = inputs[place].numbers();
            let still_used = |dim: &Expr| {
                inputs.iter().any(|input| {
                    input
                        .numbers()
                        .iter()
                        .any(|other| other.symbols().iter().any(|symbol| dim.symbols().contains(symbol)))
                })
            };
            let orphans = before
                .iter()
                .zip(&after)
                .filter(|(old, _)| before.len() == after.len() && old.term().is_some() && !still_used(old));
            guards.extend(orphans.map(|(old, new)| old.equals(new)));
        }
        computation.interface = Interface::new(inputs, constants, symbols, guards);
        computation.assumed.insert(value, fact);
        Ok(Self { computation: Some(Arc::new(computation)), ..self.clone() })
    }
}
