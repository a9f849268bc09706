//! Plain numbers: sizes and elements taken from tensors, Python's arithmetic on them, and assertions about them.

use std::sync::Arc;

use super::args::*;
use super::strides;
use crate::ir::DType::{self, Bool, Float64, Int64};
use crate::ir::{Fact, MemoryFormat, ValueKind};
use crate::ops::{Context, Operator, Outcome, Rule, Stop};
use crate::sym::{Expr, Func};

rules! {
    sym_size size => |cx| of_axis(cx, Fact::shape);
    sym_stride stride => |cx| of_axis(on_layout(cx), Fact::strides);
    sym_numel numel => |cx| integer(cx, |input| input.numel());
    sym_storage_offset storage_offset => |cx| integer(on_layout(cx), |input| input.offset.clone());
    dim => |cx| integer(cx, |input| input.rank().map_or(Expr::UNKNOWN, Expr::count));
    sym_is_contiguous is_contiguous => |cx| is_contiguous(on_layout(cx));
    item _local_scalar_dense => |cx| element(cx, cx.dtype(0));
    equal allclose is_nonzero => |cx| element(cx, Some(Bool));
    _assert_scalar _functional_assert_scalar => assert_scalar;
    sym_constrain_range _functional_sym_constrain_range => |cx| constrain(cx, None);
    sym_constrain_range_for_size _functional_sym_constrain_range_for_size => |cx| constrain(cx, Some(0));
    _assert_tensor_metadata => assert_metadata;
    _assert_async _print _linalg_check_errors => |_| Ok(());
}

/// A Python function of numbers.
#[derive(Clone, Copy)]
pub(super) enum Function {
    /// With the result's dtype, if that is not the operands'.
    Unary(Option<DType>, fn(&Expr) -> Expr),
    Binary(Option<DType>, fn(&Expr, &Expr) -> Expr),
    /// An operation on bits, and what it is for two bools, whose result is a bool.
    Bitwise(Func, fn(&Expr, &Expr) -> Expr),
    Other(super::RuleFn),
}

use Function::{Binary, Bitwise, Other, Unary};

pub(super) const FUNCTIONS: &[(&str, &str, Function)] = &[
    ("_operator", "add", Binary(None, |a, b| a + b)),
    ("_operator", "sub", Binary(None, |a, b| a - b)),
    ("_operator", "mul", Binary(None, |a, b| a * b)),
    ("_operator", "floordiv", Binary(None, |a, b| a.floor_div(b))),
    ("_operator", "truediv", Binary(Some(Float64), |a, b| a.true_div(b))),
    ("_operator", "mod", Binary(None, |a, b| a.modulo(b))),
    ("_operator", "pow", Binary(None, |a, b| a.pow(b))),
    ("_operator", "lshift", Binary(None, |a, b| a * Expr::int(2).pow(b))),
    ("_operator", "rshift", Binary(None, |a, b| a.floor_div(Expr::int(2).pow(b)))),
    ("_operator", "neg", Unary(None, |a| -a)),
    ("_operator", "pos", Unary(None, Expr::clone)),
    ("_operator", "abs", Unary(None, Expr::abs)),
    ("_operator", "not_", Unary(Some(Bool), Expr::not)),
    ("_operator", "eq", Binary(Some(Bool), |a, b| a.equals(b))),
    ("_operator", "ne", Binary(Some(Bool), |a, b| a.differs(b))),
    ("_operator", "lt", Binary(Some(Bool), |a, b| a.lt(b))),
    ("_operator", "le", Binary(Some(Bool), |a, b| a.le(b))),
    ("_operator", "gt", Binary(Some(Bool), |a, b| a.gt(b))),
    ("_operator", "ge", Binary(Some(Bool), |a, b| a.ge(b))),
    ("_operator", "and_", Bitwise(Func::BitAnd, |a, b| a.and(b))),
    ("_operator", "or_", Bitwise(Func::BitOr, |a, b| a.or(b))),
    ("_operator", "xor", Bitwise(Func::BitXor, |a, b| a.differs(b))),
    ("math", "trunc", Unary(Some(Int64), Expr::trunc)),
    ("math", "floor", Unary(Some(Int64), Expr::floor)),
    ("math", "ceil", Unary(Some(Int64), Expr::ceil)),
    ("math", "sqrt", Unary(Some(Float64), Expr::sqrt)),
    ("math", "pow", Binary(Some(Float64), |a, b| a.pow(b))),
    ("torch", "sym_int", Unary(Some(Int64), Expr::trunc)),
    ("torch", "sym_float", Unary(Some(Float64), Expr::clone)),
    ("torch", "sym_not", Unary(Some(Bool), Expr::not)),
    ("torch", "sym_sqrt", Unary(Some(Float64), Expr::sqrt)),
    ("torch", "_sym_sqrt", Unary(Some(Float64), Expr::sqrt)),
    ("torch", "sym_max", Binary(None, |a, b| a.max(b))),
    ("torch", "sym_min", Binary(None, |a, b| a.min(b))),
    ("torch", "sym_ite", Other(if_then_else)),
    ("torch", "sym_sum", Other(sum)),
];

