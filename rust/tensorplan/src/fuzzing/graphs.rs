//! Valid graphs of matrices in either dialect, with views, writes, state, subgraphs and symbolic and data-dependent
//! sizes. The generator follows each shape itself, so that operands agree.

use super::draft::{Choices, Draft, keyword, positional, tensor};
use crate::ir::*;
use crate::{Expr, Model};

#[derive(Clone)]
struct Matrix {
    value: ValueId,
    shape: [Expr; 2],
}

/// The shape of a result, from that of the first operand.
type Shaper = fn([Expr; 2]) -> [Expr; 2];

const SAME: Shaper = |shape| shape;
const TURNED: Shaper = |[rows, columns]| [columns, rows];
const SQUARE: Shaper = |[rows, _]| [rows.clone(), rows];
const DOUBLED: Shaper = |[rows, columns]| [rows * 2, columns];
const FLAT: Shaper = |[rows, columns]| [1.into(), rows * columns];
const COLUMN: Shaper = |[rows, _]| [rows, 1.into()];

/// An operator and its arguments. `x` is any matrix, `y` one of the same shape, and `xy` the list of both.
const ATEN: &[(&str, Shaper)] = &[
    ("relu.default x", SAME),
    ("add.Tensor x y", SAME),
    ("mul.Tensor x y", SAME),
    ("t.default x", TURNED),
    ("transpose.int x 0 1", TURNED),
    ("relu_.default x", SAME),
    ("add_.Tensor x y", SAME),
    ("copy_.default x y", SAME),
    ("copy.default x y", SAME),
    ("slice_scatter.default x y", SAME),
    ("clone.default x", SAME),
    ("contiguous.default x", SAME),
    ("detach.default x", SAME),
    ("reshape_as.default x y", SAME),
    ("expand_as.default x y", SAME),
    ("type_as.default x y", SAME),
    ("reshape.default x [1,-1]", FLAT),
    ("slice.Tensor x 0 1", |[rows, columns]| [(rows - 1).max(0), columns]),
    ("slice.Tensor x 1 0 2", |[rows, columns]| [rows, columns.min(2)]),
    ("cat.default xy", DOUBLED),
    ("linear.default x y", SQUARE),
    ("sum.dim_IntList x [1] 1", COLUMN),
    ("softmax.int x 1", SAME),
    ("rand_like.default x", SAME),
    ("zeros_like.default x", SAME),
    ("unheard_of.default x y", SAME),
];

const ONNX: &[(&str, Shaper)] = &[
    ("Relu x", SAME),
    ("Add x y", SAME),
    ("Sum x y x", SAME),
    ("Transpose x", TURNED),
    ("Identity x", SAME),
    ("CastLike x y", SAME),
    ("Dropout x", SAME),
    ("Flatten x axis=0", FLAT),
    ("Concat x y axis=0", DOUBLED),
    ("Gemm x y transB=1", SQUARE),
    ("Softmax x", SAME),
    ("RandomUniformLike x", SAME),
    ("UnheardOf x y", SAME),
];

struct Maker<'a, 'b> {
    choices: &'a mut Choices<'b>,
    draft: Draft,
    flag: ValueId,
}

impl Maker<'_, '_> {
    /// Mostly a recent one, so that chains form.
    fn any(&mut self, scope: &[Matrix]) -> Matrix {
        let reach = if self.choices.one_in(2) { scope.len() } else { scope.len().min(2) };
        self.choices.pick(&scope[scope.len() - reach..])
    }

    fn like(&mut self, scope: &[Matrix], other: &Matrix) -> Matrix {
        self.any(&scope.iter().filter(|matrix| matrix.shape == other.shape).cloned().collect::<Vec<_>>())
    }

    fn call(&mut self, name: &str, arguments: Vec<Argument>, results: usize) -> Vec<ValueId> {
        let op = if self.draft.onnx { OpName::new("", name, 21) } else { OpName::from_torch(name) };
        self.draft.node(op, arguments, results)
    }

    fn plain(&mut self, (text, shaper): (&str, Shaper), x: &Matrix, y: &Matrix) -> Matrix {
        let (name, words) = text.split_once(' ').unwrap();
        let number = |word: &str| Arg::Int(word.parse().unwrap());
        let argument = |word: &str| match (word, word.split_once('=')) {
            (_, Some((name, value))) => keyword(name, number(value)),
            ("x", _) => positional(Arg::Value(x.value)),
            ("y", _) => positional(Arg::Value(y.value)),
            ("xy", _) => positional(Arg::List([x.value, y.value].map(Arg::Value).into())),
            _ if word.starts_with('[') => {
                positional(Arg::List(word[1..word.len() - 1].split(',').map(number).collect()))
            }
            _ => positional(number(word)),
        };
        let name = if self.draft.onnx { name.into() } else { format!("aten.{name}") };
        let result = Matrix {
            value: self.call(&name, words.split(' ').map(argument).collect(), 1)[0],
            shape: shaper(x.shape.clone()),
        };
        if name.to_lowercase().contains("unheard") {
            self.draft.declare(result.value, Fact::tensor(DType::Float32, result.shape.clone()));
        }
        result
    }

