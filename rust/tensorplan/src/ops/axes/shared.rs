//! The axis rules that dialects have in common.

use super::{Change, Effort, Need, Site, Split, Window};
use crate::ops::Key;

/// Kernels, strides and paddings past this are not split, which keeps all arithmetic on them in range.
const LARGEST: i64 = 1 << 20;

impl Window {
    fn is_sane(extent: i64, step: i64, before: i64, after: i64) -> bool {
        [extent, step].iter().all(|rows| (1..LARGEST).contains(rows))
            && (0..LARGEST).contains(&before)
            && (1 - LARGEST..LARGEST).contains(&after)
    }

    /// A kernel that spans `extent` rows. `after` is the most that its last position reaches past the end.
    pub(super) fn sliding(extent: i64, stride: i64, before: i64, after: i64) -> Option<Self> {
        let window =
            || Self { stride, spread: 1, before, after, shortfall: stride + before + after - extent, least: 1 };
        Self::is_sane(extent, stride, before, after).then(window)
    }

    /// A transposed convolution, whose result loses `before` and `after` rows at its ends.
    pub(super) fn transposed(extent: i64, spread: i64, before: i64, after: i64) -> Option<Self> {
        Self::is_sane(extent, spread, before, after).then(|| Self {
            stride: 1,
            spread,
            before: (extent - 1 - before).max(0) / spread,
            after: (extent - 1 - after).max(0) / spread,
            shortfall: (extent - 1 - before - after).div_euclid(spread),
            least: 1,
        })
    }

    /// Each row gives `spread` rows, which also depend on `reach` rows to either side.
    pub(super) fn spreading(spread: i64, reach: i64) -> Option<Self> {
        let window = Self { stride: 1, spread, before: reach, after: reach, shortfall: 0, least: 1 };
        (1..LARGEST).contains(&spread).then_some(window)
    }
}

/// The same rows of one operand, if its axis provably has the result's length.
pub(super) fn rows(site: &Site, axis: usize, operand: usize, of: usize) -> Option<(usize, Need)> {
    (site.shapes.get(operand)?.get(of)? == site.result.get(axis)?).then_some((operand, Need::Rows(of)))
}

/// That axis of the first argument, and nothing of the others.
pub(super) fn from_axis(site: &Site, axis: usize, of: usize) -> Option<Split> {
    Some(Split::of([rows(site, axis, site.operand(0)?, of)?]))
}

pub(super) fn same_axis(site: &Site, axis: usize) -> Option<Split> {
    from_axis(site, axis, axis)
}

/// Any axis but the one that an argument names.
pub(super) fn other_axis(site: &Site, axis: usize, key: &str, default: i64) -> Option<Split> {
    let along = site.axis_or(key, default, site.result.len())?;
    same_axis(site, axis).filter(|_| axis != along)
}

/// A window on that axis of the first argument, and nothing of the others.
pub(super) fn windowed(site: &Site, axis: usize, window: Window) -> Option<Split> {
    Some(Split::of([(site.operand(0)?, Need::Window(axis, window))]))
}

/// The rows from a kernel's first to its last.
pub(super) fn extent(kernel: i64, dilation: i64) -> Option<i64> {
    kernel.checked_sub(1)?.checked_mul(dilation)?.checked_add(1)
}

/// The most that a pool's last window reaches past the end, where `ceil_mode` may add to the padding.
pub(super) fn overhang(site: &Site, stride: i64, padding: i64) -> Option<i64> {
    padding.checked_add(if site.int_or("ceil_mode", 0)? == 0 { 0 } else { stride.checked_sub(1)? })
}

pub(super) fn batch_only(site: &Site, axis: usize) -> Option<Split> {
    same_axis(site, axis).filter(|_| axis == 0)
}

