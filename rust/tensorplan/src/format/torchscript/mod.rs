//! Reads a TorchScript archive: its classes from the text under `code/`, and its objects and weights from `data.pkl`.
//! The bodies of functions are neither read nor run, so there is no graph.

mod classes;
#[cfg(any(test, feature = "fuzzing"))]
pub(crate) mod fuzz;
mod source;
#[cfg(test)]
mod tests;
mod values;

use self::classes::as_damage;
use self::source::Source;
use self::values::Values;
use super::pickle::{Entries, Names, Pickle, Tensors};
use super::{Format, Loaded};
use crate::Limits;
use crate::class::{Assembler, CompilationUnit, Value};
use crate::error::{Result, bail, ensure, err};

const NEWEST_VERSION: u64 = 10;

fn check_version(entries: &dyn Entries) -> Result<()> {
    for name in entries.names().into_iter().filter(|name| matches!(*name, "version" | ".data/version")) {
        let version = String::from_utf8_lossy(&entries.read(name)?).trim().parse::<u64>();
        let version = version.map_err(|_| err!(Format, "{name}: it is not a number"))?;
        ensure!(version <= NEWEST_VERSION, Unsupported, "TorchScript version {version} is newer than {NEWEST_VERSION}");
    }
    Ok(())
}

/// The qualifier and the text of each file of code.
fn read_code(entries: &dyn Entries, limits: &Limits) -> Result<Vec<(String, String)>> {
    let mut files = Vec::new();
    let mut total = 0;
    for name in entries.names() {
        let Some(path) = name.strip_prefix("code/").and_then(|name| name.strip_suffix(".py")) else { continue };
        let bytes = entries.read(name)?;
        let text = String::from_utf8(bytes.into()).map_err(|_| err!(Format, "{name}: it is not UTF-8"))?;
        // Each line can define something that is named after the file.
        total += text.len() as u64 + text.lines().count() as u64 * path.len() as u64;
        limits.check_inflated_bytes(total).map_err(|error| error.at(name))?;
        files.push((path.replace('/', "."), text));
    }
    Ok(files)
}

pub(crate) fn read(entries: &dyn Entries, limits: &Limits) -> Result<Loaded> {
    check_version(entries)?;
    let in_data = |error| as_damage(error).at("data.pkl");
    let in_constants = |error| as_damage(error).at("constants.pkl");
    let data = entries.read("data.pkl")?;
    let constants = entries.read("constants.pkl")?;
    let data = Pickle::read(&data, limits).map_err(in_data)?;
    let constants = Pickle::read(&constants, limits).map_err(in_constants)?;
    let constant_ids =
        constants.sequence(constants.root).ok_or_else(|| in_constants(err!(Format, "it is not a tuple")))?;

    let mut names = Names::new(limits);
    let unit = CompilationUnit::new();
    let mut in_tree = Tensors::new(&data, entries, "data", limits);
    let mut in_code = Tensors::new(&constants, entries, "constants", limits);
    names.gather(&mut in_tree, data.root, "").map_err(in_data)?;
    for (index, &id) in constant_ids.iter().enumerate() {
        names.gather(&mut in_code, id, &format!("CONSTANTS.c{index}")).map_err(in_constants)?;
    }

    let files = read_code(entries, limits)?;
    let mut source = Source::default();
    files.iter().try_for_each(|(qualifier, text)| source.add(qualifier, text))?;
    let mut constant_values = Values::new(in_code, &unit, None, limits);
    let mut constant = |index: usize| {
        let id = constant_ids.get(index).ok_or_else(|| err!(Format, "there is no CONSTANTS.c{index}"))?;
        constant_values.get(*id).map_err(in_constants)
    };
    classes::define(&unit, &source, &mut constant, limits)?;
    unit.freeze();

    let assembler = Some(Assembler::new());
    let module = match Values::new(in_tree, &unit, assembler, limits).get(data.root).map_err(in_data)? {
        Value::Object(module) => module,
        Value::Opaque(class) => bail!(Format, "data.pkl: the archive has no code for the class {class}"),
        _ => bail!(Format, "data.pkl: it does not hold a module"),
    };
    // The pickle does not say which tensors are parameters and buffers; their classes do.
    for (name, declared) in module.tensors(true)?.iter() {
        names.weights.get_mut(name).into_iter().for_each(|weight| weight.kind = declared.kind);
    }
    let loaded = Loaded::new(Format::TorchScript, None, names.weights.into_iter().collect());
    Ok(Loaded { module: Some(module), warnings: names.warnings, ..loaded })
}
