//! The reader on arbitrary bytes, and on well-formed protobuf that holds an arbitrary model. It may refuse either, but
//! what it accepts is consistent.

use arbitrary::{Result, Unstructured};
use bytes::Bytes;
use prost::Message;

use super::{proto, read};
use crate::format::Loaded;
use crate::ir::{Arg, Tensor};
use crate::limits::Limits;

fn limits() -> Limits {
    Limits { nodes: 10_000, inflated_bytes: 1 << 20, ..Limits::default() }
}

/// Takes `data` as a file.
pub(crate) fn file(data: &[u8]) {
    let bytes = Bytes::copy_from_slice(data);
    if let Ok(loaded) = read(&bytes, None, &limits()) {
        check(&bytes, &loaded);
    }
}

/// Takes `data` as the choices that make a model.
pub(crate) fn model(data: &[u8]) {
    file(&generate(data));
}

/// A file for [`file`]. Most are valid graphs, whose operators get arguments that make no sense.
pub(crate) fn generate(data: &[u8]) -> Vec<u8> {
    let mut maker = Maker { choices: Unstructured::new(data), names: 0, functions: 0 };
    maker.model().map(|model| model.encode_to_vec()).unwrap_or_default()
}

fn check_tensor(bytes: &Bytes, tensor: &Tensor) {
    let Ok(data) = tensor.data() else { return };
    let bits = u64::from(tensor.dtype().bits());
    assert_eq!(data.len() as u64, (tensor.numel() * bits).div_ceil(8));
    if let Some(range) = tensor.file_range() {
        assert_eq!(bytes[range.start as usize..range.end as usize], data);
    }
}

fn check(bytes: &Bytes, loaded: &Loaded) {
    loaded.weights.iter().for_each(|(_, weight)| check_tensor(bytes, &weight.tensor));
    assert!(loaded.program.is_some());
    let Some(program) = &loaded.program else { return };
    let graph = &program.graph;
    let root = program.graph.root();
    assert_eq!(program.signature.inputs().len(), root.inputs().len());
    assert_eq!(program.signature.outputs().len(), root.outputs().len());
    let names: std::collections::BTreeSet<_> = program.symbols.iter().map(|dim| dim.symbol.to_string()).collect();
    assert!(names.len() == program.symbols.len() && names.iter().all(|name| crate::sym::is_identifier(name)));
    for (_, node) in graph.nodes.iter() {
        node.provenance();
        for argument in node.arguments() {
            if let Arg::Tensor(tensor) = &argument.arg {
                check_tensor(bytes, tensor);
            }
        }
    }
}

const OPERATORS: &str = "Add Cast Concat Constant ConstantOfShape Conv Expand Gather Gemm Identity If Loop MatMul \
    MaxPool NonZero Optional Pad Range Reshape Resize Scan SequenceAt Shape Slice Split Squeeze Tile TopK Transpose";
const CONTRIB: &str = "Attention EmbedLayerNormalization FusedConv FusedMatMul GatherBlockQuantized \
    GroupQueryAttention MatMulNBits MultiHeadAttention QGemm QLinearAveragePool QLinearConcat SkipLayerNormalization";
const ATTRIBUTES: &str = "axis body else_branch kernel_shape kv_num_heads N num_heads pads perm then_branch to value";
const SIZES: [i64; 12] = [1, 2, 3, 4, 1, 2, 3, 4, 0, 8, 1, 2];
const EXTREMES: [i64; 5] = [-1, -2, 1 << 60, i64::MAX, i64::MIN];

fn encoded(message: &impl Message) -> Bytes {
    message.encode_to_vec().into()
}

struct Maker<'a> {
    choices: Unstructured<'a>,
    names: u32,
    functions: u8,
}

