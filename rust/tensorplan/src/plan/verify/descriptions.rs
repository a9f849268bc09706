//! Checks what a plan says of each tensor against its fact: dtype, shape and layout, and that its buffer can hold it.

use super::Replay;
use super::fault::{Checked, Fault, check};
use crate::ir::{Fact, ValueId, ValueKind, show_dims};
use crate::plan::Placement;
use crate::sym::Expr;

/// Whether two tensors have each element in the same bytes, counting from the start of their storages.
pub(super) fn coincide(a: &Fact, b: &Fact) -> bool {
    let (Some(shape), Some(first), Some(second)) = (a.shape(), a.strides(), b.strides()) else { return false };
    let strides_agree = shape.iter().zip(first.iter().zip(second)).all(|(size, (a, b))| *size == 1 || a == b);
    let width = |fact: &Fact| fact.dtype.map(|dtype| dtype.bits());
    a.shape == b.shape && width(a) == width(b) && (a.numel() == 0 || (strides_agree && a.offset == 0 && b.offset == 0))
}

fn told_shape(placed: &Placement) -> String {
    if placed.has_rank() { show_dims(placed.shape()) } else { "(...)".into() }
}

impl Replay<'_> {
    pub(super) fn placement(&self, value: ValueId) -> Option<&Placement> {
        self.plan.placement(self.graph[value].name())
    }

    pub(super) fn check_description(&self, id: ValueId) -> Checked {
        let fact = self.job.analysis.laid_out(id);
        let value = || self.name(id);
        let Some(dtype) = fact.dtype.filter(|_| fact.is_tensor()) else { return Ok(()) };
        let Some(placed) = self.placement(id) else {
            check!(fact.shape.is_none(), Fault::Undescribed { value: value() });
            return Ok(());
        };
        check!(
            placed.dtype == dtype,
            Fault::WrongDType { value: value(), real: dtype.name(), told: placed.dtype.name() }
        );
        let Some(shape) = fact.shape() else {
            let is_open = !placed.has_rank() || fact.cases.is_none();
            check!(is_open, Fault::WrongShape { value: value(), real: "(...)".into(), told: told_shape(placed) });
            return Ok(());
        };
        self.check_shape(id, shape, placed)?;
        if fact.numel() == 0 || placed.may_alias {
            return Ok(());
        }
        if let (Some(real), Some(told)) = (fact.strides(), placed.strides()) {
            let fits =
                |((size, real), &told): ((&Expr, &Expr), &i64)| size.range().max <= 1 || told == -1 || *real == told;
            let same = real.len() == told.len() && shape.iter().zip(real).zip(told).all(fits);
            check!(same, Fault::WrongStrides { value: value(), real: show_dims(real), told: show_dims(told) });
        }
        if let Some(told) = placed.byte_offset.filter(|_| fact.offset.is_known()) {
            // In 128 bits, since the bits may overflow where the bytes do not.
            let real = fact.offset.as_int().map(|start| (i128::from(start) * i128::from(dtype.bits()) + 7) / 8);
            let shown = || real.map_or("a varying number of".into(), |real| real.to_string());
            check!(real == Some(told.into()), Fault::WrongStart { value: value(), real: shown(), told });
        }
        Ok(())
    }

    /// A plan for a range of sizes may give only a bound for a dim that is a number at these.
    fn check_shape(&self, id: ValueId, shape: &[Expr], placed: &Placement) -> Checked {
        let agree = |(real, &told): (&Expr, &i64)| {
            *real == told || (told == -1 && (real.as_int().is_none() || placed.max_shape.is_some()))
        };
        let same =
            placed.has_rank() && shape.len() == placed.shape().len() && shape.iter().zip(placed.shape()).all(agree);
        check!(same, Fault::WrongShape { value: self.name(id), real: show_dims(shape), told: told_shape(placed) });
        if let Some(told) = placed.max_shape.as_ref().map(|most| &most.0) {
            let most: Vec<Expr> = shape.iter().map(|dim| self.job.analysis.at_most(dim)).collect();
            let covers =
                most.len() == told.len() && most.iter().zip(told).all(|(most, &told)| told == -1 || most.le(told) == 1);
            check!(covers, Fault::WrongBound { value: self.name(id), real: show_dims(&most), told: show_dims(told) });
        }
        Ok(())
    }

    /// The bytes up to the end of a value's last element, if there is a bound.
    pub(super) fn reach(&self, fact: &Fact) -> Option<i128> {
        let at_most = |size: &Expr| self.job.analysis.at_most(size).as_int().map(i128::from);
        if let Some(members) = &fact.items {
            return at_most(&members.bytes);
        }
        if let Some(cases) = &fact.cases {
            return cases.iter().try_fold(0, |most, case| Some(self.reach(case)?.max(most)));
        }
        let shape = fact.shape().filter(|_| fact.is_tensor() && !fact.sparse)?;
        let bits = fact.dtype.map(|dtype| dtype.bits()).filter(|&bits| bits > 0)?;
        let elements = match fact.strides() {
            _ if fact.numel() == 0 => Expr::ZERO,
            Some(strides) => {
                let start = if fact.offset.is_known() { fact.offset.clone() } else { Expr::ZERO };
                shape.iter().zip(strides).fold(start + 1, |end, (size, stride)| end + (size - 1) * stride)
            }
            None => fact.numel(),
        };
        Some((at_most(&elements)? * i128::from(bits) + 7) / 8)
    }

    /// Checks that a buffer is large enough for a value.
    pub(super) fn check_fit(&self, id: ValueId, buffer: usize) -> Checked {
        let fact = &self.job.analysis.facts[id];
        if matches!(fact.kind, ValueKind::Scalar | ValueKind::Opaque) {
            return Ok(());
        }
        let needed = self.reach(fact).ok_or_else(|| Fault::NoBound { value: self.name(id), fact: fact.to_string() })?;
        let bytes = self.plan.buffers[buffer].bytes;
        check!(
            needed <= bytes.into(),
            Fault::TooSmall { value: self.name(id), needed, buffer: self.buffer(buffer), bytes }
        );
        Ok(())
    }
}
