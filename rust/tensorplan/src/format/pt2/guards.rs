//! What a program demands of its inputs beyond the ranges of its symbols: the ranges of derived dims, and
//! `guards_code`, which names inputs by their path in the Python call. A guard that is not understood is a warning.

use indexmap::IndexSet;
use rustc_hash::{FxBuildHasher, FxHashMap};
use serde_json::Value;

use super::schema::{Bounds, NamedTuple, Pairs, Text};
use super::symbols::{Symbols, enforced_for_size, range_of};
use crate::error::{Result, ensure, err};
use crate::ir::{Arg, Graph, Operand, Signature, Tree};
use crate::limits::Limits;
use crate::sym::{self, Expr};

/// A container of the call with its children by key, or the leaf at that place among the inputs.
#[derive(Default)]
struct Place {
    children: FxHashMap<String, usize>,
    leaf: Option<usize>,
}

/// Every path by which a guard may name an input. A key is spelt the same as an item and as an attribute.
#[derive(Default)]
struct Paths {
    places: Vec<Place>,
    leaves: Vec<usize>,
    /// The locals of `forward`.
    locals: usize,
}

fn key_text(key: &Value) -> String {
    key.as_str().map_or_else(|| key.to_string(), |name| format!(".{name}"))
}

impl Paths {
    fn push(&mut self, children: impl IntoIterator<Item = (String, usize)>) -> usize {
        self.places.push(Place { children: children.into_iter().collect(), leaf: None });
        self.places.len() - 1
    }

    fn add(&mut self, tree: &Tree, tuples: &FxHashMap<&str, &NamedTuple>) -> usize {
        if tree.kind.is_none() {
            self.places.push(Place { leaf: Some(self.leaves.len()), ..Place::default() });
            self.leaves.push(self.places.len() - 1);
            return self.places.len() - 1;
        }
        let children: Vec<usize> = tree.children.iter().map(|child| self.add(child, tuples)).collect();
        let keys: Vec<String> = match tree.context.as_str().and_then(|name| tuples.get(name)) {
            Some(tuple) => tuple.field_names.iter().map(|name| format!(".{name}")).collect(),
            None => tree.keys().unwrap_or_default().iter().map(key_text).collect(),
        };
        // A dict's integer key comes later than the position of that number, and so replaces it.
        let by_position = children.iter().enumerate().map(|(position, &child)| (position.to_string(), child));
        self.push(by_position.chain(keys.into_iter().zip(children.iter().copied())))
    }

    fn new(signature: &Signature, tuples: &Pairs<'_, NamedTuple>) -> Option<Self> {
        let mut paths = Self::default();
        let call = paths.add(&Tree::parse(signature.in_spec()?)?, &tuples.iter().collect());
        let args = paths.child(call, "0")?;
        let kwargs = paths.child(call, "1")?;
        let flat = paths.push(paths.leaves.clone().into_iter().enumerate().map(|(at, leaf)| (at.to_string(), leaf)));
        // Names that tracers give the whole call. The real arguments, which follow, hide them.
        let mut locals: Vec<_> =
            [(".flat_args".into(), flat), (".args".into(), call), (".kwargs".into(), kwargs)].into();
        let mut starred = FxHashMap::<&str, Vec<_>>::default();
        for (position, name) in signature.forward_arg_names().unwrap_or_default().iter().enumerate() {
            let Some(child) = paths.child(args, &position.to_string()) else { break };
            locals.push((format!(".{name}"), child));
            // The members of `*rest` are listed as `rest_0`, `rest_1`.
            if let Some((rest, index)) = name.rsplit_once('_').filter(|(_, index)| index.parse::<u32>().is_ok()) {
                starred.entry(rest).or_default().push((index.to_string(), child));
            }
        }
        let mut locals: FxHashMap<_, _> = locals.into_iter().collect();
        for (rest, members) in starred {
            let rest = format!(".{rest}");
            if locals.get(&rest).is_none_or(|&place| place == call) {
                locals.insert(rest, paths.push(members));
            }
        }
        locals.extend(paths.places.get(kwargs)?.children.clone());
        paths.locals = paths.push(locals);
        Some(paths)
    }

    fn child(&self, place: usize, key: &str) -> Option<usize> {
        self.places.get(place)?.children.get(key).copied()
    }

    /// The place among the inputs of the one that `reference` begins with, and the rest of `reference`.
    fn follow<'r>(&self, reference: &'r str) -> Option<(usize, &'r str)> {
        let (name, mut rest) = step(reference.strip_prefix('L')?)?;
        // The file does not keep the name of `**keywords`, so any other name may be that.
        let mut place = self.child(self.locals, &name).or_else(|| self.child(self.locals, ".kwargs"))?;
        loop {
            if let Some(leaf) = self.places.get(place)?.leaf {
                return Some((leaf, rest));
            }
            let (key, after) = step(rest)?;
            (place, rest) = (self.child(place, &key)?, after);
        }
    }
}

