//! What operators do that their schemas leave unsaid. Each entry is the most that a call can do; rules narrow it.

use super::Schema;
use crate::ops::{Aliasing, Operator};

pub(super) fn amend(schema: Schema, operator: &mut Operator) {
    let name = schema.name();
    if operator.writes.is_empty() {
        aliases(schema, operator);
        operator.elementwise = is_elementwise(schema);
        operator.updates_first = one_of!(name;
            copy fill index_put _unsafe_index_put _index_put_impl index_copy index_add index_fill index_reduce put scatter
            scatter_add scatter_reduce masked_scatter slice_scatter select_scatter diagonal_scatter as_strided_scatter);
        operator.copies = one_of!(name;
            clone contiguous copy _to_copy to type_as lift_fresh_copy reshape reshape_as flatten ravel convert_element_type
            cat concat concatenate stack hstack vstack dstack repeat tile roll flip pad constant_pad_nd index_put index_copy
            scatter masked_scatter slice_scatter select_scatter diagonal_scatter as_strided_scatter);
    }
    if one_of!(name;
        batch_norm instance_norm native_batch_norm _batch_norm_impl_index cudnn_batch_norm miopen_batch_norm
        batch_norm_update_stats batch_norm_gather_stats batch_norm_gather_stats_with_counts)
    {
        let params = operator.params.iter().enumerate();
        operator.writes.extend(params.filter(|(_, param)| param.name.starts_with("running_")).map(|(at, _)| at));
    }
    match name {
        "detach_" => operator.writes.clear(),
        "set_" => operator.results = vec![Aliasing::Any],
        "resize_" | "resize_as_" | "_resize_output_" => operator.results = vec![Aliasing::MaybeView(0)],
        // It runs autograd, which writes the gradient of anything.
        "_backward" => *operator = Operator::unknown(),
        _ => {}
    }
    operator.random |= one_of!(name; _print _sink_tokens normal uniform);
    operator.metadata_only = one_of!(name; sym_size sym_numel sym_stride sym_storage_offset _assert_tensor_metadata);
    operator.assertion = name.trim_start_matches("_functional").trim_start_matches('_').starts_with("assert_")
        || name.contains("sym_constrain_range")
        || name.starts_with("_validate_")
        || name == "_linalg_check_errors";
}

fn aliases(schema: Schema, operator: &mut Operator) {
    let name = schema.name();
    let always = one_of!(name;
        _unsafe_view unsafe_split unsafe_split_with_sizes unsafe_chunk atleast_1d atleast_2d atleast_3d broadcast_tensors
        meshgrid data lift access_subclass_inner_tensor);
    let sometimes = name.starts_with("_cast_")
        || one_of!(name;
            reshape reshape_as flatten ravel contiguous to type_as chalf resolve_conj resolve_neg conj_physical pin_memory
            coalesce _autocast_to_full_precision _autocast_to_reduced_precision dropout feature_dropout alpha_dropout
            feature_alpha_dropout sum_to_size to_dense dequantize cartesian_prod flatten_dense_tensors diff
            unflatten_dense_tensors _reshape_from_tensor _to_cpu _add_batch_dim _remove_batch_dim _lazy_clone
            _saturate_weight_to_fp16 to_dense_backward to_mkldnn_backward cumprod_backward device_put);
    // Sparse and nested tensors are made of the tensors that they are given.
    let wraps = name.contains("sparse") && (name.contains("_tensor") || name.contains("to_sparse"))
        || name.starts_with("_nested_")
        || one_of!(name; set _pack_padded_sequence _pad_packed_sequence);
    if always {
        operator.results = vec![Aliasing::View(0)];
    } else if sometimes {
        operator.results = vec![Aliasing::MaybeView(0)];
    } else if name == "einsum" {
        operator.results = vec![Aliasing::MaybeView(1)];
    } else if schema.full_name == "aten.histogramdd.TensorList_bins" {
        operator.results = vec![Aliasing::Fresh, Aliasing::MaybeView(1)];
    } else if wraps && operator.results.iter().all(|result| *result == Aliasing::Fresh) {
        operator.results = vec![Aliasing::Any];
    }
}

fn is_elementwise(schema: Schema) -> bool {
    // Batch norm's first result is elementwise in inference, and its others then hold nothing.
    let is_batch_norm = one_of!(schema.name(); batch_norm _native_batch_norm_legit_no_training _batch_norm_no_update);
    // `equal` is tagged but reduces, and `rrelu` draws in an order of its own.
    let pointwise = schema.has_tag("pointwise") && !one_of!(schema.name(); equal rrelu)
        || schema.full_name.starts_with("aten.")
            && schema.full_name != "aten.where.default"
            && one_of!(schema.name();
                __and__ __or__ __xor__ _to_copy to type_as copy dropout celu
                elu selu gelu silu mish prelu relu6 leaky_relu hardsigmoid hardswish hardtanh hardtanh_backward log_sigmoid
                softplus threshold floor_divide masked_fill rsub where);
    is_batch_norm || (pointwise && schema.results().len() == 1)
}
