//! The dtypes of results under autocast. Devices differ in which operators they run in float32, and facts name no
//! device, so where they differ the dtype is unknown.

use std::sync::Arc;

use super::RuleFn;
use crate::ir::DType;
use crate::ops::Rule;

#[derive(Clone, Copy)]
enum Policy {
    Reduced,
    Full,
    FullOnSomeDevices,
    ReducedOnSomeDevices,
}

fn policy(name: &str) -> Option<Policy> {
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
        _ if one_of!(name;
            acos asin cosh sinh tan erfinv exp expm1 log log10 log2 log1p reciprocal rsqrt pow square softplus layer_norm
            native_layer_norm group_norm rms_norm norm linalg_vector_norm linalg_norm cosine_similarity dist pdist renorm
            logsumexp softmax log_softmax sum cumsum cumprod cross_entropy_loss nll_loss_nd binary_cross_entropy trace polar
            grid_sampler grid_sampler_2d grid_sampler_3d avg_pool3d max_pool3d adaptive_avg_pool3d _adaptive_avg_pool3d
            adaptive_max_pool3d max_unpool2d max_unpool3d pad reflection_pad1d reflection_pad2d replication_pad1d
            replication_pad2d replication_pad3d view_as_complex stft upsample_nearest1d upsample_nearest2d upsample_nearest3d
            _upsample_nearest_exact1d _upsample_nearest_exact2d _upsample_nearest_exact3d upsample_linear1d
            upsample_bilinear2d _upsample_bilinear2d_aa upsample_trilinear3d upsample_bicubic2d _upsample_bicubic2d_aa
            linalg_matrix_norm frobenius_norm fake_quantize_per_tensor_affine)
            || name.starts_with("fft_") =>
        {
            Policy::FullOnSomeDevices
        }
        _ if one_of!(name;
            einsum tensordot inner bilinear addmv addr mv dot lstm gru rnn_tanh rnn_relu lstm_cell gru_cell rnn_tanh_cell
            rnn_relu_cell vdot convolution _addmm_activation _native_multi_head_attention _transformer_encoder_layer_fwd
            _scaled_dot_product_flash_attention) =>
        {
            Policy::ReducedOnSomeDevices
        }
        _ => return None,
    })
}

/// `rule`, with its dtypes corrected if autocast changes the operator.
pub(super) fn around(name: &str, rule: RuleFn) -> Rule {
    let Some(policy) = policy(name) else { return Rule::Table(rule) };
    Rule::Closure(Arc::new(move |cx| {
        let outcome = rule(cx);
        let Some(reduced) = cx.autocast().filter(|_| !matches!(cx.arg("dtype"), crate::ir::Arg::DType(_))) else {
            return outcome;
        };
        for result in &mut cx.results {
            if let Some(plain @ (DType::Float16 | DType::BFloat16 | DType::Float32)) = result.dtype {
                result.dtype = match policy {
                    Policy::Reduced => Some(reduced),
                    Policy::Full => Some(DType::Float32),
                    Policy::FullOnSomeDevices => Some(plain).filter(|_| plain == DType::Float32),
                    Policy::ReducedOnSomeDevices => Some(plain).filter(|_| plain == reduced),
                };
            }
        }
        outcome
    }))
}
