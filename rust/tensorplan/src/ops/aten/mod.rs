//! PyTorch's operators. Parameters and effects come from the schemas, corrected where a schema is silent; shape rules
//! are found by the operator's name, so one rule serves all its overloads and its in-place, out= and `_copy` variants.

/// A module's table: operator names, and the rule that they share.
macro_rules! rules {
    ($($($name:ident)+ => $rule:expr;)*) => {
        pub(super) fn rule(name: &str) -> Option<super::RuleFn> {
            Some(match name {
                $($(stringify!($name))|+ => $rule,)*
                _ => return None,
            })
        }

        #[cfg(test)]
        pub(super) const NAMES: &[&str] = &[$($(stringify!($name),)+)*];
    };
}

/// Whether a name is among those listed.
macro_rules! one_of {
    ($name:expr; $($listed:ident)+) => { matches!($name, $(stringify!($listed))|+) };
}

mod args;
mod arrange;
mod autocast;
mod convert;
mod dtypes;
mod factory;
mod higher_order;
mod index;
mod linalg;
mod matrix;
mod norm;
mod pointwise;
mod prims;
mod quantized;
mod reduce;
mod reshape;
mod scalar;
mod schema;
mod sequence;
mod strides;
#[cfg(test)]
mod tests;
mod unstated;
mod variants;
mod view;
mod window;

use schema::Schema;
pub(crate) use strides::is_row_major;

use super::{Context, Operator, Outcome};
use crate::ir::OpName;

type RuleFn = fn(&mut Context) -> Outcome;

/// The tables of the `aten` namespace.
const TABLES: &[fn(&str) -> Option<RuleFn>] = &[
    pointwise::rule,
    view::rule,
    reshape::rule,
    convert::rule,
    scalar::rule,
    factory::rule,
    arrange::rule,
    index::rule,
    reduce::rule,
    matrix::rule,
    linalg::rule,
    sequence::rule,
    window::rule,
    norm::rule,
];

pub(super) fn lookup(op: &OpName) -> Option<Operator> {
    match &*op.domain {
        "higher_order" => higher_order::lookup(&op.name),
        "_operator" | "operator" | "math" | "torch" => scalar::lookup(&op.domain, &op.name),
        domain if op.name.contains('.') => Schema::find(domain, &op.name).map(describe),
        domain => Schema::find(domain, &op.name).map(|schema| variants::guessed(schema, describe(schema))),
    }
}

pub(super) fn catalogue() -> Vec<(String, bool)> {
    let with_schema = Schema::all().map(|schema| (schema.full_name.into(), describe(schema).rule.is_some()));
    let higher_order = higher_order::NAMES.iter().map(|(name, _)| format!("higher_order.{name}"));
    let python = scalar::FUNCTIONS.iter().map(|(domain, name, _)| format!("{domain}.{name}"));
    with_schema.chain(higher_order.chain(python).map(|name| (name, true))).collect()
}

fn describe(schema: Schema) -> Operator {
    let mut operator = Operator {
        params: schema.params(),
        results: schema.results(),
        writes: schema.writes(),
        random: schema.has_tag("random"),
        ..Operator::pure(None)
    };
    let find = |name: &str| match schema.full_name.split('.').next() {
        Some("aten") => TABLES.iter().find_map(|table| table(name)),
        Some("prims") => prims::rule(name),
        _ => quantized::rule(name),
    };
    operator.rule = variants::rule(schema, &operator, find);
    unstated::amend(schema, &mut operator);
    operator
}
