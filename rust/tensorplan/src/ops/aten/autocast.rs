//! The dtypes of results under autocast, for where the file's record does not give them. Devices differ in how they
//! cast most operators, so the dtype of those is unknown.

use std::sync::Arc;

use super::{RuleFn, Schema};
use crate::ir::{Arg, DType};
use crate::ops::Rule;

#[derive(Clone, Copy)]
enum Policy {
    Reduced,
    Full,
    ByDevice,
}

fn policy(schema: Schema) -> Option<Policy> {
    let name = schema.name();
    // These have no autocast kernel themselves, but call operators that do.
    let calls_one = name.starts_with("linalg_")
        || name.starts_with("fft_")
        || one_of!(name;
            inner lstm gru rnn_tanh rnn_relu pad square nll_loss_nd _adaptive_avg_pool3d _transformer_encoder_layer_fwd);
    Some(match name {
        _ if one_of!(name;
            linear matmul linalg_matmul mm bmm addmm addbmm baddbmm conv1d conv2d conv3d _convolution
            conv_transpose1d conv_transpose2d conv_transpose3d prelu scaled_dot_product_attention linalg_vecdot) =>
        {
            Policy::Reduced
        }
        _ if one_of!(name;
            prod cdist mse_loss l1_loss smooth_l1_loss huber_loss kl_div nll_loss nll_loss2d soft_margin_loss
            binary_cross_entropy_with_logits hinge_embedding_loss poisson_nll_loss) =>
        {
            Policy::Full
        }
        // Autocast gives these their widest operand's dtype, as promotion does.
        "cat" | "stack" => return None,
        _ if schema.has_tag("autocast") || calls_one => Policy::ByDevice,
        _ => return None,
    })
}

/// `rule`, with its dtypes corrected if autocast changes the operator.
pub(super) fn around(schema: Schema, rule: RuleFn) -> Rule {
    let Some(policy) = policy(schema) else { return Rule::Table(rule) };
    Rule::Closure(Arc::new(move |cx| {
        let outcome = rule(cx);
        let Some(reduced) = cx.autocast().filter(|_| !matches!(cx.arg("dtype"), Arg::DType(_))) else {
            return outcome;
        };
        for result in &mut cx.results {
            if let Some(DType::Float16 | DType::BFloat16 | DType::Float32) = result.dtype {
                result.dtype = match policy {
                    Policy::Reduced => Some(reduced),
                    Policy::Full => Some(DType::Float32),
                    Policy::ByDevice => None,
                };
            }
        }
        outcome
    }))
}