    /// A subgraph that takes and gives matrices like `carried`. In ONNX it also sees `outer`.
    fn body(&mut self, outer: &[Matrix], carried: &[Matrix], is_loop: bool, depth: usize) -> Arg {
        let onnx = self.draft.onnx;
        self.draft.builder.open_block("body", onnx).unwrap();
        let (mut scope, mut outputs) = (if onnx { outer.to_vec() } else { Vec::new() }, Vec::new());
        if onnx && is_loop {
            self.draft.parameter();
            outputs.push(Arg::Value(self.draft.parameter()));
        }
        if is_loop || !onnx {
            scope.extend(carried.iter().map(|matrix| Matrix { value: self.draft.parameter(), ..matrix.clone() }));
        }
        self.nodes(&mut scope, 4, depth + 1);
        outputs.extend(carried.iter().map(|matrix| Arg::Value(self.like(&scope, matrix).value)));
        Arg::Graph(self.draft.builder.close_block(outputs).unwrap())
    }

    fn control(&mut self, scope: &[Matrix], depth: usize) -> Vec<Matrix> {
        let carried: Vec<_> = (0..=self.choices.below(2)).map(|_| self.any(scope)).collect();
        let values: Box<[Arg]> = carried.iter().map(|matrix| Arg::Value(matrix.value)).collect();
        let (flag, is_loop) = (Arg::Value(self.flag), self.choices.one_in(2));
        let first = self.body(scope, &carried, is_loop, depth);
        let all = |args: Vec<Arg>| args.into_iter().map(positional).collect::<Vec<_>>();
        let (name, arguments) = match (self.draft.onnx, is_loop) {
            (true, true) => {
                ("Loop", [all(vec![Arg::None, flag]), all(values.into()), vec![keyword("body", first)]].concat())
            }
            (true, false) => {
                let second = self.body(scope, &carried, false, depth);
                ("If", vec![positional(flag), keyword("then_branch", first), keyword("else_branch", second)])
            }
            (false, true) if self.choices.one_in(2) => {
                ("higher_order.wrap", all([vec![first], values.into()].concat()))
            }
            (false, true) => {
                self.draft.builder.open_block("condition", false).unwrap();
                let inputs: Vec<_> = carried.iter().map(|_| self.draft.parameter()).collect();
                let more = self.call("aten.any.default", all(vec![Arg::Value(inputs[0])]), 1)[0];
                let condition = Arg::Graph(self.draft.builder.close_block(vec![Arg::Value(more)]).unwrap());
                ("higher_order.while_loop", all(vec![condition, first, Arg::List(values), Arg::List([].into())]))
            }
            (false, false) => {
                let second = self.body(scope, &carried, false, depth);
                let holds = self.call("aten.any.default", all(values[..1].into()), 1)[0];
                ("higher_order.cond", all(vec![Arg::Value(holds), first, second, Arg::List(values)]))
            }
        };
        let results = self.call(name, arguments, carried.len());
        results.into_iter().zip(carried).map(|(value, matrix)| Matrix { value, ..matrix }).collect()
    }

    /// A matrix with a size that depends on the elements of `x`.
    fn found(&mut self, x: &Matrix) -> Matrix {
        let shape = [Expr::symbol(&format!("found{}", self.draft.builder.graph().values.len())), 2.into()];
        let (find, cast, turn) = match self.draft.onnx {
            true => ("NonZero x", "CastLike x y", TURNED),
            false => ("nonzero.default x", "type_as.default x y", SAME),
        };
        let places = Matrix { shape, ..self.plain((find, SAME), x, x) };
        self.plain((cast, turn), &places, x)
    }

    fn nodes(&mut self, scope: &mut Vec<Matrix>, most: usize, depth: usize) {
        for _ in 0..self.choices.below(most + 1) {
            let x = self.any(scope);
            let results = match self.choices.below(24) {
                21 | 22 if depth < 2 => self.control(scope, depth),
                23 => vec![self.found(&x)],
                _ => {
                    let (row, y) = (self.choices.pick(if self.draft.onnx { ONNX } else { ATEN }), self.like(scope, &x));
                    // An unknown operator's shape is the recorded one, which can use only the inputs' symbols.
                    let recordable = !x.shape.iter().any(|dim| dim.to_string().contains("found"));
                    Vec::from_iter((recordable || !row.0.contains("nheard")).then(|| self.plain(row, &x, &y)))
                }
            };
            scope.extend(results);
        }
    }
}

pub(super) fn model(choices: &mut Choices) -> Model {
    let mut draft = Draft::new(choices.one_in(3));
    let flag = draft.input(Fact::tensor(DType::Bool, [0; 0]));
    let (mut scope, mut targets) = (Vec::new(), Vec::new());
    for _ in 0..=choices.below(3) {
        let shape = [(); 2].map(|()| match choices.pick(&["n", "4", "m", "4", "n", "1", "40"]) {
            name @ ("n" | "m") => draft.symbol(name),
            number => number.parse().unwrap(),
        });
        let value = draft.input(Fact::tensor(DType::Float32, shape.clone()));
        targets.push(OutputRole::UserInputMutation(draft.name(value)));
        scope.push(Matrix { value, shape });
    }
    for _ in 0..choices.below(3) {
        let value = draft.weight(WeightKind::Buffer, tensor(DType::Float32, &[4, 4], &[1; 16]));
        targets.push(OutputRole::BufferMutation(draft.name(value)));
        scope.push(Matrix { value, shape: [4.into(), 4.into()] });
    }
    let mut maker = Maker { choices, draft, flag };
    maker.nodes(&mut scope, 16, 0);
    let mut outputs = Vec::new();
    for (role, target) in targets.into_iter().zip(&scope) {
        if !maker.draft.onnx && maker.choices.one_in(4) {
            outputs.push((role, maker.like(&scope, target).value));
        }
    }
    outputs.extend((0..=maker.choices.below(3)).map(|_| (OutputRole::User, maker.any(&scope).value)));
    maker.draft.finish(&outputs)
}
