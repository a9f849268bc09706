//! How a tensor's integers stand for real numbers.

use super::schema::{quantization, tensor};
use super::table::Table;
use crate::error::{Result, err};
use crate::ir::Tensor;

/// A real number is `scale * (integer - zero_point)`.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Quantization {
    /// One for the whole tensor, or one for each index of `axis`.
    pub scales: Vec<f32>,
    /// As the file gives them: as a rule, one for each scale.
    pub zero_points: Vec<i64>,
    /// The axis of the channels, if there are several scales.
    pub axis: Option<usize>,
}

impl Quantization {
    pub(super) fn of(tensor: Table) -> Result<Option<Self>> {
        let Some(table) = tensor.table(tensor::QUANTIZATION)? else { return Ok(None) };
        let scales: Vec<f32> = table.numbers(quantization::SCALE)?.collect();
        // Old converters gave a bias the axis of its filter.
        let is_vector = tensor.numbers::<i32>(tensor::SHAPE)?.count() == 1;
        let axis = if is_vector { 0 } else { table.scalar::<u32>(quantization::AXIS)? as usize };
        let zero_points = table.numbers(quantization::ZERO_POINT)?.collect();
        Ok((!scales.is_empty()).then(|| Self { axis: (scales.len() > 1).then_some(axis), scales, zero_points }))
    }

    /// That of `part`, which has the shape `whole` or is a view of some channels of a weight of that shape.
    pub(super) fn of_part(self, whole: &[i64], part: Option<&Tensor>) -> Result<Self> {
        let Some((axis, part)) = self.axis.zip(part.filter(|part| part.shape() != whole)) else { return Ok(self) };
        let cut = || {
            let stride = whole.get(axis + 1..)?.iter().try_fold(1_i64, |stride, &size| stride.checked_mul(size))?;
            let is_view = part.file_range().is_some() && part.strides().get(axis) == Some(&stride);
            let first = part.offset().checked_div(stride)?.checked_rem(whole[axis]).filter(|_| is_view)? as usize;
            let channels = first..first + part.shape()[axis] as usize;
            let zero_points =
                if self.zero_points.len() > 1 { self.zero_points.get(channels.clone())? } else { &self.zero_points };
            Some(Self { scales: self.scales.get(channels)?.into(), zero_points: zero_points.into(), axis: Some(axis) })
        };
        cut().ok_or_else(|| err!(Unsupported, "it has a scale for each channel, so its shape must stay"))
    }
}
