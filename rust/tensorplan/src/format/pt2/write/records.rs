//! What a graph records of each value. PyTorch needs a record of every one: it is the file's for as long as that holds,
//! and else what the analysis found.

use serde_json::{Value, json};

use super::Writer;
use super::json::{Json, Object};
use super::names::Names;
use super::source::{BOOLS, FLOATS, INTS, OBJECTS, TABLES, TENSORS};
use crate::error::{Hint, Result, bail, err};
use crate::format::Changes;
use crate::format::pt2::schema;
use crate::ir::{Arg, BlockId, DType, Device, Fact, Layout, ValueId, ValueKind};
use crate::sym::Expr;

/// The schema's number for something, from the function that reads such numbers.
pub(super) fn code_of<T: PartialEq + std::fmt::Debug>(item: T, read: fn(u32) -> Option<T>) -> Result<u32> {
    let code = (0..=u8::MAX.into()).find(|&code| read(code).as_ref() == Some(&item));
    code.ok_or_else(|| err!(Unsupported, "a .pt2 cannot hold {item:?}"))
}

pub(super) fn device(device: &Device) -> Value {
    json!({"type": device.kind, "index": device.index})
}

/// A `TensorMeta`, with the fields in PyTorch's order.
pub(super) fn tensor_meta(
    dtype: DType,
    [sizes, strides]: [Vec<Value>; 2],
    offset: &Value,
    device: &Value,
) -> Result<Value> {
    Ok(json!({
        "dtype": code_of(dtype, schema::dtype)?, "sizes": sizes, "requires_grad": false, "device": device,
        "strides": strides, "storage_offset": offset, "layout": code_of(Layout::Strided, schema::layout)?,
    }))
}

