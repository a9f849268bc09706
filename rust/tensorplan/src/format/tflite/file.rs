//! A `.tflite` file as plain data, with every index checked. Each part keeps the position of its table, so that the
//! writer can point at it. No weight is read.

use std::ops::Range;

use bytes::Bytes;
use flatbuffers::VOffsetT;

use super::schema::{
    self, Kind, Options, buffer, code, metadata, model, operator, signature, subgraph, tensor, tensor_map,
};
use super::table::{Table, damaged};
use crate::error::{Result, ensure, err};
use crate::ir::{Arg, Argument, DType, OpName, show_dims};
use crate::limits::Limits;
use crate::ops::tflite::CUSTOM;

#[derive(Debug)]
pub(super) struct File {
    pub bytes: Bytes,
    pub codes: Vec<OpName>,
    pub subgraphs: Vec<Subgraph>,
    /// Where each buffer's data is.
    pub buffers: Vec<Range<usize>>,
    /// Whether some data lies after the flatbuffer, at a position that counts from the start of the file.
    pub has_appended_data: bool,
    /// Each entry's name and buffer.
    pub metadata: Vec<(String, usize)>,
    pub signatures: Vec<SignatureDef>,
}

#[derive(Debug)]
pub(super) struct Subgraph {
    pub position: usize,
    pub name: String,
    pub tensors: Vec<TensorDef>,
    pub inputs: Vec<usize>,
    pub outputs: Vec<usize>,
    pub operators: Vec<OperatorDef>,
}

#[derive(Debug)]
pub(super) struct TensorDef {
    pub position: usize,
    pub name: String,
    /// A resource or variant has none.
    pub dtype: Option<DType>,
    pub shape: Vec<i64>,
    pub bytes: u64,
    pub buffer: usize,
    pub is_variable: bool,
    /// Why its buffer is not simply its elements.
    pub encoding: Option<&'static str>,
    /// Whether the file gives its elements, in any encoding.
    pub is_constant: bool,
}

#[derive(Debug)]
pub(super) struct OperatorDef {
    pub position: usize,
    pub code: usize,
    pub inputs: Vec<Option<usize>>,
    pub outputs: Vec<Option<usize>>,
    pub intermediates: Vec<usize>,
    pub options: Vec<(&'static str, Arg)>,
    /// The subgraphs that it runs, each with its role.
    pub calls: Vec<(&'static str, usize)>,
}

/// A named way to call a TFLite model.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
pub struct SignatureDef {
    #[serde(skip)]
    pub(super) position: usize,
    /// Its name. As [`LoadOptions::program`](crate::LoadOptions::program), it reads the signature's subgraph.
    pub key: String,
    /// The index of that subgraph.
    pub subgraph: usize,
    /// The signature's name for each input, with the index of its tensor in the file.
    pub inputs: Vec<(String, usize)>,
    /// The same for the outputs.
    pub outputs: Vec<(String, usize)>,
}

impl File {
    pub(super) fn parse(bytes: Bytes, limits: &Limits) -> Result<Self> {
        let root = Table::root(&bytes)?;
        let version: u32 = root.scalar(model::VERSION)?;
        ensure!(version == 3, Unsupported, "the TFLite model has schema version {version}, and only 3 is read");
        let mut parser = Parser { limits, spent: 0, has_appended_data: false };
        let codes = parser.each(root, model::CODES, "operator code", Parser::code)?;
        let buffers = parser.each(root, model::BUFFERS, "buffer", Parser::buffer)?;
        let metadata = parser.each(root, model::METADATA, "metadata entry", |parser, entry| {
            let buffer = index(entry.scalar::<u32>(metadata::BUFFER)?, buffers.len(), "buffer")?;
            Ok((parser.text(entry, metadata::NAME)?, buffer))
        })?;
        let count = root.tables(model::SUBGRAPHS)?.len();
        ensure!(count > 0, Format, "the TFLite model has no subgraph");
        let options: Vec<_> = codes.iter().map(schema::options_of).collect();
        let subgraphs = parser.each(root, model::SUBGRAPHS, "subgraph", |parser, table| {
            parser.subgraph(table, &options, &buffers, count)
        })?;
        let signatures =
            parser.each(root, model::SIGNATURES, "signature", |parser, table| parser.signature(table, &subgraphs))?;
        Ok(Self { bytes, codes, subgraphs, buffers, has_appended_data: parser.has_appended_data, metadata, signatures })
    }

    pub(super) fn table(&self, position: usize) -> Table<'_> {
        Table { bytes: &self.bytes, position }
    }

    /// The data of the last metadata entry of that name, which is the one that the runtime takes.
    pub(super) fn metadata(&self, name: &str) -> Option<&[u8]> {
        let (_, buffer) = self.metadata.iter().rfind(|entry| entry.0 == name)?;
        Some(&self.bytes[self.buffers[*buffer].clone()])
    }

    /// The name of an operator, or nothing for a custom one.
    pub(super) fn builtin(&self, operator: &OperatorDef) -> &str {
        let op = &self.codes[operator.code];
        if op.domain.is_empty() { &op.name } else { "" }
    }
}

fn index(number: impl Into<i64>, count: usize, what: &str) -> Result<usize> {
    let number = number.into();
    let found = usize::try_from(number).ok().filter(|&index| index < count);
    found.ok_or_else(|| err!(Format, "it names {what} {number}, but there are {count}"))
}

struct Parser<'a> {
    limits: &'a Limits,
    /// Many offsets may lead to one table, so the size of the file does not bound what it expands to.
    spent: usize,
    has_appended_data: bool,
}

