//! `torch.export` archives, as PyTorch 2.5 to 2.14 write them. The graph is one JSON text in every layout; what
//! differs is where it and the weights lie.

mod abridge;
mod entries;
#[cfg(any(test, feature = "fuzzing"))]
pub(crate) mod fuzz;
mod graph;
mod guards;
mod minimums;
mod provenance;
#[cfg(any(test, feature = "fuzzing"))]
mod sample;
mod schema;
mod symbols;
#[cfg(test)]
mod tests;
mod weights;
pub(crate) mod write;

use abridge::Abridged;
use entries::{COMPILED, Folder, OLD_GRAPH, graph_entry, programs};
use graph::Translator;
use guards::Guards;
use schema::{ExportedProgram, ModuleCall, Version, Versioned};
use symbols::Symbols;
use weights::Found;

use super::archive::Archive;
use super::{Format, Loaded, Program};
use crate::error::{Result, bail, ensure, err, listing};
use crate::ir::{Call, Dialect, GraphBuilder, InputRole, OutputRole, WeightKind};
use crate::limits::Limits;

fn text(bytes: &[u8]) -> Result<&str> {
    let bytes = bytes.strip_prefix(b"\xef\xbb\xbf").unwrap_or(bytes);
    std::str::from_utf8(bytes).map_err(|error| err!(Format, "the text is not UTF-8: {error}"))
}

fn choose<'a>(archive: &'a Archive, wanted: Option<&str>) -> Result<&'a str> {
    let mut names: Vec<_> = programs(archive).collect();
    names.extend(archive.contains(OLD_GRAPH).then_some("model"));
    if names.is_empty() {
        for (folder, kind) in COMPILED {
            let compiled = archive.names().any(|name| name.starts_with(folder));
            ensure!(
                !compiled,
                Unsupported,
                "this is an {kind} package, which holds compiled code and no graph; save the exported program with torch.export.save"
            );
        }
        bail!(Format, "the archive holds no program: it has no entry models/NAME.json");
    }
    match (wanted, &names[..]) {
        (None, [only]) => Ok(only),
        (None, _) => bail!(Usage, "the archive holds several programs; name one of {}", listing(&names)),
        (Some(wanted), _) => {
            let found = names.iter().copied().find(|&name| name == wanted);
            found.ok_or_else(|| err!(NotFound, "there is no program {wanted:?}; the archive holds {}", listing(&names)))
        }
    }
}

fn check_version(&Version { major, minor }: &Version) -> Result<()> {
    let known = matches!(major, 7 | 8);
    ensure!(
        known,
        Unsupported,
        "the schema is version {major}.{minor}; we read 7 and 8, which PyTorch 2.5 to 2.14 write"
    );
    Ok(())
}

fn parse_program<'a>(abridged: &'a str, whole: &str) -> Result<ExportedProgram<'a>> {
    match schema::parse::<ExportedProgram<'_>>(abridged) {
        Ok(program) => check_version(&program.schema_version).map(|()| program),
        Err(error) => {
            // Another version of the schema is the better explanation, and a place must be one in the file's own text.
            schema::parse(whole).map_or(Ok(()), |found: Versioned| check_version(&found.schema_version))?;
            Err(schema::parse::<ExportedProgram<'_>>(whole).err().unwrap_or(error))
        }
    }
}

fn find_weights<'a>(archive: &'a Archive, name: &str, limits: &'a Limits) -> Result<Found<'a>> {
    let mut found = Found::new(archive, limits);
    let parts = [
        (Folder::Weights, "serialized_state_dict.pt", WeightKind::Buffer),
        (Folder::Constants, "serialized_constants.pt", WeightKind::Constant),
    ];
    for (folder, old_entry, kind) in parts {
        let pickled = if archive.contains(OLD_GRAPH) { old_entry.into() } else { folder.pickle(name) };
        if archive.contains(OLD_GRAPH) || archive.contains(&pickled) {
            found.add_pickled(&pickled, kind)?;
        } else {
            found.add_listed(folder, name, kind)?;
        }
    }
    Ok(found)
}

