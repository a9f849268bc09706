//! A call of any operator that has a shape rule. Its arguments are mostly of the kinds that their names suggest, so that
//! they get past the rule's first checks, and their values are whatever the fuzzer likes.

use std::sync::LazyLock;

use super::draft::{Choices, Draft, keyword, positional, tensor};
use crate::ir::*;
use crate::ops::index::Index;
use crate::{Expr, Model};

const INTS: &str = "dim dim0 dim1 dim2 dimension start_dim end_dim start end step steps index k n m groups offset diagonal \
    length chunks sections split_size num_layers num_samples num_classes reduction upscale_factor downscale_factor \
    storage_offset low high n_fft hop_length win_length bins minlength r a b N";
const LISTS: &str = "size sizes shape dims stride strides padding pad dilation kernel_size output_size output_padding \
    input_size repeats split_sizes shifts normalized_shape source destination s scale_factors output_mask axes perm pads \
    dilations kernel_shape starts ends split output_shape pooled_shape block_shape scales qkv_hidden_sizes";
const TENSOR_LISTS: &str = "tensors indices params hx";
const TEXTS: &str = "equation mode auto_pad direction reduce indexing rounding_mode keep_aspect_ratio_policy";
const OPTIONS: &str = "dtype layout device pin_memory memory_format generator";
const WORDS: &str = "same valid constant reflect floor ij xy reduced complete r sum SAME_UPPER SAME_LOWER VALID NOTSET \
    bidirectional not_larger not_smaller ij,jk->ik ...i,...i ii->i i...j->... ,-> é->é";
/// Of ONNX, whose tables do not list them.
const ATTRIBUTES: &str = "axis axis axes keepdims kernel_shape strides pads dilations auto_pad ceil_mode group perm to \
    allowzero batch_dims bits block_shape block_size blocksize channels_last direction dtype end ends equation \
    gather_axis hidden_size inverse k K N keep_aspect_ratio_policy kv_num_heads layout mode n_targets new_axis \
    num_heads num_outputs onesided output_padding output_shape pooled_shape q_num_heads qkv_hidden_sizes sample_size \
    scales shape split start starts transA transB transBatchA value_int";

/// What the name of an argument suggests.
enum Kind {
    Int,
    List,
    Tensors,
    Text,
    Option,
}

static KINDS: LazyLock<Index<Kind>> = LazyLock::new(|| {
    use Kind::*;
    Index::new(&[("", &[(INTS, Int), (LISTS, List), (TENSOR_LISTS, Tensors), (TEXTS, Text), (OPTIONS, Option)])])
});

fn with_rules(dialect: Dialect) -> Vec<String> {
    (dialect.conventions().catalogue)().into_iter().filter_map(|(name, has_rule)| has_rule.then_some(name)).collect()
}

static ATEN: LazyLock<Vec<String>> = LazyLock::new(|| with_rules(Dialect::Aten));
/// Without the many variants and special functions that share a few rules.
static PLAIN_ATEN: LazyLock<Vec<String>> = LazyLock::new(|| {
    let is_plain =
        |name: &&String| !["out", "_.", "_copy", "special_", "Scalar"].iter().any(|part| name.contains(part));
    ATEN.iter().filter(is_plain).cloned().collect()
});
static ONNX: LazyLock<Vec<String>> = LazyLock::new(|| with_rules(Dialect::Onnx));

struct Maker<'a, 'b> {
    choices: &'a mut Choices<'b>,
    draft: Draft,
    /// The shape that most tensors have.
    usual: Vec<Expr>,
}

impl Maker<'_, '_> {
    fn dim(&mut self) -> Expr {
        match self.choices.below(15) {
            9 | 12 | 13 => self.draft.symbol("n"),
            10 | 14 => self.draft.symbol("m"),
            11 => self.choices.extreme().max(0).into(),
            place => [2, 2, 2, 4, 4, 1, 1, 3, 0][place].into(),
        }
    }

    fn shape(&mut self) -> Vec<Expr> {
        (0..self.choices.pick(&[2, 1, 3, 4, 0, 4, 5])).map(|_| self.dim()).collect()
    }

    fn tensor(&mut self) -> Arg {
        use DType::*;
        let dtype = self.choices.pick(&[Float32, Float32, Float32, Float32, Int64, Int64, Bool, Complex64, UInt8]);
        let fact = match self.choices.below(16) {
            4..6 if !self.draft.onnx => {
                let mut order: Vec<usize> = (0..self.usual.len()).collect();
                (1..order.len()).for_each(|axis| order.swap(axis, self.choices.below(axis + 1)));
                let strides = layout::strides_in_order(&self.usual, &order);
                Fact::tensor(dtype, self.usual.clone()).with_layout(strides, 0.into())
            }
            0..6 => Fact::tensor(dtype, self.usual.clone()),
            6..11 => Fact::tensor(dtype, self.shape()),
            11 if self.draft.onnx => Fact::unranked(dtype),
            11 => {
                let strides: Vec<_> = self.usual.iter().map(|_| Expr::int(self.choices.number().max(0))).collect();
                Fact::tensor(dtype, self.usual.clone()).with_strides(strides, self.choices.number().max(0).into())
            }
            _ => {
                let shape = self.choices.pick(&[&[1][..], &[], &[2], &[3], &[4], &[0], &[8], &[2, 2]]);
                let elements: Vec<_> = (0..shape.iter().product()).map(|_: i64| self.choices.number()).collect();
                let constant = tensor(self.choices.pick(&[Int64, Int64, Float32]), shape, &elements);
                return Arg::Value(self.draft.weight(WeightKind::Constant, constant));
            }
        };
        Arg::Value(self.draft.input(fact))
    }

