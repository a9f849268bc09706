//! What a model asks of its caller: inputs with symbolic shapes, and conditions on the symbols.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::error::{Error, err};
use crate::ir::{Arg, Fact, ValueId, ValueKind, show_dims};
use crate::shapes::{Described, SymbolValues, Symbols};
use crate::sym::{Expr, Origin, Range};

#[derive(Clone, Debug)]
pub(crate) struct Input {
    pub name: Arc<str>,
    pub value: ValueId,
    pub fact: Arc<Fact>,
}

impl Input {
    /// The numbers that a caller gives for it: its dims, or an integer's value.
    pub(crate) fn numbers(&self) -> crate::ir::Dims {
        match self.fact.kind {
            ValueKind::Scalar => [self.fact.item()].into_iter().collect(),
            ValueKind::Tensor => self.fact.shape.clone().unwrap_or_default(),
            _ => Default::default(),
        }
    }

    /// One of those numbers, as people name it.
    pub(crate) fn axis_name(&self, axis: usize) -> String {
        if self.fact.is_tensor() { format!("{}.shape[{axis}]", self.name) } else { self.name.to_string() }
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Interface {
    pub inputs: Vec<Input>,
    /// Inputs for which the graph holds one value only.
    pub constants: Vec<(Arc<str>, Arg)>,
    pub symbols: Arc<Symbols>,
    pub guards: Vec<Expr>,
    /// Expressions that the guards demand to be 0.
    pub equalities: Vec<Expr>,
    places: FxHashMap<Arc<str>, usize>,
    /// Each symbol that some input has, and whether it has it as a dim.
    used: FxHashMap<Arc<str>, bool>,
}

impl Interface {
    /// A symbol with an empty label is named after the first input axis that it stands for.
    pub(crate) fn new(
        inputs: Vec<Input>,
        constants: Vec<(Arc<str>, Arg)>,
        mut symbols: Symbols,
        guards: Vec<Expr>,
    ) -> Self {
        for derived in [false, true] {
            for input in &inputs {
                for (axis, dim) in
                    input.numbers().iter().enumerate().filter(|(_, dim)| derived || dim.as_symbol().is_some())
                {
                    let [symbol] = dim.symbols()[..] else { continue };
                    let described = symbols.0.get_mut(&symbol.name).filter(|described| described.label.is_empty());
                    if let Some((described, (scale, rest))) = described.zip(dim.linear_in(symbol.name())) {
                        described.label =
                            (Expr::symbol("axis") - rest).floor_div(scale).show(&|_| input.axis_name(axis));
                    }
                }
            }
        }
        symbols
            .0
            .iter_mut()
            .filter(|entry| entry.1.label.is_empty())
            .for_each(|(name, described)| described.label = name.to_string());
        let mut used = FxHashMap::default();
        for input in &inputs {
            for symbol in input.numbers().iter().flat_map(Expr::symbols) {
                *used.entry(symbol.name.clone()).or_default() |= input.fact.is_tensor();
            }
        }
        let places = inputs.iter().map(|input| input.name.clone()).zip(0..).collect();
        Self {
            places,
            used,
            equalities: Expr::equalities(&guards),
            inputs,
            constants,
            symbols: Arc::new(symbols),
            guards,
        }
    }

    /// The symbols that are dims of tensors, as opposed to integer inputs and strides.
    pub(crate) fn is_size(&self, name: &str) -> bool {
        self.used.get(name) == Some(&true)
    }

    /// Whether a symbol is in some input's dims or value.
    pub(crate) fn uses(&self, name: &str) -> bool {
        self.used.contains_key(name)
    }

    pub(crate) fn input(&self, name: &str) -> Option<&Input> {
        self.inputs.get(*self.places.get(name)?)
    }

    /// The conditions that a symbol's range stands for.
    pub(crate) fn range_guards(described: &Described) -> [Expr; 2] {
        let (name, range) = (described.symbol.to_string(), described.symbol.range());
        let open = Expr::ranged(name, Range::ANY, Origin::Input);
        [open.ge(range.min), open.le(range.max)]
    }

    /// The error for sizes that break a condition on the symbols. It shows the inputs that have a part in it.
    pub(crate) fn refusal(&self, condition: &Expr, values: &SymbolValues, needer: &str) -> Error {
        let mut unseen: Vec<&str> = condition.symbols().into_iter().map(|symbol| symbol.name()).collect();
        let mut culprits = Vec::new();
        for input in &self.inputs {
            let (numbers, before) = (input.numbers(), unseen.len());
            unseen.retain(|name| !numbers.iter().flat_map(Expr::symbols).any(|symbol| symbol.name() == *name));
            let now: Vec<String> = numbers.iter().map(|dim| self.symbols.show(&values.apply(dim))).collect();
            culprits.extend((unseen.len() < before).then(|| match input.fact.is_tensor() {
                true => format!("{} has shape {}", input.name, show_dims(&now)),
                false => format!("{} is {}", input.name, now.concat()),
            }));
        }
        culprits.extend(unseen.into_iter().filter_map(|name| Some(format!("{name} is {}", values.0.get(name)?))));
        if let Some(error) = values.apply(condition).fault().filter(|error| error.kind() == crate::ErrorKind::Overflow)
        {
            return error.at(culprits.join(" and "));
        }
        err!(Binding, "{}, but {needer} needs {}", culprits.join(" and "), self.symbols.show(condition))
    }
}