/// What an operand that is aligned at the right owes to the result's axis: nothing if it is broadcast there.
pub(super) fn aligned(site: &Site, axis: usize, operand: usize) -> Option<(usize, Need)> {
    let shape = site.shapes.get(operand)?;
    let of = (axis + shape.len()).checked_sub(site.result.len()).filter(|&of| shape[of] != 1)?;
    rows(site, axis, operand, of).or(Some((operand, Need::RowsOrOne(of))))
}

pub(super) fn broadcast(site: &Site, axis: usize) -> Option<Split> {
    Some(Split::of((0..site.shapes.len()).filter_map(|operand| aligned(site, axis, operand))))
}

/// The positional arguments at these places broadcast, and the others are whole.
pub(super) fn broadcast_of(site: &Site, axis: usize, positions: &[usize]) -> Option<Split> {
    Some(Split::of(positions.iter().filter_map(|&position| aligned(site, axis, site.operand(position)?))))
}

/// Every operand has the result's rank, and they are joined along another axis.
pub(super) fn concatenated(site: &Site, axis: usize, along: usize) -> Option<Split> {
    let needs = (0..site.shapes.len()).map(|operand| rows(site, axis, operand, axis));
    needs.collect::<Option<Vec<_>>>().filter(|_| axis != along).map(Split::of)
}

pub(super) fn regrouped(site: &Site, _: usize) -> Option<Split> {
    Some(Split::of([(site.operand(0)?, Need::Regrouped)]))
}

/// For an operator whose arguments spell out the shape, or that would treat a piece of one row differently.
pub(super) fn reshaped(site: &Site, axis: usize) -> Option<Split> {
    Some(regrouped(site, axis)?.with(Change::Reshape))
}

pub(super) fn expanded(site: &Site, axis: usize) -> Option<Split> {
    site.arg(1)?;
    Some(broadcast_of(site, axis, &[0])?.with(Change::Sizes { position: 1, from: 0 }))
}

/// The first argument loses these axes, or keeps them with one row.
pub(super) fn reduced(site: &Site, axis: usize, lost: &[usize]) -> Option<Split> {
    let rank = site.rank(0)?;
    let mut kept = (0..rank).filter(|of| !lost.contains(of));
    let of = if rank == site.result.len() { kept.find(|&of| of == axis) } else { kept.nth(axis) };
    Some(from_axis(site, axis, of.filter(|_| !lost.is_empty())?)?.for_all_results())
}

/// The batch axes of both operands, and the rows of the left one.
pub(super) fn product(site: &Site, axis: usize, left: impl Key, right: impl Key) -> Option<Split> {
    let (left, right) = (site.operand(left)?, site.operand(right)?);
    let rank = site.result.len();
    if site.shapes[left].len() < 2 || site.shapes[right].len() < 2 || axis + 1 >= rank {
        return None;
    }
    let right = aligned(site, axis, right).filter(|_| axis + 2 < rank);
    Some(Split::of(aligned(site, axis, left)).and(right))
}

/// All axes but the last, of the first argument.
pub(super) fn leading(site: &Site, axis: usize) -> Option<Split> {
    same_axis(site, axis).filter(|_| axis + 1 < site.result.len())
}

pub(super) fn last_dim(site: &Site, key: impl Key) -> Option<Effort> {
    site.shape(key)?.last().cloned().map(Effort::of_depth)
}

/// The dims of a convolution's weight, but for the first.
pub(super) fn filter_size(site: &Site, weight: impl Key) -> Option<Effort> {
    Some(Effort::of_depth(site.shape(weight)?.iter().skip(1).product()))
}

/// Rows of `table` are picked along `along` by `indices`, whose axes take that one's place.
pub(super) fn gathered(site: &Site, axis: usize, table: usize, indices: usize, along: usize) -> Option<Split> {
    let (table, indices) = (site.operand(table)?, site.operand(indices)?);
    let count = site.shapes[indices].len();
    let need = match axis.checked_sub(along) {
        None => rows(site, axis, table, axis),
        Some(of) if of < count => rows(site, axis, indices, of),
        Some(_) => rows(site, axis, table, axis + 1 - count),
    };
    Some(Split::of([need?]))
}