impl Parser<'_> {
    fn charge(&mut self, count: usize, size: usize) -> Result<()> {
        self.spent = self.spent.saturating_add(count.saturating_mul(size));
        self.limits.check_inflated_bytes(self.spent)
    }

    fn each<T>(
        &mut self,
        table: Table,
        slot: VOffsetT,
        what: &str,
        mut parse: impl FnMut(&mut Self, Table) -> Result<T>,
    ) -> Result<Vec<T>> {
        let tables = table.tables(slot)?;
        self.charge(tables.len(), size_of::<T>())?;
        let placed = |(place, item): (usize, Result<Table>)| {
            item.and_then(|item| parse(self, item)).map_err(|error| error.at(format!("{what} {place}")))
        };
        tables.enumerate().map(placed).collect()
    }

    fn text(&mut self, table: Table, slot: VOffsetT) -> Result<String> {
        self.charge(table.span(slot, 1)?.len(), 1)?;
        table.text(slot)
    }

    /// A list of tensors, in which -1 leaves one out.
    fn operands(&mut self, table: Table, slot: VOffsetT, count: usize) -> Result<Vec<Option<usize>>> {
        self.charge(table.span(slot, 4)?.len() / 4, size_of::<Argument>())?;
        table
            .numbers::<i32>(slot)?
            .map(|number| (number != -1).then(|| index(number, count, "tensor")).transpose())
            .collect()
    }

    fn tensors(&mut self, table: Table, slot: VOffsetT, count: usize) -> Result<Vec<usize>> {
        let all: Option<_> = self.operands(table, slot, count)?.into_iter().collect();
        all.ok_or_else(|| err!(Format, "it names tensor -1 where none can be left out"))
    }

    fn code(&mut self, table: Table) -> Result<OpName> {
        let number = table.scalar::<i32>(code::BUILTIN)?.max(table.scalar::<i8>(code::OLD_BUILTIN)?.into());
        Ok(match schema::builtin_name(number) {
            Some("CUSTOM") => OpName::new(CUSTOM, &self.text(table, code::CUSTOM)?, 0),
            Some(name) => OpName::new("", name, 0),
            None => OpName::new("", &format!("BUILTIN_{number}"), 0),
        })
    }

    fn buffer(&mut self, table: Table) -> Result<Range<usize>> {
        // 1 is the converter's placeholder for an offset.
        let start: u64 = table.scalar(buffer::OFFSET)?;
        if start <= 1 {
            return table.span(buffer::DATA, 1);
        }
        self.has_appended_data = true;
        let end = start.checked_add(table.scalar(buffer::SIZE)?).filter(|&end| end <= table.bytes.len() as u64);
        Ok(start as usize..end.ok_or_else(|| damaged("its data lies past the end"))? as usize)
    }

    fn subgraph(
        &mut self,
        table: Table,
        options: &[Option<&Options>],
        buffers: &[Range<usize>],
        subgraphs: usize,
    ) -> Result<Subgraph> {
        self.limits.check_nodes(table.tables(subgraph::OPERATORS)?.len())?;
        let tensors = self.each(table, subgraph::TENSORS, "tensor", |parser, table| parser.tensor(table, buffers))?;
        let count = tensors.len();
        Ok(Subgraph {
            position: table.position,
            name: self.text(table, subgraph::NAME)?,
            tensors,
            inputs: self.tensors(table, subgraph::INPUTS, count)?,
            outputs: self.tensors(table, subgraph::OUTPUTS, count)?,
            operators: self.each(table, subgraph::OPERATORS, "operator", |parser, table| {
                parser.operator(table, options, count, subgraphs)
            })?,
        })
    }

    fn tensor(&mut self, table: Table, buffers: &[Range<usize>]) -> Result<TensorDef> {
        let code: u8 = table.scalar(tensor::TYPE)?;
        let dtype =
            *schema::TYPES.get(usize::from(code)).ok_or_else(|| err!(Unsupported, "it has the unknown type {code}"))?;
        let rank = table.span(tensor::SHAPE, 4)?.len() / 4;
        self.limits.check_rank(rank)?;
        self.charge(rank, size_of::<i64>())?;
        let shape: Vec<i64> = table.numbers::<i32>(tensor::SHAPE)?.map(i64::from).collect();
        ensure!(shape.iter().all(|&size| size >= 0), Format, "its shape {} is impossible", show_dims(&shape));
        let bits = shape
            .iter()
            .try_fold(dtype.map_or(0, |dtype| dtype.bits().into()), |bits: i64, &size| bits.checked_mul(size));
        let bits = bits.ok_or_else(|| err!(Overflow, "a tensor of shape {} overflows 64 bits", show_dims(&shape)))?;
        // Buffer 0 is empty by convention, and a model without weights may have no buffers at all.
        let buffer = index(table.scalar::<u32>(tensor::BUFFER)?, buffers.len().max(1), "buffer")?;
        let encoding = match (table.has(tensor::SPARSITY)?, table.scalar::<u32>(tensor::EXTERNAL_BUFFER)?) {
            (true, _) => Some("it is stored in a sparse form"),
            (_, 1..) => Some("it is stored in another file"),
            _ => None,
        };
        let is_variable = table.scalar::<u8>(tensor::IS_VARIABLE)? != 0;
        let has_data = buffers.get(buffer).is_some_and(|data| !data.is_empty());
        Ok(TensorDef {
            position: table.position,
            name: self.text(table, tensor::NAME)?,
            dtype,
            shape,
            bytes: bits.unsigned_abs().div_ceil(8),
            buffer,
            is_variable,
            encoding,
            is_constant: !is_variable && (has_data || encoding.is_some()),
        })
    }

    fn operator(
        &mut self,
        table: Table,
        options: &[Option<&Options>],
        tensors: usize,
        subgraphs: usize,
    ) -> Result<OperatorDef> {
        self.has_appended_data |= table.scalar::<u64>(operator::LARGE_OPTIONS_OFFSET)? > 1;
        let mut found = OperatorDef {
            position: table.position,
            code: index(table.scalar::<u32>(operator::CODE)?, options.len(), "operator code")?,
            inputs: self.operands(table, operator::INPUTS, tensors)?,
            outputs: self.operands(table, operator::OUTPUTS, tensors)?,
            intermediates: self.tensors(table, operator::INTERMEDIATES, tensors)?,
            options: Vec::new(),
            calls: Vec::new(),
        };
        let Some(wanted) = options[found.code] else { return Ok(found) };
        let tag: u8 = table.scalar(operator::OPTIONS_TYPE)?;
        let Some(given) = table.table(operator::OPTIONS)?.filter(|_| tag == wanted.tag) else {
            let needed = wanted.fields.iter().any(|field| matches!(field.1, Kind::Subgraph | Kind::Text));
            ensure!(!needed, Format, "it lacks the options that name its subgraphs or its variable");
            return Ok(found);
        };
        self.charge(wanted.fields.len(), size_of::<Argument>())?;
        for (slot, &(name, kind)) in (0..).zip(wanted.fields) {
            let arg = match kind {
                Kind::Int(default) => Arg::Int(given.optional(slot)?.unwrap_or(default).into()),
                Kind::Byte => Arg::Int(given.scalar::<u8>(slot)?.into()),
                Kind::Bool(default) => Arg::Bool(given.optional::<u8>(slot)?.map_or(default, |byte| byte != 0)),
                Kind::Float => Arg::Float(given.scalar::<f32>(slot)?.into()),
                Kind::Choice(names) => {
                    let byte: u8 = given.scalar(slot)?;
                    names.get(usize::from(byte)).map_or(Arg::Int(byte.into()), |&name| Arg::Str(name.into()))
                }
                Kind::Text => Arg::Str(self.text(given, slot)?.into()),
                Kind::Subgraph => {
                    found.calls.push((name, index(given.scalar::<i32>(slot)?, subgraphs, "subgraph")?));
                    continue;
                }
                Kind::Retired => continue,
            };
            found.options.push((name, arg));
        }
        Ok(found)
    }

    fn signature(&mut self, table: Table, subgraphs: &[Subgraph]) -> Result<SignatureDef> {
        let subgraph = index(table.scalar::<u32>(signature::SUBGRAPH)?, subgraphs.len(), "subgraph")?;
        let entry = |parser: &mut Self, entry: Table| {
            let tensor = index(entry.scalar::<u32>(tensor_map::TENSOR)?, subgraphs[subgraph].tensors.len(), "tensor")?;
            Ok((parser.text(entry, tensor_map::NAME)?, tensor))
        };
        Ok(SignatureDef {
            position: table.position,
            key: self.text(table, signature::KEY)?,
            subgraph,
            inputs: self.each(table, signature::INPUTS, "input", entry)?,
            outputs: self.each(table, signature::OUTPUTS, "output", entry)?,
        })
    }
}
