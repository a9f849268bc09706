//! Products of matrices and vectors, distances between their rows, and Einstein sums.

use super::args::*;
use super::dtypes::{accumulated, result_type};
use super::strides::is_row_major;
use crate::error::ErrorKind;
use crate::ir::{DType, Dims, Fact, show_dims};
use crate::ops::{Alias, Context, Outcome, Stop, shared};

rules! {
    matmul linalg_matmul => matmul;
    mm _scaled_mm => |cx| product(cx, 0, [2, 2]);
    bmm => |cx| product(cx, 0, [3, 3]);
    mv => |cx| product(cx, 0, [2, 1]);
    dot vdot => |cx| product(cx, 0, [1, 1]);
    addmm _addmm_activation => |cx| product(cx, 1, [2, 2]);
    baddbmm => |cx| product(cx, 1, [3, 3]);
    addmv => |cx| product(cx, 1, [2, 1]);
    addbmm => summed_product;
    _int_mm => |cx| multiplied(cx, 0, [2, 2]).and_then(|shape| give(cx, [fresh(DType::Int32, shape)]));
    _grouped_mm => grouped_product;
    linear _weight_int8pack_mm => linear;
    bilinear => bilinear;
    outer ger => outer;
    tensordot => tensordot;
    kron => kronecker;
    linalg_cross cross => |cx| shared::broadcast(cx, &cx.shape(0)?, &cx.shape(1)?).and_then(|shape| give(cx, [fresh(cx.dtype(0), shape)]));
    cdist _cdist_forward _euclidean_dist => distances;
    pdist _pdist_forward => own_distances;
    einsum => einsum;
}

fn matmul(cx: &mut Context) -> Outcome {
    let (a, b) = (cx.fact(0)?, cx.fact(1)?);
    let shape = shared::matmul(cx, dims(&a)?, dims(&b)?)?;
    give(cx, [fresh(a.dtype, shape)])
}

/// The shape of the product of the arguments at `first` and after it, whose batches do not broadcast.
fn multiplied(cx: &mut Context, first: usize, ranks: [usize; 2]) -> Outcome<Dims> {
    let (a, b) = (cx.fact(first)?, cx.fact(first + 1)?);
    let (a, b) = (dims(&a)?, dims(&b)?);
    if [a.len(), b.len()] != ranks {
        fault!("shapes {} and {} must have {} and {} dims", show_dims(a), show_dims(b), ranks[0], ranks[1]);
    }
    let ([batch, rows, inner], [other, depth, columns]) = (a, b) else { return shared::matmul(cx, a, b) };
    shared::same_dim(cx, inner, depth, [a, b])?;
    Ok(owned(&[shared::same_dim(cx, batch, other, [a, b])?, rows.clone(), columns.clone()]))
}

/// A product, to which the first argument is added if the factors come after it.
fn product(cx: &mut Context, first: usize, ranks: [usize; 2]) -> Outcome {
    let shape = multiplied(cx, first, ranks)?;
    if let (1, Some(added)) = (first, cx.fact(0)?.shape()) {
        expands_to(cx, added, &shape)?;
    }
    give(cx, [fresh(dtype_or(cx, "out_dtype", cx.dtype(first)), shape)])
}

fn summed_product(cx: &mut Context) -> Outcome {
    let shape = multiplied(cx, 1, [3, 3])?;
    give(cx, [fresh(cx.dtype(1), owned(split_last(&shape, 2)?.1))])
}

/// A factor of two dims is cut into groups by `offs`. Rows of the result may be padded to 16 bytes.
fn grouped_product(cx: &mut Context) -> Outcome {
    let (a, b) = (cx.shape(0)?, cx.shape(1)?);
    let ((first, left), (second, right)) = (split_last(&a, 2)?, split_last(&b, 2)?);
    let mut shape = match (first, second) {
        ([], []) => owned(&[cx.fact(2)?.numel()]),
        ([_], [_]) => same_shape(cx, first, second)?,
        _ => Dims::new(),
    };
    shape.extend([left[0].clone(), right[1].clone()]);
    let dtype = dtype_or(cx, "out_dtype", cx.dtype(0));
    let is_unpadded = dtype.is_some_and(|dtype| (&right[1] * i64::from(dtype.bits())).modulo(128) == 0);
    give(cx, [if is_unpadded { fresh(dtype, shape) } else { strided(dtype, shape, None) }])
}