/// An explicit equation without an ellipsis. A letter that an operand has twice is not split.
pub(super) fn einsum(site: &Site, axis: usize, equation: &str) -> Option<Split> {
    let equation = equation.replace(' ', "");
    let (terms, result) = equation.split_once("->").filter(|_| equation.is_ascii() && !equation.contains('.'))?;
    let letter = result.chars().nth(axis)?;
    let mut split = Split::default();
    for (operand, term) in terms.split(',').enumerate() {
        if let Some(of) = term.find(letter) {
            split.needs.push(rows(site, axis, operand, of).filter(|_| term.rfind(letter) == Some(of))?);
        }
    }
    Some(split)
}

pub(super) fn einsum_depth(site: &Site, equation: &str) -> Option<Effort> {
    let (terms, result) = equation.split_once("->")?;
    let summed = terms.split(',').next()?.trim().chars().zip(*site.shapes.first()?);
    Some(Effort::of_depth(summed.filter(|(letter, _)| !result.contains(*letter)).map(|pair| pair.1).product()))
}

/// Attention on `[batch, heads, rows, width]`, with query, key and value as the first three arguments.
pub(super) fn attention(site: &Site, axis: usize, mask: impl Key, causal: bool) -> Option<Split> {
    let rank = site.result.len();
    let operands = [site.operand(0)?, site.operand(1)?, site.operand(2)?];
    if axis + 1 >= rank || operands.iter().any(|&operand| site.shapes[operand].len() != rank) {
        return None;
    }
    let mut split = Split::of([rows(site, axis, operands[0], axis)?]);
    if axis + 2 == rank {
        split = Some(split).filter(|_| !causal)?;
    } else {
        for operand in [operands[1], operands[2]] {
            // Several heads of the query may share one of the key.
            let shared = || {
                let group = site.result[axis].exact_div(&site.shapes[operand][axis])?.as_int()?;
                Some((operand, Need::Window(axis, Window::spreading(group, 0).filter(|_| axis + 3 == rank)?)))
            };
            split.needs.push(rows(site, axis, operand, axis).or_else(shared)?);
        }
    }
    Some(split.and(site.operand(mask).and_then(|mask| aligned(site, axis, mask))))
}

/// A window on a spatial axis of the first argument. `after` is the padding at the end, or the most that it can be.
pub(super) fn slid(site: &Site, axis: usize, extent: i64, stride: i64, before: i64, after: i64) -> Option<Split> {
    let rows = site.shape(0)?.get(axis)?;
    let reached = (&site.result[axis] - 1) * stride + extent - before - rows;
    windowed(site, axis, Window::sliding(extent, stride, before, reached.as_int().unwrap_or(after))?)
}

/// An axis of the first argument that gets `before` and `after` more rows, which may mirror its own.
pub(super) fn padded(site: &Site, axis: usize, [before, after]: [i64; 2], mode: &str) -> Option<Split> {
    if [before, after] == [0, 0] {
        return same_axis(site, axis);
    }
    let mut window = Window::sliding(1, 1, before, after).filter(|_| after >= 0)?;
    match mode {
        "constant" | "edge" | "replicate" => {}
        "reflect" => {
            let reach = before.max(after);
            window = Window { before: before + after, after: before + after, least: reach + 1, ..window };
        }
        _ => return None,
    }
    windowed(site, axis, window)
}

/// An axis of the first argument that grows by a whole factor. `reach` is how many neighbours an interpolation reads.
pub(super) fn enlarged(site: &Site, axis: usize, reach: i64) -> Option<Split> {
    windowed(site, axis, Window::spreading(growth(site, axis)?, reach)?)
}

/// The whole factor by which an axis of the first argument grows.
pub(super) fn growth(site: &Site, axis: usize) -> Option<i64> {
    site.result[axis].exact_div(site.shape(0)?.get(axis)?)?.as_int()
}
