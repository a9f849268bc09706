//! The operators of the standard domain, up to opset 29.

use super::elementwise::{self, binary, bitwise, rounding, unary, variadic};
use super::row::Class::{Cast, Constant, Container, Copy, Elementwise, Metadata, Plain, Random, Update, View};
use super::row::Type::{Coded, Is, Like, LikeOr, Open};
use super::row::{Row, Type, row};
use super::support::same_shape;
use super::{
    attention, control, create, index, linear, quantize, reduce, reshape, resize, sequence, signal, slice, window,
};
use crate::ir::DType::{self, Float32, Int32, Int64, UInt8};
use crate::sym::{Expr, Func};

const SAME: &[Type] = &[Like(0)];
const BOOL: &[Type] = &[Is(DType::Bool)];
const INT64: &[Type] = &[Is(Int64)];
const WITH_INDICES: &[Type] = &[Like(0), Is(Int64)];
const BY_RULE: &[Type] = &[Open];
const DTYPE_OR_FLOAT: &[Type] = &[Coded("dtype", &Is(Float32))];
const DTYPE_OR_SAME: &[Type] = &[Coded("dtype", &Like(0))];
const WINDOW: &[Type] = &[Coded("output_datatype", &Is(Float32))];

/// What keeps the shape and dtype of its first input, element by element.
const ACTIVATIONS: &str = "Acos Acosh Asin Asinh Atan Atanh Celu Cos Cosh Elu Erf Exp Gelu HardSigmoid HardSwish \
    LeakyRelu Log Mish Selu Shrink Sigmoid Sin Sinh Softplus Softsign Swish Tan Tanh ThresholdedRelu";

/// Others that keep the shape and dtype of their first input.
const SHAPE_KEEPING: &str = "CumProd Expm1 GroupNormalization Hardmax InstanceNormalization LRN Log1p LogCumSumExp \
    LogSoftmax LpNormalization MeanVarianceNormalization RotaryEmbedding Softmax Trilu";