fn linear(cx: &mut Context) -> Outcome {
    let (input, weight) = (cx.fact(0)?, cx.fact(1)?);
    let (from, weight) = (dims(&input)?, dims(&weight)?);
    let ((batch, features), (outputs, inputs)) = (split_last(from, 1)?, split_last(weight, 1)?);
    if outputs.len() > 1 {
        fault!("a weight of shape {} is no matrix", show_dims(weight));
    }
    shared::same_dim(cx, &features[0], &inputs[0], [from, weight])?;
    give(cx, [fresh(input.dtype, joined(batch, outputs))])
}

fn bilinear(cx: &mut Context) -> Outcome {
    let (from, weight) = (cx.shape(0)?, cx.fact(2)?);
    give(cx, [strided(cx.dtype(0), joined(split_last(&from, 1)?.0, &ranked::<3>(&weight)?[..1]), None)])
}

fn outer(cx: &mut Context) -> Outcome {
    let inputs = [cx.fact(0)?, cx.fact(1)?];
    give(cx, [fresh(result_type(&inputs), joined(ranked::<1>(&inputs[0])?, ranked::<1>(&inputs[1])?))])
}

fn kronecker(cx: &mut Context) -> Outcome {
    let (a, b) = (cx.shape(0)?, cx.shape(1)?);
    let (mut shape, other) = if a.len() < b.len() { (b, a) } else { (a, b) };
    shape.iter_mut().rev().zip(other.iter().rev()).for_each(|(size, other)| *size = &*size * other);
    give(cx, [strided(result_type(&[cx.fact(0)?, cx.fact(1)?]), shape, None)])
}

fn tensordot(cx: &mut Context) -> Outcome {
    let kept = |tensor: usize| -> Outcome<Dims> {
        let shape = cx.shape(tensor)?;
        Ok(shared::reduce(&shape, &shared::axis_set(&cx.ints(tensor + 2)?, shape.len())?, false))
    };
    give(cx, [fresh(cx.dtype(0), joined(&kept(0)?, &kept(1)?))])
}

fn distances(cx: &mut Context) -> Outcome {
    let (a, b) = (cx.shape(0)?, cx.shape(1)?);
    let ((first, left), (second, right)) = (split_last(&a, 2)?, split_last(&b, 2)?);
    shared::same_dim(cx, &left[1], &right[1], [&a, &b])?;
    let batch = shared::broadcast(cx, first, second)?;
    give(cx, [fresh(cx.dtype(0), joined(&batch, &[left[0].clone(), right[0].clone()]))])
}

fn own_distances(cx: &mut Context) -> Outcome {
    let input = cx.fact(0)?;
    let [rows, _] = ranked(&input)?;
    give(cx, [fresh(input.dtype, owned(&[(rows * (rows - 1)).floor_div(2)]))])
}

fn einsum(cx: &mut Context) -> Outcome {
    let equation = cx.text(0).ok_or(Stop::Unknown)?;
    let inputs = tensors(cx, 1)?;
    let (shape, sums) = shared::einsum(cx, equation, &inputs, ErrorKind::Shape)?;
    let dtype = result_type(&inputs);
    if let ([base], false) = (&cx.arg(1).values()[..], sums || inputs.len() > 1) {
        cx.set_alias(0, Alias::View(*base));
        return give(cx, [Fact::tensor(dtype, shape)]);
    }
    cx.set_alias(0, Alias::Fresh);
    // Whether small integers widen depends on the order of the contractions.
    let dtype = dtype.filter(|&dtype| !sums || accumulated(dtype) == dtype);
    let is_plain = shape.len() < 2 && inputs.iter().all(|input| is_row_major(input));
    give(cx, [if is_plain { fresh(dtype, shape) } else { strided(dtype, shape, None) }])
}
