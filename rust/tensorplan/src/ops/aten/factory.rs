//! Operators that make a tensor from sizes, or after the pattern of another.

use super::args::*;
use super::convert::copy_as;
use super::strides::{self, formatted};
use super::view::View;
use crate::ir::DType::{self, Bool, Complex64, Float32, Int64};
use crate::ir::{Dims, MemoryFormat, show_dims};
use crate::ops::{Context, Outcome, Stop, shared};
use crate::sym::Expr;

rules! {
    empty zeros ones rand randn _efficientzerotensor => |cx| sized(cx, Some(Float32));
    randint => |cx| sized(cx, Some(Int64));
    full => |cx| sized(cx, natural_dtype(cx, "fill_value"));
    new_empty new_zeros new_ones new_full => |cx| sized(cx, cx.dtype(0));
    empty_strided => |cx| with_strides(cx, Some(Float32));
    new_empty_strided => |cx| with_strides(cx, cx.dtype(0));
    empty_permuted => permuted;
    empty_like zeros_like ones_like full_like rand_like randn_like randint_like => copy_as;
    uniform normal_functional exponential cauchy geometric log_normal random => |cx| give(cx, [strides::cloned_with_gaps(&*cx.fact(0)?)?]);
    bernoulli poisson _standard_gamma _sample_dirichlet => |cx| give(cx, [plain(cx.dtype(0), cx.shape(0)?, &[cx.fact(0)?])]);
    normal => normal;
    multinomial => multinomial;
    scalar_tensor => |cx| make(cx, Some(Float32), []);
    randperm => |cx| at_least(cx, "n", 0).and_then(|count| make(cx, Some(Int64), [count]));
    arange => arange;
    linspace logspace => |cx| at_least(cx, "steps", 0).and_then(|count| make(cx, spaced_dtype(cx), [count]));
    hann_window hamming_window bartlett_window blackman_window kaiser_window fft_fftfreq
        => |cx| at_least(cx, 0, 0).and_then(|count| make(cx, Some(Float32), [count]));
    fft_rfftfreq => |cx| at_least(cx, 0, 0).and_then(|count| make(cx, Some(Float32), [count.floor_div(2) + 1]));
    eye => eye;
    tril_indices => |cx| triangle_indices(cx, true);
    triu_indices => |cx| triangle_indices(cx, false);
    _shape_as_tensor => |cx| make(cx, Some(Int64), [Expr::count(cx.shape(0)?.len())]);
    _make_dep_token => |cx| make(cx, Some(Float32), []);
}

fn make(cx: &mut Context, dtype: Option<DType>, shape: impl IntoIterator<Item = Expr>) -> Outcome {
    give(cx, [fresh(dtype_or(cx, "dtype", dtype), shape.into_iter().collect())])
}

/// The dtype of a tensor made from that Python number.
fn natural_dtype(cx: &Context, key: &str) -> Option<DType> {
    cx.dtype(key).map(|dtype| match dtype {
        Bool | Int64 => dtype,
        _ if dtype.is_complex() => Complex64,
        _ => Float32,
    })
}

fn spaced_dtype(cx: &Context) -> Option<DType> {
    Some(if cx.dtype("start")?.is_complex() || cx.dtype("end")?.is_complex() { Complex64 } else { Float32 })
}

fn sized(cx: &mut Context, dtype: Option<DType>) -> Outcome {
    let shape = sizes(cx, "size")?;
    give(cx, [formatted(dtype_or(cx, "dtype", dtype), shape, Some(memory_format(cx, MemoryFormat::Contiguous)))?])
}

fn with_strides(cx: &mut Context, dtype: Option<DType>) -> Outcome {
    let (shape, strides) = (sizes(cx, "size")?, sizes(cx, "stride")?);
    if shape.len() != strides.len() {
        fault!("shape {} cannot have the strides {}", show_dims(&shape), show_dims(&strides));
    }
    give(cx, [strided(dtype_or(cx, "dtype", dtype), shape, Some(strides))])
}

fn permuted(cx: &mut Context) -> Outcome {
    let (shape, order) = (sizes(cx, 0)?, cx.ints(1)?);
    let mut view = View::of(&fresh(dtype_or(cx, "dtype", Float32), shared::permute(&shape, &order)?))?;
    let mut inverse: Vec<(usize, i64)> =
        order.iter().zip(0..).map(|(&axis, at)| Ok((shared::axis(axis, shape.len())?, at))).collect::<Outcome<_>>()?;
    inverse.sort_unstable();
    view.permute(&inverse.into_iter().map(|(_, at)| at).collect::<Vec<_>>())?;
    give(cx, [view.finish()])
}

fn normal(cx: &mut Context) -> Outcome {
    if cx.has("size") {
        return sized(cx, Some(Float32));
    }
    let inputs: Facts = [cx.fact(0)?, cx.fact(1)?].into_iter().filter(|input| input.is_tensor()).collect();
    let shape = inputs.iter().try_fold(Dims::new(), |shape, input| shared::broadcast(cx, &shape, dims(input)?))?;
    give(cx, [fresh(inputs.first().and_then(|input| input.dtype), shape)])
}

fn multinomial(cx: &mut Context) -> Outcome {
    let (shape, count) = (cx.shape(0)?, at_least(cx, 1, 1)?);
    give(cx, [fresh(Int64, joined(split_last(&shape, 1)?.0, &[count]))])
}

fn arange(cx: &mut Context) -> Outcome {
    let (start, end, step) = (number_or(cx, "start", 0)?, number(cx, "end")?, number_or(cx, "step", 1)?);
    let given = ["start", "end", "step"].into_iter().filter(|key| cx.has(*key));
    let is_whole = given.map(|key| Some(!cx.dtype(key)?.is_float())).try_fold(true, |all, one| Some(all & one?));
    let dtype = dtype_or(cx, "dtype", is_whole.map(|is_whole| if is_whole { Int64 } else { Float32 }));
    let is_exact = ![&start, &end, &step].iter().any(|number| number.is_float());
    if dtype == Some(Int64) && !is_exact {
        // Versions of PyTorch differ on whether they round the bounds first.
        return make(cx, dtype, [Expr::UNKNOWN]);
    }
    let span = &end - &start;
    let advances = step.gt(0).and(span.ge(0)).or(step.lt(0).and(span.le(0)));
    cx.require(advances, || format!("steps of {step} do not lead from {start} to {end}"))?;
    make(cx, dtype, [if is_exact { span.ceil_div(step) } else { span.true_div(step).ceil() }])
}

fn eye(cx: &mut Context) -> Outcome {
    let rows = at_least(cx, "n", 0)?;
    let columns = if cx.has("m") { at_least(cx, "m", 0)? } else { rows.clone() };
    make(cx, Some(Float32), [rows, columns])
}

fn triangle_indices(cx: &mut Context, is_lower: bool) -> Outcome {
    let (rows, columns, shift) = (at_least(cx, 0, 0)?, at_least(cx, 1, 0)?, cx.expr(2)?);
    if !shift.is_known() {
        return Err(Stop::Unknown);
    }
    // The pairs with `column <= row + shift`, by inclusion and exclusion of unbounded triangles.
    let triangle = |side: Expr| (side.max(0) * (side.max(0) + 1)).floor_div(2);
    let below = |shift: Expr| {
        triangle(&rows + &shift) - triangle(shift.clone()) - triangle(&rows + &shift - &columns)
            + triangle(shift - &columns)
    };
    let count = if is_lower { below(shift) } else { &rows * &columns - below(shift - 1) };
    make(cx, Some(Int64), [Expr::int(2), count])
}