pub(super) const ROWS: &[Row] = &[
    // Element by element.
    row(ACTIVATIONS, Elementwise, SAME, same_shape),
    row("PRelu", Elementwise, SAME, elementwise::prelu),
    row("Abs", Elementwise, SAME, |cx| unary(cx, Expr::abs)),
    row("Neg", Elementwise, SAME, |cx| unary(cx, |x| -x)),
    row("Relu", Elementwise, SAME, |cx| unary(cx, |x| x.max(0))),
    row("Sign", Elementwise, SAME, |cx| unary(cx, |x| x.gt(0) - x.lt(0))),
    row("Sqrt", Elementwise, SAME, |cx| unary(cx, Expr::sqrt)),
    row("Reciprocal", Elementwise, SAME, |cx| unary(cx, |x| Expr::ONE.true_div(x))),
    row("Round", Elementwise, SAME, |cx| unary(cx, Expr::round)),
    row("Floor", Elementwise, SAME, |cx| rounding(cx, Expr::floor)),
    row("Ceil", Elementwise, SAME, |cx| rounding(cx, Expr::ceil)),
    row("Not", Elementwise, BOOL, |cx| unary(cx, Expr::not)),
    row("BitwiseNot", Elementwise, SAME, |cx| unary(cx, |x| -x - 1)),
    row("IsInf IsNaN", Elementwise, BOOL, same_shape),
    row("Add", Elementwise, SAME, |cx| binary(cx, |a, b| a + b)),
    row("Sub", Elementwise, SAME, |cx| binary(cx, |a, b| a - b)),
    row("Mul", Elementwise, SAME, |cx| binary(cx, |a, b| a * b)),
    row("Div", Elementwise, SAME, elementwise::div),
    row("Mod", Elementwise, SAME, elementwise::modulo),
    row("Pow", Elementwise, SAME, elementwise::pow),
    row("BitShift", Elementwise, SAME, elementwise::bit_shift),
    row("BitwiseAnd", Elementwise, SAME, |cx| bitwise(cx, Func::BitAnd)),
    row("BitwiseOr", Elementwise, SAME, |cx| bitwise(cx, Func::BitOr)),
    row("BitwiseXor", Elementwise, SAME, |cx| bitwise(cx, Func::BitXor)),
    row("And", Elementwise, BOOL, |cx| binary(cx, |a, b| a.and(b))),
    row("Or", Elementwise, BOOL, |cx| binary(cx, |a, b| a.or(b))),
    row("Xor", Elementwise, BOOL, |cx| binary(cx, |a, b| a.differs(b))),
    row("Equal", Elementwise, BOOL, |cx| binary(cx, |a, b| a.equals(b))),
    row("Greater", Elementwise, BOOL, |cx| binary(cx, |a, b| a.gt(b))),
    row("GreaterOrEqual", Elementwise, BOOL, |cx| binary(cx, |a, b| a.ge(b))),
    row("Less", Elementwise, BOOL, |cx| binary(cx, |a, b| a.lt(b))),
    row("LessOrEqual", Elementwise, BOOL, |cx| binary(cx, |a, b| a.le(b))),
    row("Max", Elementwise, SAME, |cx| variadic(cx, |a, b| a.max(b))),
    row("Min", Elementwise, SAME, |cx| variadic(cx, |a, b| a.min(b))),
    row("Sum", Elementwise, SAME, |cx| variadic(cx, |a, b| a + b)),
    row("Mean", Elementwise, SAME, elementwise::broadcast),
    row("Where", Elementwise, &[Like(1)], elementwise::select),
    row("Clip", Elementwise, SAME, elementwise::clip),
    row("Cast", Cast, &[Coded("to", &Open)], elementwise::cast),
    row("CastLike", Cast, &[Like(1)], elementwise::cast),
    row("BitCast", Copy, &[Coded("to", &Open)], elementwise::bit_cast),
    row("GeGLU SwiGLU", Plain, SAME, elementwise::gated),
    row("Dropout", Random, &[Like(0), Is(DType::Bool)], elementwise::dropout),
    // Normalising.
    row(SHAPE_KEEPING, Plain, SAME, same_shape),
    row("BatchNormalization", Elementwise, &[Like(0), Like(3)], elementwise::batch_normalization),
    row("LayerNormalization", Plain, &[Like(0), Coded("stash_type", &Is(Float32))], elementwise::layer_normalization),
    row("RMSNormalization", Plain, &[Like(1)], elementwise::layer_normalization),
    // Shapes and views.
    row("Shape", Metadata, INT64, reshape::shape),
    row("Size", Metadata, INT64, reshape::size),
    row("Identity", View, SAME, reshape::identity),
    row("Reshape", View, SAME, reshape::reshape),
    row("Flatten", View, SAME, reshape::flatten),
    row("Squeeze", View, SAME, reshape::squeeze),
    row("Unsqueeze", View, SAME, reshape::unsqueeze),
    // Moving elements.
    row("Transpose", Copy, SAME, reshape::transpose),
    row("Expand", Copy, SAME, reshape::expand),
    row("Tile", Copy, SAME, reshape::tile),
    row("DepthToSpace", Copy, SAME, reshape::depth_to_space),
    row("SpaceToDepth", Copy, SAME, reshape::space_to_depth),
    row("ReverseSequence", Copy, SAME, same_shape),
    row("Slice", Copy, SAME, slice::slice),
    row("Concat", Copy, SAME, slice::concat),
    row("Split", Copy, SAME, slice::split),
    row("Pad", Copy, SAME, slice::pad),
    row("CenterCropPad", Copy, SAME, slice::center_crop_pad),
    row("Gather", Plain, SAME, index::gather),
    row("GatherElements", Plain, SAME, index::gather_elements),
    row("GatherND", Plain, SAME, index::gather_nd),
    row("Scatter ScatterElements", Update, SAME, index::scatter_elements),
    row("ScatterND", Update, SAME, index::scatter_nd),
    row("TensorScatter", Update, SAME, same_shape),
    // Searching.
    row("TopK", Plain, WITH_INDICES, index::top_k),
    row("NonZero", Plain, INT64, index::non_zero),
    row("Compress", Plain, SAME, index::compress),
    row("Unique", Plain, WITH_INDICES, index::unique),
    row("NonMaxSuppression", Plain, INT64, index::non_max_suppression),
    // Making tensors.
    row("Constant", Constant, BY_RULE, create::constant),
    row("ConstantOfShape", Plain, BY_RULE, create::constant_of_shape),
    row("Range", Plain, SAME, create::range),
    row("OneHot", Plain, &[Like(2)], index::one_hot),
    row("EyeLike", Metadata, DTYPE_OR_SAME, same_shape),
    row("RandomNormal RandomUniform", Random, DTYPE_OR_FLOAT, create::of_stated_shape),
    row("Bernoulli RandomNormalLike RandomUniformLike", Random, DTYPE_OR_SAME, same_shape),
    row("Multinomial", Random, &[Coded("dtype", &Is(Int32))], create::multinomial),
    // Reducing.
    row("ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMean ReduceSumSquare", Plain, SAME, reduce::reduce),
    row("ReduceSum", Plain, SAME, |cx| reduce::fold(cx, Expr::ZERO, |a, b| a + b)),
    row("ReduceProd", Plain, SAME, |cx| reduce::fold(cx, Expr::ONE, |a, b| a * b)),
    row("ReduceMax", Plain, SAME, |cx| reduce::fold(cx, Expr::UNKNOWN, |a, b| a.max(b))),
    row("ReduceMin", Plain, SAME, |cx| reduce::fold(cx, Expr::UNKNOWN, |a, b| a.min(b))),
    row("ArgMax ArgMin", Plain, INT64, reduce::arg_extreme),
    row("CumSum", Plain, SAME, reduce::cum_sum),
    row("NegativeLogLikelihoodLoss SoftmaxCrossEntropyLoss", Plain, SAME, reduce::loss),
    // Products, recurrence and attention.
    row("MatMul", Plain, SAME, |cx| linear::matmul(cx, 1)),
    row("Gemm", Plain, SAME, linear::gemm),
    row("GroupedMatMul", Plain, SAME, linear::grouped_matmul),
    row("Einsum", Plain, SAME, linear::einsum),
    row("Det", Plain, SAME, linear::det),
    row("GRU LSTM RNN", Plain, SAME, linear::recurrent),
    row("Attention", Plain, &[Like(0), Like(0), Like(2), Like(0)], attention::attention),
    row("LinearAttention", Plain, &[Like(0), LikeOr(3, &Like(0))], attention::linear_attention),
    // Windows and images.
    row("Conv DeformConv", Plain, SAME, |cx| window::conv(cx, 1)),
    row("ConvTranspose", Plain, SAME, |cx| window::conv_transpose(cx, None)),
    row("CausalConvWithState", Plain, SAME, window::causal_conv_with_state),
    row("AveragePool LpPool MaxPool", Plain, WITH_INDICES, window::pool),
    row("GlobalAveragePool GlobalLpPool GlobalMaxPool", Plain, SAME, window::global_pool),
    row("MaxUnpool", Plain, SAME, window::max_unpool),
    row("Col2Im", Plain, SAME, window::col2im),
    row("Resize Upsample", Plain, SAME, resize::resize),
    row("GridSample", Plain, SAME, resize::grid_sample),
    row("AffineGrid", Plain, SAME, resize::affine_grid),
    row("RoiAlign", Plain, SAME, resize::roi_align),
    row("MaxRoiPool", Plain, SAME, resize::max_roi_pool),
    row("ImageDecoder", Plain, &[Is(UInt8)], resize::image_decoder),
    // Quantised.
    row("QuantizeLinear", Plain, &[LikeOr(2, &Coded("output_dtype", &Is(UInt8)))], same_shape),
    row("DequantizeLinear", Plain, &[Coded("output_dtype", &Like(1))], same_shape),
    row("DynamicQuantizeLinear", Plain, &[Is(UInt8), Is(Float32), Is(UInt8)], quantize::dynamic_quantize_linear),
    row("DequantizePacked", Plain, &[Coded("output_dtype", &Is(Float32))], create::of_stated_shape),
    row("Pack", Plain, &[Coded("output_type", &Is(UInt8))], quantize::pack),
    row("Unpack", Plain, &[Is(UInt8)], quantize::unpack),
    row("MatMulInteger", Plain, &[Is(Int32)], |cx| linear::matmul(cx, 1)),
    row("QLinearMatMul", Plain, &[Like(7)], |cx| linear::matmul(cx, 3)),
    row("ConvInteger", Plain, &[Is(Int32)], |cx| window::conv(cx, 1)),
    row("QLinearConv", Plain, &[Like(7)], |cx| window::conv(cx, 3)),
    // Signals and text.
    row("BlackmanWindow HammingWindow HannWindow", Plain, WINDOW, signal::window),
    row("MelWeightMatrix", Plain, WINDOW, signal::mel_weight_matrix),
    row("DFT", Plain, SAME, signal::dft),
    row("STFT", Plain, SAME, signal::stft),
    row("RegexFullMatch", Plain, BOOL, same_shape),
    row("StringConcat", Plain, SAME, elementwise::broadcast),
    row("StringNormalizer", Plain, SAME, signal::string_normalizer),
    row("StringSplit", Plain, WITH_INDICES, signal::string_split),
    row("TfIdfVectorizer", Plain, &[Is(Float32)], signal::tf_idf_vectorizer),
    // Control flow, sequences and optionals.
    row("If", Plain, BY_RULE, control::branch),
    row("Loop", Plain, BY_RULE, control::repeat),
    row("Scan", Plain, BY_RULE, control::scan),
    row("SequenceEmpty", Container, DTYPE_OR_FLOAT, sequence::empty),
    row("SequenceConstruct", Container, SAME, sequence::construct),
    row("SequenceInsert", Container, SAME, sequence::insert),
    row("SequenceErase", Container, SAME, sequence::erase),
    row("SequenceAt", Container, SAME, sequence::at),
    row("SequenceMap", Container, BY_RULE, sequence::map),
    row("SplitToSequence", Container, SAME, sequence::split),
    row("ConcatFromSequence", Container, SAME, sequence::concat),
    row("SequenceLength", Metadata, INT64, sequence::length),
    row("Optional OptionalGetElement", Container, SAME, sequence::optional),
    row("OptionalHasElement", Metadata, BOOL, sequence::has_element),
];
