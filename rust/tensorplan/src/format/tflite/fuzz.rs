//! Small TFLite files from any bytes: mostly valid networks, with now and then an index or a size that is not.

use arbitrary::Unstructured;

use super::encode::{Encoder, Field, Link};
use super::schema::{
    self, buffer, code, metadata, model, operator, quantization, signature, subgraph, tensor, tensor_map,
};
use crate::error::Result;
use crate::ir::OpName;

const INT8: u8 = 9;
const INT32: u8 = 2;
const RESOURCE: u8 = 13;
const SUBGRAPHS: usize = 3;

type Shape = [i32; 4];

struct Maker<'a> {
    choices: Unstructured<'a>,
    encoder: Encoder,
    buffers: Vec<Link>,
    codes: Vec<Link>,
    tensors: Vec<Link>,
    operators: Vec<Link>,
    /// The activations so far.
    live: Vec<(i32, Shape)>,
}

pub(crate) fn generate(data: &[u8]) -> Result<Vec<u8>> {
    let mut maker = Maker {
        choices: Unstructured::new(data),
        encoder: Encoder::over(&[])?,
        buffers: Vec::new(),
        codes: Vec::new(),
        tensors: Vec::new(),
        operators: Vec::new(),
        live: Vec::new(),
    };
    maker.buffer(&[])?;
    let shape = [1, 1 + maker.below(48), 1 + maker.below(24), 1 + maker.below(12)];
    let subgraphs: Vec<_> = (0..SUBGRAPHS).map(|index| maker.subgraph(index, shape)).collect::<Result<_>>()?;
    let mut fields = vec![(model::VERSION, Field::Word(3))];
    if maker.below(16) == 15 {
        let plan = maker.choices.bytes(maker.choices.len().min(40)).unwrap_or_default();
        let entry =
            [(metadata::BUFFER, maker.buffer(plan)?), (metadata::NAME, maker.encoder.text(schema::OFFLINE_PLAN)?)];
        let entry = maker.encoder.table(&entry)?;
        fields.push((model::METADATA, maker.encoder.vector(&[entry])?));
    }
    let Maker { mut encoder, buffers, codes, .. } = maker;
    let name = encoder.text("x")?;
    let input = encoder.table(&[(tensor_map::NAME, name)])?;
    let inputs = encoder.vector(&[input])?;
    let signature = encoder.table(&[(signature::KEY, name), (signature::INPUTS, inputs)])?;
    let vectors = [
        (model::SUBGRAPHS, subgraphs),
        (model::BUFFERS, buffers),
        (model::CODES, codes),
        (model::SIGNATURES, vec![signature]),
    ];
    for (slot, tables) in vectors {
        fields.push((slot, encoder.vector(&tables)?));
    }
    let root = encoder.table(&fields)?;
    Ok(encoder.finish(root))
}

