//! Factorisations, inverses and solvers. Their results are often column-major, which depends on the library that a
//! device uses, so strides are left unknown.

use super::args::*;
use super::dtypes::{complex, real};
use crate::ir::{DType, Dims, Fact, show_dims};
use crate::ops::{Context, Outcome, shared};
use crate::sym::Expr;

rules! {
    inverse linalg_inv linalg_inv_ex cholesky linalg_cholesky linalg_cholesky_ex cholesky_inverse matrix_exp
    linalg_matrix_exp matrix_power linalg_matrix_power
        => square_function;
    det linalg_det logdet slogdet linalg_slogdet => determinant;
    linalg_eigh _linalg_eigh => |cx| eigen(cx, cx.dtype(0).map(real), cx.dtype(0));
    linalg_eigvalsh => |cx| eigen(cx, cx.dtype(0).map(real), None);
    linalg_eig linalg_eigvals => |cx| eigen(cx, cx.dtype(0).and_then(complex), cx.dtype(0).and_then(complex));
    linalg_svd => singular_vectors;
    linalg_svdvals => |cx| Matrices::of(cx).and_then(|a| give(cx, [a.each(cx.dtype(0).map(real), &[&a.least()])]));
    linalg_qr => orthogonal_triangular;
    pinverse linalg_pinv => |cx| Matrices::of(cx).and_then(|a| give(cx, [a.each(cx.dtype(0), &[&a.columns, &a.rows])]));
    linalg_solve => solve;
}

/// The first argument, as a batch of matrices.
struct Matrices {
    batch: Dims,
    rows: Expr,
    columns: Expr,
}

impl Matrices {
    fn of(cx: &Context) -> Outcome<Self> {
        let shape = cx.shape(0)?;
        let (batch, matrix) = split_last(&shape, 2)?;
        Ok(Self { batch: owned(batch), rows: matrix[0].clone(), columns: matrix[1].clone() })
    }

    fn square(cx: &mut Context) -> Outcome<Self> {
        let a = Self::of(cx)?;
        cx.require(a.rows.equals(&a.columns), || {
            format!("a matrix of {} is not square", show_dims(&[&a.rows, &a.columns]))
        })?;
        Ok(a)
    }

    fn least(&self) -> Expr {
        self.rows.min(&self.columns)
    }

    /// A result with these dims for each matrix.
    fn each(&self, dtype: impl Into<Option<DType>>, dims: &[&Expr]) -> Fact {
        strided(dtype, self.batch.iter().chain(dims.iter().copied()).cloned().collect(), None)
    }
}

/// A matrix of the same size, and a status where there is a second result.
fn square_function(cx: &mut Context) -> Outcome {
    let a = Matrices::square(cx)?;
    give(cx, [a.each(cx.dtype(0), &[&a.rows, &a.rows]), a.each(DType::Int32, &[])])
}

fn determinant(cx: &mut Context) -> Outcome {
    let a = Matrices::square(cx)?;
    give(cx, [a.each(cx.dtype(0), &[]), a.each(cx.dtype(0).map(real), &[])])
}

fn eigen(cx: &mut Context, values: Option<DType>, vectors: Option<DType>) -> Outcome {
    let a = Matrices::square(cx)?;
    give(cx, [a.each(values, &[&a.rows]), a.each(vectors, &[&a.rows, &a.rows])])
}

fn singular_vectors(cx: &mut Context) -> Outcome {
    let (a, dtype) = (Matrices::of(cx)?, cx.dtype(0));
    let least = a.least();
    let (left, right) = if cx.flag("full_matrices")? { (&a.rows, &a.columns) } else { (&least, &least) };
    give(cx, [a.each(dtype, &[&a.rows, left]), a.each(dtype.map(real), &[&least]), a.each(dtype, &[right, &a.columns])])
}

fn orthogonal_triangular(cx: &mut Context) -> Outcome {
    let (a, dtype, mode) = (Matrices::of(cx)?, cx.dtype(0), cx.text("mode"));
    let inner = if mode == Some("complete") { a.rows.clone() } else { a.least() };
    let q = if mode == Some("r") { fresh(dtype, owned(&[Expr::ZERO])) } else { a.each(dtype, &[&a.rows, &inner]) };
    give(cx, [q, a.each(dtype, &[&inner, &a.columns])])
}

/// The right side is a batch of vectors if it has one dim, or exactly the shape of the matrices less their last.
fn solve(cx: &mut Context) -> Outcome {
    let (a, b) = (Matrices::square(cx)?, cx.shape(1)?);
    let agree = a.batch.iter().chain([&a.rows]).zip(&b).map(|(a, b)| a.equals(b));
    let are_vectors = b.len() == 1 || (b.len() == a.batch.len() + 1 && cx.decide(Expr::all(agree), false)?);
    let (batch, side) = split_last(&b, if are_vectors { 1 } else { 2 })?;
    let batch = shared::broadcast(cx, &a.batch, batch)?;
    give(cx, [strided(cx.dtype(0), joined(&batch, side), None)])
}
