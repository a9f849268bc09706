//! From an ATen call as a user writes it to the call as a file has it: a full overload name, and named arguments.
//! A name without an overload is completed only where the arguments leave no doubt.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::error::{Result, bail, ensure, listing};
use crate::ir::{Arg, Argument, Dialect, OpName};
use crate::ops::Operator;

/// Namespaces whose operators have no overloads.
const PLAIN: [&str; 5] = ["higher_order", "_operator", "operator", "math", "torch"];

/// Overloads that differ only in whether the second argument is a tensor.
const PAIRS: [[&str; 2]; 2] = [["Tensor", "Scalar"], ["Tensor_Tensor", "Tensor_Scalar"]];

/// Gives each positional argument its parameter's name.
pub(super) fn name_arguments(op: &OpName, operator: &Operator, arguments: &mut [Argument]) -> Result<()> {
    let names = || operator.params.iter().map(|param| &param.name);
    if operator.params.is_empty() {
        return Ok(());
    }
    for place in 0..arguments.len() {
        if !arguments[place].keyword {
            let Some(name) = names().nth(place) else {
                bail!(Usage, "{op} is given too many arguments; it takes {}", listing(names()));
            };
            arguments[place].name = name.clone();
        }
        let name = &arguments[place].name;
        ensure!(names().any(|own| own == name), Usage, "{op} has no parameter {name:?}; it takes {}", listing(names()));
        ensure!(arguments[..place].iter().all(|other| other.name != *name), Usage, "{op} is given {name:?} twice");
    }
    Ok(())
}

#[derive(Default)]
pub(super) struct Overloads {
    /// Every name in the table, once it has been needed.
    all: Vec<String>,
    by_packet: FxHashMap<OpName, Vec<(OpName, Operator)>>,
}

impl Overloads {
    pub(super) fn complete(
        &mut self,
        text: &str,
        arguments: &[Argument],
        is_tensor: &dyn Fn(&Arg) -> bool,
    ) -> Result<OpName> {
        let text = OpName::plain(text);
        let op = if text.contains('.') { OpName::from_torch(&text) } else { OpName::new("aten", &text, 0) };
        if op.name.contains('.') || PLAIN.contains(&&*op.domain) {
            return Ok(op);
        }
        let overloads = self.of(&op);
        if overloads.is_empty() {
            ensure!(&*op.domain != "aten", NotFound, "there is no operator {op}");
            return Ok(OpName { name: format!("{}.default", op.name).into(), ..op });
        }
        let fitting: Vec<&OpName> =
            overloads.iter().filter(|(op, operator)| takes(op, operator, arguments)).map(|pair| &pair.0).collect();
        let called = |overload: &str| {
            fitting.iter().copied().find(|op| op.name.split_once('.').is_some_and(|parts| parts.1 == overload))
        };
        let chosen = match (&fitting[..], arguments) {
            ([only], _) => Some(*only),
            (_, [_]) => called("default"),
            (_, [first, second, ..]) if is_tensor(&first.arg) && !second.keyword => {
                let pair = PAIRS.iter().find_map(|[tensor, scalar]| called(tensor).zip(called(scalar)));
                pair.map(|(tensor, scalar)| if is_tensor(&second.arg) { tensor } else { scalar })
            }
            _ => None,
        };
        let Some(chosen) = chosen else {
            bail!(Usage, "name the overload of {op}: one of {}", listing(overloads.iter().map(|pair| &pair.0)));
        };
        Ok(chosen.clone())
    }

    fn of(&mut self, packet: &OpName) -> &[(OpName, Operator)] {
        if self.all.is_empty() {
            self.all = (Dialect::Aten.conventions().catalogue)().into_iter().map(|row| row.0).collect();
        }
        self.by_packet.entry(packet.clone()).or_insert_with(|| {
            let prefix = format!("{packet}.");
            let names = self.all.iter().filter(|name| name.starts_with(&prefix)).map(|name| OpName::from_torch(name));
            names.filter_map(|op| (Dialect::Aten.conventions().lookup)(&op).map(|operator| (op, operator))).collect()
        })
    }
}

/// Whether an overload may take these arguments. The table has the parameters' names, and not their types.
fn takes(op: &OpName, operator: &Operator, arguments: &[Argument]) -> bool {
    let mut named = arguments.to_vec();
    let has = |named: &[Argument], name: &Arc<str>| named.iter().any(|argument| argument.name == *name);
    let is_dtype = |argument: &Argument| matches!(argument.arg, Arg::DType(_));
    name_arguments(op, operator, &mut named).is_ok()
        && operator.writes.iter().filter_map(|&place| operator.params.get(place)).all(|out| has(&named, &out.name))
        && named.iter().all(|given| given.arg == Arg::None || is_dtype(given) == given.name.contains("dtype"))
}