impl Maker<'_> {
    fn rarely(&mut self) -> Result<bool> {
        Ok(self.choices.arbitrary::<u8>()? == u8::MAX)
    }

    fn word(&mut self, words: &'static str) -> Result<Bytes> {
        Ok(Bytes::from(*self.choices.choose(&words.split_whitespace().collect::<Vec<_>>())?))
    }

    fn number(&mut self) -> Result<i64> {
        let extreme = self.choices.arbitrary::<u8>()? > 245;
        self.choices.choose(if extreme { &EXTREMES[..] } else { &SIZES }).copied()
    }

    fn some<T>(&mut self, most: u8, mut make: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        (0..self.choices.int_in_range(0..=most)?).map(|_| make(self)).collect()
    }

    fn fresh(&mut self, scope: &mut Vec<Bytes>) -> Result<Bytes> {
        self.names += u32::from(!self.rarely()?);
        let name = Bytes::from(format!("v{}", self.names));
        scope.push(name.clone());
        Ok(name)
    }

    fn known(&mut self, scope: &[Bytes]) -> Result<Bytes> {
        // Now and then a name that comes later, or never.
        if self.rarely()? || scope.is_empty() {
            return Ok(format!("v{}", self.names + 2).into());
        }
        self.choices.choose(scope).cloned()
    }

    fn tensor(&mut self, name: Bytes) -> Result<Bytes> {
        let (data_type, bits) = *self.choices.choose(&[(7, 64), (7, 64), (1, 32), (9, 8), (22, 4), (27, 6)])?;
        let dims = self.some(2, Self::number)?;
        let count = dims.iter().map(|size| size.clamp(&0, &8)).product::<i64>() as usize + usize::from(self.rarely()?);
        let values: Vec<i64> = (0..count).map(|_| self.number()).collect::<Result<_>>()?;
        let mut tensor = proto::Tensor { dims, data_type, name, ..Default::default() };
        let mut typed = proto::TypedData::default();
        match (self.choices.arbitrary()?, data_type) {
            (true, 7) => typed.int64_data = values,
            (true, _) => typed.int32_data = values.iter().map(|&value| value as i32).collect(),
            _ => {
                tensor.raw_data =
                    Some(values.iter().flat_map(|v| v.to_le_bytes()).take((count * bits).div_ceil(8)).collect())
            }
        }
        Ok([tensor.encode_to_vec(), typed.encode_to_vec()].concat().into())
    }

    fn value_info(&mut self, name: Bytes) -> Result<proto::ValueInfo> {
        let dim = self.some(4, |this| {
            let value = if this.choices.arbitrary()? { Some(this.number()?) } else { None };
            Ok(proto::Dim { value, param: this.word("n m n+m 2*n n-m max ? n//0 a.b a-b")? })
        })?;
        let elem_type = *self.choices.choose(&[1, 1, 7, 9, 0])?;
        let tensor = Some(proto::TensorType { elem_type, shape: Some(proto::Shape { dim }) });
        let plain = encoded(&proto::Type { tensor, ..Default::default() });
        let container = Some(proto::Container { elem_type: plain.clone() });
        let type_proto = match self.choices.int_in_range(0..=15)? {
            14 => encoded(&proto::Type { sequence: container, ..Default::default() }),
            15 => encoded(&proto::Type { optional: container, ..Default::default() }),
            _ => plain,
        };
        Ok(proto::ValueInfo { name, type_proto })
    }

    fn attribute(&mut self, scope: &[Bytes], depth: u8, in_function: bool) -> Result<Bytes> {
        let mut attribute = proto::Attribute { name: self.word(ATTRIBUTES)?, ..Default::default() };
        match &*attribute.name {
            _ if in_function && self.choices.ratio(1, 4)? => attribute.ref_attr_name = self.word(ATTRIBUTES)?,
            b"body" | b"then_branch" | b"else_branch" if depth < 2 => {
                attribute.g = Some(encoded(&self.graph(scope.to_vec(), depth + 1, in_function)?));
            }
            b"value" => attribute.t = Some(self.tensor(Bytes::new())?),
            b"kernel_shape" | b"pads" | b"perm" => (attribute.kind, attribute.ints) = (7, self.some(4, Self::number)?),
            _ => attribute.i = Some(self.number()?),
        }
        Ok(encoded(&attribute))
    }

    fn node(&mut self, scope: &mut Vec<Bytes>, depth: u8, in_function: bool) -> Result<Bytes> {
        let (domain, op_type) = match self.choices.int_in_range(0..=7)? {
            6 => ("com.microsoft", self.word(CONTRIB)?),
            7 => ("local", format!("f{}", self.choices.int_in_range(0..=self.functions)?).into()),
            _ => ("", self.word(OPERATORS)?),
        };
        let mut input = vec![self.known(scope)?];
        input
            .extend(self.some(2, |this| if this.choices.ratio(1, 8)? { Ok(Bytes::new()) } else { this.known(scope) })?);
        let attribute = self.some(2, |this| this.attribute(scope, depth, in_function))?;
        let mut output = vec![self.fresh(scope)?];
        output.extend(self.some(u8::from(domain != "local"), |this| this.fresh(scope))?);
        Ok(encoded(&proto::Node { input, output, op_type, attribute, domain: domain.into(), ..Default::default() }))
    }

    fn graph(&mut self, mut scope: Vec<Bytes>, depth: u8, in_function: bool) -> Result<proto::Graph> {
        let mut input = |this: &mut Self| this.fresh(&mut scope).and_then(|name| this.value_info(name));
        let input = [vec![input(self)?], self.some(2, input)?].into_iter().flatten().collect();
        let initializer = self.some(2, |this| this.fresh(&mut scope).and_then(|name| this.tensor(name)))?;
        let mut node = self.some(4 >> depth, |this| this.node(&mut scope, depth, in_function))?;
        if self.choices.ratio(1, 4)? {
            node.reverse();
        }
        let mut info = |this: &mut Self| this.known(&scope).and_then(|name| this.value_info(name));
        let output = self.some(2, &mut info)?;
        let value_info = self.some(2, &mut info)?;
        Ok(proto::Graph { node, initializer, input, output, value_info, ..Default::default() })
    }

    fn function(&mut self) -> Result<Bytes> {
        let mut scope = Vec::new();
        let input = (0..3).map(|_| self.fresh(&mut scope)).collect::<Result<_>>()?;
        let node = self.some(3, |this| this.node(&mut scope, 1, true))?;
        let output = vec![self.known(&scope)?];
        let name = format!("f{}", self.functions).into();
        let attribute_proto = self.some(1, |this| this.attribute(&[], 2, false))?;
        self.functions += 1;
        let domain = "local".into();
        Ok(encoded(&proto::Function { name, input, output, node, domain, attribute_proto, ..Default::default() }))
    }

    fn model(&mut self) -> Result<proto::Model> {
        let opset_import = vec![proto::Opset { domain: Bytes::new(), version: self.choices.int_in_range(7..=29)? }];
        let functions = self.some(2, Self::function)?;
        let graph = Some(self.graph(Vec::new(), 0, false)?);
        Ok(proto::Model { ir_version: 10, graph, opset_import, functions, ..Default::default() })
    }
}

#[test]
fn generated_models_are_read_or_refused() {
    let accepted = std::cell::Cell::new(0);
    crate::seeded::run(500, 1000, |data| {
        model(data);
        accepted.set(accepted.get() + u32::from(read(&generate(data).into(), None, &limits()).is_ok()));
    });
    assert!((150..500).contains(&accepted.get()), "{} of 500 were accepted", accepted.get());
}

#[test]
fn damaged_files_are_read_or_refused() {
    crate::seeded::run(500, 1000, |data| {
        let mut bytes = generate(&data[3..]);
        let at = usize::from(u16::from_le_bytes([data[0], data[1]])) % bytes.len();
        file(&bytes[..at]);
        bytes[at] = data[2];
        file(&bytes);
    });
}