impl Maker<'_> {
    fn below(&mut self, end: u8) -> i32 {
        (self.choices.arbitrary::<u8>().unwrap_or(0) % end).into()
    }

    /// The number, or rarely another.
    fn spoil(&mut self, number: i32) -> i32 {
        if self.below(255) < 254 { number } else { [-1, 0, 1, number + 1, i32::MAX, i32::MIN][self.below(6) as usize] }
    }

    fn numbers(&mut self, numbers: &[i32]) -> Result<Field> {
        let place = self.below(8) as usize;
        let mut numbers = numbers.to_vec();
        if let Some(number) = numbers.get_mut(place) {
            *number = self.spoil(*number);
        }
        self.encoder.vector(&numbers)
    }

    fn buffer(&mut self, bytes: &[u8]) -> Result<Field> {
        let data = Field::Offset(self.encoder.data(bytes)?);
        self.buffers.push(self.encoder.table(&[(buffer::DATA, data)])?);
        Ok(Field::index(self.buffers.len() - 1))
    }

    fn tensor(&mut self, dtype: u8, shape: &[i32], more: &[(u16, Field)]) -> Result<i32> {
        let fields = [(tensor::TYPE, Field::Byte(dtype)), (tensor::SHAPE, self.numbers(shape)?)];
        self.tensors.push(self.encoder.table(&[&fields, more].concat())?);
        Ok(self.tensors.len() as i32 - 1)
    }

    fn constant(&mut self, shape: &[i32], numbers: &[i32]) -> Result<i32> {
        let numbers: Vec<u8> = numbers.iter().flat_map(|&number| self.spoil(number).to_le_bytes()).collect();
        let data = self.buffer(&numbers)?;
        self.tensor(INT32, shape, &[(tensor::BUFFER, data)])
    }

    fn filter(&mut self, shape: Shape, axis: usize) -> Result<i32> {
        let data = self.buffer(&vec![1; shape.iter().product::<i32>() as usize])?;
        let scales = self.encoder.vector(&vec![0.5_f32; shape[axis] as usize])?;
        let scales = self.encoder.table(&[(quantization::SCALE, scales), (quantization::AXIS, Field::index(axis))])?;
        self.tensor(INT8, &shape, &[(tensor::BUFFER, data), (tensor::QUANTIZATION, Field::Offset(scales))])
    }

    /// `options` are the fields of the operator's table, from the first.
    fn call(&mut self, name: &str, inputs: &[i32], outputs: &[i32], options: &[Field]) -> Result<()> {
        let number = schema::builtin_code(name).unwrap_or(0) as u32;
        self.codes.push(self.encoder.table(&[(code::BUILTIN, Field::Word(number))])?);
        let options = self.encoder.table(&Vec::from_iter((0..).zip(options.iter().copied())))?;
        let fields = [
            (operator::CODE, Field::index(self.codes.len() - 1)),
            (operator::INPUTS, self.numbers(inputs)?),
            (operator::OUTPUTS, self.numbers(outputs)?),
            (
                operator::OPTIONS_TYPE,
                Field::Byte(schema::options_of(&OpName::new("", name, 0)).map_or(0, |options| options.tag)),
            ),
            (operator::OPTIONS, Field::Offset(options)),
        ];
        self.operators.push(self.encoder.table(&fields)?);
        Ok(())
    }

    fn compute(&mut self, name: &str, inputs: &[i32], shape: Shape, options: &[Field]) -> Result<()> {
        let result = self.tensor(INT8, &shape, &[])?;
        self.live.push((result, shape));
        self.call(name, inputs, &[result], options)
    }

    fn recent(&mut self) -> (i32, Shape) {
        let back = (self.below(8) - 3).max(0) as usize;
        self.live[self.live.len().saturating_sub(1 + back)]
    }

    fn window(&mut self, name: &str, x: i32, [batch, height, width, channels]: Shape) -> Result<()> {
        let size = 1 + self.below(4);
        let stride = 1 + self.below(5) / 2;
        let valid = self.below(2) * i32::from(height.min(width) >= size);
        let [height, width] = [height, width].map(|rows| (rows - valid * (size - 1) + stride - 1) / stride);
        let stride = Field::Word(self.spoil(stride) as u32);
        let options = [Field::Byte(valid as u8), stride, stride];
        let made = if name == "CONV_2D" { 1 + self.below(48) } else { channels };
        let (inputs, more) = match name {
            "CONV_2D" => (vec![x, self.filter([made, size, size, channels], 0)?, -1], vec![]),
            "DEPTHWISE_CONV_2D" => {
                let bias = self.constant(&[made], &vec![0; made as usize])?;
                (vec![x, self.filter([1, size, size, made], 3)?, bias], vec![Field::Word(1)])
            }
            _ => (vec![x], vec![Field::Word(size as u32); 2]),
        };
        self.compute(name, &inputs, [batch, height, width, made], &[&options[..], &more].concat())
    }

    fn step(&mut self, subgraph: usize) -> Result<()> {
        let (x, shape) = self.recent();
        let [batch, height, width, channels] = shape;
        let other = self.recent();
        let y = if other.1 == shape { other.0 } else { x };
        let callee = Field::index(subgraph + 1);
        match self.below(20) {
            0..4 => self.window("CONV_2D", x, shape),
            4..7 => self.window("DEPTHWISE_CONV_2D", x, shape),
            7 => self.window("MAX_POOL_2D", x, shape),
            8 | 9 => self.compute("ADD", &[x, y], shape, &[]),
            10 => self.compute("RELU", &[x], shape, &[]),
            11 => self.compute("RESHAPE", &[x], [batch, width, height, channels], &[]),
            12 => {
                let [top, bottom] = [self.below(3), self.below(3)];
                let amounts = self.constant(&[4, 2], &[0, 0, top, bottom, 0, 0, 0, 0])?;
                self.compute("PAD", &[x, amounts], [batch, top + height + bottom, width, channels], &[])
            }
            13 => {
                let axes = self.constant(&[4], &[0, 2, 1, 3])?;
                self.compute("TRANSPOSE", &[x, axes], [batch, width, height, channels], &[])
            }
            14 if channels < 64 => {
                self.compute("CONCATENATION", &[x, y], [batch, height, width, 2 * channels], &[Field::Word(3)])
            }
            15 => {
                let state = self.tensor(INT8, &shape, &[(tensor::IS_VARIABLE, Field::Byte(1))])?;
                self.compute("SVDF", &[x, y, y, -1, state], shape, &[])
            }
            16 => {
                let name = ["a", "b"][self.below(2) as usize];
                let name = self.encoder.text(name)?;
                let handle = self.tensor(RESOURCE, &[], &[])?;
                self.call("VAR_HANDLE", &[], &[handle], &[Field::Absent, name])?;
                self.compute("READ_VARIABLE", &[handle], shape, &[])?;
                self.call("ASSIGN_VARIABLE", &[handle, x], &[], &[])
            }
            17 if subgraph + 1 < SUBGRAPHS => {
                let (x, shape) = self.live[0];
                match self.below(2) {
                    0 => self.compute("IF", &[y, x], shape, &[callee; 2]),
                    _ => self.compute("WHILE", &[x], shape, &[callee; 2]),
                }
            }
            18 => self.compute("CUSTOM", &[x, y], shape, &[]),
            _ => {
                let name = schema::builtin_name(self.below(210)).unwrap_or_default();
                self.compute(name, &[x, y], shape, &[])
            }
        }
    }

    fn subgraph(&mut self, index: usize, shape: Shape) -> Result<Link> {
        self.live = vec![(self.tensor(INT8, &shape, &[])?, shape)];
        for _ in 0..self.below(if index == 0 { 16 } else { 3 }) {
            self.step(index)?;
        }
        let outputs = [self.live[self.live.len() - 1].0, self.recent().0];
        let count = if index == 0 && self.below(4) == 3 { 2 } else { 1 };
        let fields = [
            (subgraph::INPUTS, self.numbers(&[0])?),
            (subgraph::OUTPUTS, self.numbers(&outputs[..count])?),
            (subgraph::TENSORS, self.encoder.vector(&std::mem::take(&mut self.tensors))?),
            (subgraph::OPERATORS, self.encoder.vector(&std::mem::take(&mut self.operators))?),
        ];
        self.encoder.table(&fields)
    }
}
