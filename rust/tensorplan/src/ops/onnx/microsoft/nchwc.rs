//! Operators on images whose channels are stored in blocks, which ONNX Runtime writes into models that it optimises for
//! one processor. Shapes are still batch, channels, height and width, with the channels padded to whole blocks.

use super::{SAME, count, shaped, windows};
use crate::ops::onnx::row::Class::Plain;
use crate::ops::onnx::row::{Row, row};
use crate::ops::onnx::support::{check_length, dims};
use crate::ops::onnx::window;
use crate::ops::{Context, Outcome};

/// The channels in a block: the first with AVX2 and before, the second with AVX-512 and on Arm.
const BLOCKS: [i64; 2] = [8, 16];

pub(super) const ROWS: &[Row] = &[
    row("ReorderInput", Plain, SAME, into_blocks),
    row("ReorderOutput", Plain, SAME, out_of_blocks),
    row("Conv", Plain, SAME, |cx| windows::convolution(cx, 1, false)),
    row("AveragePool MaxPool", Plain, SAME, |cx| windows::pool(cx, false)),
    row("GlobalAveragePool GlobalMaxPool", Plain, SAME, window::global_pool),
    row("Upsample", Plain, SAME, |cx| {
        let [batch, channels, height, width] = dims(cx, 0)?;
        let scales = cx.exprs("scales")?;
        check_length("scales", &scales, 4)?;
        shaped(cx, 0, [batch, channels, height * &scales[2], width * &scales[3]])
    }),
];

/// The file does not name its processor, so the padding may be that of either block.
fn into_blocks(cx: &mut Context) -> Outcome {
    let mut shape = dims::<4>(cx, 0)?;
    if cx.flag("channels_last")? {
        shape[1..].rotate_right(1);
    }
    let [least, most] = BLOCKS.map(|block| shape[1].ceil_div(block) * block);
    shape[1] = if least == most { most } else { cx.data_dependent(least, most) };
    shaped(cx, 0, shape)
}

fn out_of_blocks(cx: &mut Context) -> Outcome {
    let mut shape = dims::<4>(cx, 0)?;
    shape[1] = count(cx, "channels")?;
    if cx.flag("channels_last")? {
        shape[1..].rotate_left(1);
    }
    shaped(cx, 0, shape)
}