impl<'a> Writer<'a> {
    /// The name of the table that describes a value.
    pub(super) fn table(&self, changes: &Changes, value: ValueId) -> &'static str {
        let fact = &changes.facts[value];
        let fact = self.model.graph[value].declared.as_ref().filter(|_| fact.dtype.is_none()).unwrap_or(fact);
        match (fact.kind, fact.dtype) {
            (ValueKind::Scalar, Some(DType::Bool)) => BOOLS,
            (ValueKind::Scalar, Some(DType::Float64)) => FLOATS,
            (ValueKind::Scalar, _) => INTS,
            // A token is passed as a tensor.
            _ => self.record(value).map_or(TENSORS, |(table, _)| table),
        }
    }

    /// The file's record of the value that this one is, or is a piece of.
    pub(super) fn record(&self, value: ValueId) -> Option<(&'static str, &'a serde_json::value::RawValue)> {
        self.source.records.get(&self.model.origin(value)?.0).copied()
    }

    /// Sets the tables of an edited block.
    pub(super) fn set_records(
        &mut self,
        json: &mut Object<'a>,
        changes: &Changes,
        block: BlockId,
        names: &Names,
    ) -> Result<()> {
        let model = self.model;
        let graph = model.graph;
        let mut tables = TABLES.map(|table| (table, Object::default()));
        let results = model.order(block).iter().flat_map(|&node| graph[node].results());
        for value in graph[block].input_values().chain(results) {
            let name = names.get(value).unwrap_or_default();
            let table = self.table(changes, value);
            let record =
                self.describe(changes, value, table, name).map_err(|error| error.at_value(graph[value].name()))?;
            if let Some(((_, records), record)) = tables.iter_mut().find(|(own, _)| *own == table).zip(record) {
                records.set(name, record);
            }
        }
        tables.into_iter().for_each(|(table, records)| json.set(table, records));
        Ok(())
    }

    fn describe(&mut self, changes: &Changes, id: ValueId, table: &str, name: &str) -> Result<Option<Json<'a>>> {
        let value = &self.model.graph[id];
        let record = self.record(id).map(|(_, record)| record);
        let found = &*changes.facts[id];
        let declared = value.declared.as_deref().filter(|declared| changes.bears_out(id, declared));
        let is_unchanged = self.model.keeps_declaration(id);
        if table == OBJECTS {
            return Ok(Some(Object::of(record)?.with("name", json!(name)).into()));
        }
        let holds = changes.same_sizes && declared.is_some() && !changes.assumed.contains_key(&id);
        if found.kind == ValueKind::Opaque || (is_unchanged && (holds || record.is_none())) {
            return Ok(record.map(Json::from));
        }
        let given = changes.inputs.get(&id).copied();
        let fact = given.or(declared.filter(|_| !changes.assumed.contains_key(&id))).unwrap_or(found);
        let item = || Some(fact.item()).filter(Expr::is_known).unwrap_or_else(|| found.item());
        Ok(Some(match table {
            INTS => self.sizes.int(&item()).into(),
            BOOLS => self.sizes.bool(&item()).into(),
            FLOATS => self.sizes.float(&item()).into(),
            _ => self.tensor(id, fact, found)?.into(),
        }))
    }

    /// `found` supplies the layout if `fact` has none, or has that of other sizes.
    fn tensor(&mut self, id: ValueId, fact: &Fact, found: &Fact) -> Result<Value> {
        let Some((dtype, dims)) = fact.dtype.zip(fact.shape()) else {
            let hint = Hint::AssumeFact { value: self.model.graph[id].name().into() };
            bail!(Shape => hint, "a .pt2 records the dtype and rank of every tensor, and this one is {fact}");
        };
        let layout = [fact, found].into_iter().find(|fact| fact.strides().is_some_and(|all| all.len() == dims.len()));
        let unknown = vec![Expr::UNKNOWN; dims.len()];
        let strides = layout.and_then(Fact::strides).unwrap_or(&unknown).iter().map(|stride| self.sizes.stride(stride));
        let strides = strides.collect();
        let offset = self.sizes.offset(&layout.unwrap_or(found).offset);
        let sizes = dims.iter().map(|dim| self.sizes.dim(dim)).collect();
        let mut meta = tensor_meta(dtype, [sizes, strides], &offset, &self.device_of(id)?)?;
        if let Some((_, record)) = self.record(id) {
            let mut old: serde_json::Map<String, Value> = schema::parse(record.get())?;
            let is_strided = old.get("layout") == meta.get("layout");
            let layout = ["strides", "storage_offset"].into_iter().filter(|_| is_strided);
            let gradient = Some("requires_grad").filter(|_| !dtype.is_float() && !dtype.is_complex());
            for key in ["dtype", "sizes"].into_iter().chain(layout).chain(gradient) {
                old.insert(key.into(), meta[key].take());
            }
            meta = old.into();
        }
        Ok(meta)
    }

    /// That of its record, or else the one that its node is told, or else that of the node's first tensor.
    fn device_of(&mut self, id: ValueId) -> Result<Value> {
        let graph = self.model.graph;
        let mut value = id;
        let found = loop {
            if let Some(known) = self.devices.get(&value) {
                break known.clone();
            }
            if let Some((TENSORS, record)) = self.record(value) {
                break Object::of(Some(record))?.get("device")?.unwrap_or_default();
            }
            let node = graph[value].producer.map(|node| &graph[node]);
            let told = node.iter().flat_map(|node| &node.arguments).find_map(|given| match &given.arg {
                Arg::Device(told) => Some(device(told)),
                _ => None,
            });
            let is_tensor =
                |input: &&ValueId| self.model.changes.as_ref().is_some_and(|all| all.facts[**input].is_tensor());
            match (told, node.and_then(|node| node.inputs.iter().find(is_tensor))) {
                (Some(told), _) => break told,
                (None, Some(&input)) => value = input,
                (None, None) => break json!({"type": "cpu", "index": null}),
            }
        };
        Ok(self.devices.entry(id).or_insert(found).clone())
    }
}
