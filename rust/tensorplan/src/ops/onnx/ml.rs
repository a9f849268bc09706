//! The classical machine-learning operators of `ai.onnx.ml`. Their input is a batch of rows, or one row.

use super::row::Class::Plain;
use super::row::Type::{Is, Like, Open};
use super::row::{Row, Type, row};
use super::support::{at_least, give, positive, same_shape, shaped};
use crate::ir::{Arg, DType, Fact, ValueKind};
use crate::ops::{Context, Outcome};
use crate::sym::Expr;

const FLOAT: &[Type] = &[Is(DType::Float32)];
const CLASSIFIED: &[Type] = &[Open, Is(DType::Float32)];

pub(super) const ROWS: &[Row] = &[
    row("Binarizer Imputer", Plain, &[Like(0)], same_shape),
    row("Normalizer Scaler", Plain, FLOAT, same_shape),
    row("ArrayFeatureExtractor", Plain, &[Like(0)], array_feature_extractor),
    row("CastMap", Plain, &[Open], cast_map),
    row("CategoryMapper", Plain, &[Open], category_mapper),
    row("DictVectorizer", Plain, &[Open], |cx| {
        give(cx, 0, [Expr::ONE, entries(cx, &["int64_vocabulary", "string_vocabulary"])])
    }),
    row("FeatureVectorizer", Plain, FLOAT, |cx| per_row(cx, 0, cx.exprs("inputdimensions")?.iter().sum())),
    row("LabelEncoder", Plain, &[Open], label_encoder),
    row("LinearClassifier", Plain, CLASSIFIED, linear_classifier),
    row("LinearRegressor", Plain, FLOAT, |cx| per_row(cx, 0, positive(cx, "targets", 1)?.into())),
    row("OneHotEncoder", Plain, FLOAT, |cx| {
        give(cx, 0, cx.shape(0)?.into_iter().chain([entries(cx, &["cats_int64s", "cats_strings"])]))
    }),
    row("SVMClassifier", Plain, CLASSIFIED, svm_classifier),
    row("SVMRegressor", Plain, FLOAT, |cx| per_row(cx, 0, Expr::ONE)),
    row("TreeEnsemble", Plain, &[Like(0)], tree_regressor),
    row("TreeEnsembleClassifier", Plain, CLASSIFIED, |cx| {
        let classes = labels(cx)?;
        per_row(cx, 1, classes)
    }),
    row("TreeEnsembleRegressor", Plain, FLOAT, tree_regressor),
    row("ZipMap", Plain, &[Open], |cx| {
        cx.set(0, Fact::of_kind(ValueKind::Opaque));
        Ok(())
    }),
];

/// The entries of these list attributes together.
fn entries(cx: &Context, attributes: &[&str]) -> Expr {
    Expr::count(attributes.iter().map(|&name| if let Arg::List(items) = cx.arg(name) { items.len() } else { 0 }).sum())
}

fn rows(cx: &Context) -> Outcome<Expr> {
    Ok(match cx.fact(0)?.shape() {
        Some([rows, _, ..]) => rows.clone(),
        Some(_) => Expr::ONE,
        None => Expr::UNKNOWN,
    })
}

fn per_row(cx: &mut Context, result: usize, width: Expr) -> Outcome {
    shaped(cx, result, [rows(cx)?, width])
}

/// Sets a classifier's first result, and gives the number of classes.
fn labels(cx: &mut Context) -> Outcome<Expr> {
    let dtype = if entries(cx, &["classlabels_strings"]) == 0 { DType::Int64 } else { DType::String };
    cx.set(0, Fact::tensor(dtype, [rows(cx)?]));
    Ok(entries(cx, &["classlabels_strings", "classlabels_ints", "classlabels_int64s"]))
}

fn linear_classifier(cx: &mut Context) -> Outcome {
    let (classes, scores) = (labels(cx)?, entries(cx, &["intercepts"]));
    // One score that tells two classes apart is given for both.
    per_row(cx, 1, if scores == 0 || (scores == 1 && classes == 2) { classes } else { scores })
}

fn svm_classifier(cx: &mut Context) -> Outcome {
    let classes = labels(cx)?;
    // Without probabilities, support vectors give a score for each pair of classes.
    let by_pair = entries(cx, &["vectors_per_class"]) != 0 && entries(cx, &["prob_a"]) == 0 && classes.gt(2) == 1;
    per_row(cx, 1, if by_pair { (&classes * (&classes - 1)).floor_div(2) } else { classes })
}

fn tree_regressor(cx: &mut Context) -> Outcome {
    per_row(cx, 0, if cx.has("n_targets") { cx.expr("n_targets")? } else { Expr::UNKNOWN })
}

fn array_feature_extractor(cx: &mut Context) -> Outcome {
    let mut dims = at_least(cx, 0, 1)?;
    dims.pop();
    // ONNX Runtime makes one row a batch of one.
    dims.extend(dims.is_empty().then_some(Expr::ONE));
    dims.push(cx.fact(1)?.numel());
    give(cx, 0, dims)
}

fn cast_map(cx: &mut Context) -> Outcome {
    let dtype = match cx.text("cast_to") {
        Some("TO_STRING") => DType::String,
        Some("TO_INT64") => DType::Int64,
        _ => DType::Float32,
    };
    let sparse = cx.text("map_form") == Some("SPARSE");
    let width = if sparse { positive(cx, "max_map", 1)?.into() } else { cx.data_dependent(0, Expr::UNKNOWN) };
    cx.set(0, Fact::tensor(dtype, [Expr::ONE, width]));
    Ok(())
}

/// Strings become integers, and integers strings.
fn category_mapper(cx: &mut Context) -> Outcome {
    let dtype = cx.dtype(0).map(|from| if from == DType::String { DType::Int64 } else { DType::String });
    cx.set(0, Fact::unranked(dtype));
    same_shape(cx)
}

fn label_encoder(cx: &mut Context) -> Outcome {
    let lists = [("values_strings", DType::String), ("values_int64s", DType::Int64), ("values_floats", DType::Float32)];
    let dtype = match (cx.arg("values_tensor"), lists.into_iter().find(|list| cx.has(list.0))) {
        (Arg::Tensor(values), _) => values.dtype(),
        (_, Some((_, dtype))) => dtype,
        _ => return category_mapper(cx),
    };
    cx.set(0, Fact::unranked(dtype));
    same_shape(cx)
}