pub(super) fn lookup(domain: &str, name: &str) -> Option<Operator> {
    let domain = if domain == "operator" { "_operator" } else { domain };
    let &(.., function) = FUNCTIONS.iter().find(|row| row.1 == name && row.0 == domain)?;
    Some(Operator::pure(Some(Rule::Closure(Arc::new(move |cx| call(cx, function))))))
}

/// An operand of a Python function. On a tensor it would be another operator.
fn operand(cx: &Context, position: usize) -> Outcome<(DType, Expr)> {
    let fact = cx.fact(position)?;
    Ok((fact.dtype.filter(|_| fact.kind == ValueKind::Scalar).ok_or(Stop::Unknown)?, fact.item()))
}

fn call(cx: &mut Context, function: Function) -> Outcome {
    let widest = |a: DType, b: DType| if a == Float64 || b == Float64 { Float64 } else { Int64 };
    let (dtype, value) = match function {
        Other(rule) => return rule(cx),
        Unary(dtype, apply) => operand(cx, 0).map(|(own, a)| (dtype.unwrap_or(widest(own, own)), apply(&a)))?,
        Binary(dtype, apply) => {
            let ((first, a), (second, b)) = (operand(cx, 0)?, operand(cx, 1)?);
            let value = apply(&a, &b);
            (dtype.unwrap_or(if value.is_known() && value.is_float() { Float64 } else { widest(first, second) }), value)
        }
        Bitwise(func, logical) => match (operand(cx, 0)?, operand(cx, 1)?) {
            ((Bool, a), (Bool, b)) => (Bool, logical(&a, &b)),
            ((_, a), (_, b)) => (Int64, Expr::call(func, &[a, b])),
        },
    };
    give(cx, [Fact::scalar(dtype, value)])
}

fn if_then_else(cx: &mut Context) -> Outcome {
    let ((_, condition), (dtype, then), (_, otherwise)) = (operand(cx, 0)?, operand(cx, 1)?, operand(cx, 2)?);
    give(cx, [Fact::scalar(dtype, condition.select(then, otherwise))])
}

fn sum(cx: &mut Context) -> Outcome {
    give(cx, [Fact::scalar(Int64, cx.exprs(0)?.into_iter().sum())])
}

fn integer(cx: &mut Context, read: fn(&Fact) -> Expr) -> Outcome {
    give(cx, [Fact::scalar(Int64, read(&*cx.fact(0)?))])
}

fn of_axis(cx: &mut Context, read: fn(&Fact) -> Option<&[Expr]>) -> Outcome {
    let value = match read(&*cx.fact(0)?) {
        Some(all) => all[axis_of(cx, 1, all)?].clone(),
        None => Expr::UNKNOWN,
    };
    give(cx, [Fact::scalar(Int64, value)])
}

fn is_contiguous(cx: &mut Context) -> Outcome {
    let holds = strides::is_contiguous(&*cx.fact(0)?, memory_format(cx, MemoryFormat::Contiguous));
    give(cx, [Fact::scalar(Bool, holds)])
}

/// Any Python number that an element of that dtype can give.
pub(super) fn any_number(cx: &mut Context, dtype: Option<DType>) -> Fact {
    match dtype {
        Some(Bool) => Fact::scalar(Bool, cx.data_dependent(0, 1)),
        Some(dtype) if dtype.is_integer() => Fact::scalar(Int64, cx.data_dependent(Expr::UNKNOWN, Expr::UNKNOWN)),
        Some(dtype) => Fact::scalar(if dtype.is_complex() { DType::Complex128 } else { Float64 }, Expr::UNKNOWN),
        None => Fact::of_kind(ValueKind::Scalar),
    }
}

fn element(cx: &mut Context, dtype: Option<DType>) -> Outcome {
    let number = any_number(cx, dtype);
    give(cx, [number])
}

/// The functional forms of assertions pass a token on.
fn pass_token(cx: &mut Context) -> Outcome {
    if cx.has("dep_token") { give(cx, [bare(&*cx.fact("dep_token")?)]) } else { Ok(()) }
}

fn assert_scalar(cx: &mut Context) -> Outcome {
    let message = cx.text(1).unwrap_or_default();
    cx.require(number(cx, 0)?.truth(), || format!("the model's assertion fails: {message}"))?;
    pass_token(cx)
}

fn constrain(cx: &mut Context, least: Option<i64>) -> Outcome {
    let value = number(cx, 0)?;
    let least = if cx.has("min") { Some(cx.expr("min")?) } else { least.map(Expr::int) };
    if let Some(least) = least {
        cx.require(value.ge(&least), || format!("{value} must be at least {least}"))?;
    }
    if cx.has("max") {
        let most = cx.expr("max")?;
        cx.require(value.le(&most), || format!("{value} must be at most {most}"))?;
    }
    pass_token(cx)
}

fn assert_metadata(cx: &mut Context) -> Outcome {
    if cx.has("size") {
        same_shape(cx, &cx.shape(0)?, &cx.exprs("size")?)?;
    }
    Ok(())
}