/// The first `['key']`, `[0]` or `.name` of a path, and what follows it.
fn step(path: &str) -> Option<(String, &str)> {
    let (key, rest) = match path.as_bytes() {
        [b'[', b'\'', ..] => path.get(2..)?.split_once("']")?,
        [b'[', b'"', ..] => path.get(2..)?.split_once("\"]")?,
        [b'[', ..] => return path.get(1..)?.split_once(']').map(|(index, rest)| (index.into(), rest)),
        _ => path.strip_prefix('.').map(|path| path.split_at(path.find(['.', '[']).unwrap_or(path.len())))?,
    };
    Some((format!(".{key}"), rest))
}

/// What `accessor`, such as `.size()[1]`, gives for an input.
fn access(graph: &Graph, input: &Operand, accessor: &str) -> Option<Expr> {
    let fact = match (input, accessor) {
        (Operand::Literal(Arg::Int(value)), "") => return Some(Expr::int(*value)),
        _ => graph[graph.root().find(input.name()?)?].declared.as_ref()?,
    };
    let axis = |index: &str| index.strip_suffix(']')?.parse::<usize>().ok();
    match accessor.split_once('[').unwrap_or((accessor, "")) {
        ("", "") => Some(fact.item()),
        (".size()" | ".shape", index) => fact.shape()?.get(axis(index)?).cloned(),
        (".stride()", index) => fact.strides()?.get(axis(index)?).cloned(),
        (".storage_offset()", "") => fact.storage_offset().cloned(),
        _ => None,
    }
}

#[derive(Default)]
pub(super) struct Guards {
    conditions: IndexSet<Expr, FxBuildHasher>,
    warnings: Vec<String>,
}

impl Guards {
    fn add(&mut self, condition: Expr, symbols: &Symbols<'_>) -> Result<()> {
        ensure!(condition.is_known(), Unsupported, "it has a part of unknown value");
        // The model ran at the example's sizes, so such a guard does not mean what we take it to.
        ensure!(
            symbols.at_example(&condition) != 0,
            Unsupported,
            "it fails at the sizes that the model was exported with"
        );
        self.conditions.extend(condition.conjuncts().iter().filter(|&part| *part != 1).cloned());
        Ok(())
    }

    fn warn(&mut self, guard: &str, outcome: Result<()>) {
        if let Err(cause) = outcome {
            self.warnings.push(format!("the guard {guard:.200} is not enforced: {cause}"));
        }
    }

    pub(super) fn add_ranges(&mut self, ranges: &Pairs<'_, Bounds>, symbols: &Symbols<'_>) {
        for (key, bounds) in ranges.iter().filter(|range| !sym::is_identifier(range.0)) {
            let range = enforced_for_size(range_of(bounds));
            let outcome = symbols.parse(key).and_then(|dim| {
                // The graph's own assertions check what depends on data.
                if dim.is_data_dependent() {
                    return Ok(());
                }
                let binds = range.min > 0 && !super::minimums::follows_from_twos(&dim, range.min);
                let least = if binds { dim.ge(range.min) } else { Expr::ONE };
                self.add(if range.max < i64::MAX { least.and(dim.le(range.max)) } else { least }, symbols)
            });
            self.warn(&format!("on the range of {key}"), outcome);
        }
    }

    pub(super) fn add_code(
        &mut self,
        code: &[Text<'_>],
        tuples: &Pairs<'_, NamedTuple>,
        (graph, signature): (&Graph, &Signature),
        symbols: &Symbols<'_>,
        limits: &Limits,
    ) {
        if code.is_empty() {
            return;
        }
        let passed: Vec<_> = signature.passed().collect();
        let paths = Paths::new(signature, tuples).filter(|paths| paths.leaves.len() == passed.len());
        let mut resolve = |reference: &str| {
            let input = paths.as_ref().and_then(|paths| paths.follow(reference));
            let found = input.and_then(|(leaf, accessor)| access(graph, passed.get(leaf)?, accessor));
            found.ok_or_else(|| err!(NotFound, "{reference:.100} is no size or integer among the inputs"))
        };
        for text in code {
            let outcome = sym::parse(text, limits, &mut resolve).and_then(|guard| self.add(guard.truth(), symbols));
            self.warn(text, outcome);
        }
    }

    /// The conditions, each once, and the warnings.
    pub(super) fn finish(self) -> (Vec<Expr>, Vec<String>) {
        (self.conditions.into_iter().collect(), self.warnings)
    }
}