/// The root module's call, and the paths of the others.
fn split_calls(calls: Vec<ModuleCall>) -> (Option<Call>, Vec<String>) {
    let mut root = None;
    let mut paths = Vec::with_capacity(calls.len());
    for ModuleCall { fqn, signature } in calls {
        if fqn.is_empty() {
            root = signature.map(|call| Call {
                in_spec: call.in_spec.into(),
                out_spec: call.out_spec.into(),
                argument_names: call.forward_arg_names,
            });
        } else if fqn.rsplit_once('@').is_none_or(|(_, count)| count.parse::<u32>().is_err()) {
            // `path@1` is the second call of a module that is listed already.
            paths.push(fqn);
        }
    }
    (root, paths)
}

fn translate<'a>(
    mut exported: ExportedProgram<'a>,
    json: &'a Abridged<'a>,
    found: Found<'_>,
    limits: &Limits,
) -> Result<Loaded> {
    let mut signature = std::mem::take(&mut exported.graph_module.signature);
    let mut symbols = Symbols::new(&exported, json, &signature, limits)?;
    let module = exported.graph_module;
    let module_paths;
    (signature.call, module_paths) = split_calls(module.module_call_graph);

    let mut builder = GraphBuilder::new(Dialect::Aten, limits);
    let mut translator = Translator::new(&mut builder, &mut symbols, json);
    let outputs = translator.block(module.graph)?;
    let input_tokens = signature.inputs().iter().filter(|spec| spec.role == InputRole::Token).map(|spec| &spec.operand);
    let tokens = signature.outputs().iter().filter(|spec| spec.role == OutputRole::Token).map(|spec| &spec.operand);
    tokens.chain(input_tokens).filter_map(|token| token.name()).try_for_each(|name| translator.declare_opaque(name))?;
    let (weights, mut warnings) = found.tie(&mut builder, &signature)?;
    let graph = builder.finish(outputs)?;
    signature.lint_graph(&graph)?;
    if let Some(input) = graph.root().input_values().find(|&input| graph[input].declared.is_none()) {
        bail!(Graph, "the input {:?} has no dtype and shape", graph[input].name());
    }

    let mut guards = Guards::default();
    guards.add_ranges(&exported.range_constraints, &symbols);
    guards.add_code(&exported.guards_code, &module.treespec_namedtuple_fields, (&graph, &signature), &symbols, limits);
    let (guards, unenforced) = guards.finish();
    warnings.extend(unenforced);

    let mut program = Program { graph, signature, symbols: symbols.into_inputs(), guards };
    minimums::lift(&mut program.symbols, &program.guards);
    let producer = exported.torch_version.map(|version| format!("torch {version}")).unwrap_or_default();
    Ok(Loaded { producer, module_paths, warnings, ..Loaded::new(Format::Pt2, Some(program), weights) })
}

pub(super) fn read(archive: &Archive, program: Option<&str>, limits: &Limits) -> Result<Loaded> {
    if archive.contains("archive_version") {
        let version = archive.read("archive_version")?;
        let version = String::from_utf8_lossy(version.trim_ascii());
        ensure!(version == "0", Unsupported, "the archive's layout is version {version:.20}; we read version 0");
    }
    let name = choose(archive, program)?;
    let (entry, json) = if archive.contains(OLD_GRAPH) {
        (OLD_GRAPH.into(), schema::quote_bare_floats(archive.read(OLD_GRAPH)?))
    } else {
        let entry = graph_entry(name);
        archive.read(&entry).map(|json| (entry, json))?
    };
    let whole = text(&json).map_err(|error| error.at(&entry))?;
    let abridged = Abridged::new(&json, whole);
    let exported = parse_program(&abridged.text, whole).map_err(|error| error.at(&entry))?;
    let found = find_weights(archive, name, limits)?;
    let loaded = translate(exported, &abridged, found, limits).map_err(|error| error.at(&entry))?;
    Ok(Loaded { program_name: Some(name.into()), ..loaded })
}