    fn int(&mut self) -> Arg {
        if self.draft.onnx || !self.choices.one_in(12) {
            return Arg::Int(self.choices.number());
        }
        let size = self.draft.symbol("k");
        Arg::Value(self.draft.input(Fact::scalar(DType::Int64, size)))
    }

    fn list(&mut self, item: fn(&mut Self) -> Arg) -> Arg {
        Arg::List((0..self.choices.pick(&[2, 1, 2, 3, 4, 0, 6])).map(|_| item(self)).collect())
    }

    fn anything(&mut self) -> Arg {
        match self.choices.below(11) {
            0 => Arg::None,
            1 => self.int(),
            2 => self.list(Self::int),
            3 => self.tensor(),
            4 => self.list(Self::tensor),
            5 => Arg::Bool(self.choices.one_in(2)),
            6 => Arg::Float(self.choices.pick(&[0.5, 2.0, 0.0, -1.0, 1e300, f64::NAN, f64::INFINITY])),
            7 => Arg::DType(self.choices.pick(DType::ALL)),
            8 => Arg::MemoryFormat(self.choices.pick(&[MemoryFormat::ChannelsLast, MemoryFormat::ChannelsLast3d])),
            9 => Arg::List([Arg::None, self.tensor()].into()),
            _ => Arg::Str(self.choices.word(WORDS).into()),
        }
    }

    fn suited(&mut self, name: &str, default: &Arg) -> Arg {
        match (default, KINDS.get("", name)) {
            _ if self.choices.one_in(8) => self.anything(),
            (Arg::Bool(_), _) => Arg::Bool(self.choices.one_in(2)),
            (Arg::List(_), _) => self.list(Self::int),
            (Arg::Int(_), _) | (_, Some(Kind::Int)) => self.int(),
            (_, Some(Kind::List)) => self.list(Self::int),
            (_, Some(Kind::Tensors)) => self.list(Self::tensor),
            (_, Some(Kind::Text)) => Arg::Str(self.choices.word(WORDS).into()),
            _ if self.draft.onnx => self.int(),
            (Arg::None, None) => self.tensor(),
            _ => default.clone(),
        }
    }
}

pub(super) fn model(choices: &mut Choices) -> Model {
    let onnx = choices.one_in(3);
    let names = if onnx { &*ONNX } else { choices.pick(&[&*PLAIN_ATEN, &*PLAIN_ATEN, &*ATEN]) };
    let name = &names[choices.below(names.len())];
    let mut maker = Maker { choices, draft: Draft::new(onnx), usual: Vec::new() };
    maker.usual = maker.shape();
    let mut arguments = Vec::new();
    let op = if onnx {
        for _ in 0..maker.choices.pick(&[1, 2, 3, 1, 2, 3, 4, 5, 0, 9]) {
            arguments.push(positional(if maker.choices.one_in(10) { Arg::None } else { maker.tensor() }));
        }
        for _ in 0..maker.choices.below(12) {
            let name = maker.choices.word(ATTRIBUTES);
            arguments.push(keyword(name, maker.suited(name, &Arg::None)));
        }
        Dialect::of_operator(name, Some(maker.choices.pick(&[23, 18, 13, 11, 9, 7, 1]))).1
    } else {
        let op = OpName::from_torch(name);
        let params = (Dialect::Aten.conventions().lookup)(&op).map_or(Vec::new(), |operator| operator.params);
        arguments.extend(params.iter().map(|param| positional(maker.suited(&param.name, &param.default))));
        if params.is_empty() {
            arguments.extend((0..maker.choices.below(4)).map(|_| positional(maker.anything())));
        }
        op
    };
    let results = maker.draft.node(op, arguments, maker.choices.pick(&[1, 1, 1, 1, 2, 3, 5, 0]));
    // The file's record of a result, which is seldom true.
    for &result in &results {
        if let 1..=2 = maker.choices.below(6) {
            let shape = if maker.choices.one_in(2) { maker.shape() } else { maker.usual.clone() };
            maker.draft.declare(result, Fact::tensor(DType::Float32, shape));
        }
    }
    maker.draft.finish(&results.into_iter().map(|result| (OutputRole::User, result)).collect::<Vec<_>>())
}
