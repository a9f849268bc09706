//! Finds the tensors in a pickle, and names each by the keys, indices and attributes that lead to it.
//!
//! What is shared is visited once for each way to it, within the limits, and a way back to a parent is not taken. The
//! arguments that made an object often repeat its contents, so of those only what is new is named.

use std::collections::HashSet;
use std::fmt::Write;
use std::sync::Arc;

use indexmap::IndexMap;

use super::machine::{Id, Item, Pickle};
use super::tensors::Tensors;
use crate::error::{Result, ensure};
use crate::ir::{Tensor, Weight, WeightKind};
use crate::{ErrorKind, Limits};

/// The name of a tensor that is all that a file holds.
const LONE_TENSOR: &str = "tensor";
const MAX_WARNINGS: usize = 20;
/// About what a tensor takes in a pickle that does not share it. Each name counts as that many, since it is kept.
const OBJECTS_PER_NAME: u64 = 16;

enum Label<'a> {
    Text(&'a str),
    Number(i64),
    /// For an entry whose key has no spelling.
    Position(usize),
    /// Adds nothing to the name.
    Silent,
}

enum Task<'a> {
    Enter {
        id: Id,
        label: Label<'a>,
        kind: WeightKind,
    },
    /// Enters what has not been entered before.
    EnterNew {
        id: Id,
        label: Label<'a>,
        kind: WeightKind,
    },
    Leave {
        id: Id,
        name_length: usize,
        depth: u64,
    },
}

pub(crate) struct Names {
    pub weights: IndexMap<Arc<str>, Weight>,
    pub warnings: Vec<String>,
    limits: Limits,
    visits: u64,
    name_bytes: u64,
}

impl Names {
    pub fn new(limits: &Limits) -> Self {
        Self { weights: IndexMap::new(), warnings: Vec::new(), limits: *limits, visits: 0, name_bytes: 0 }
    }

    /// Adds the tensors at and below `root`.
    pub fn gather(&mut self, tensors: &mut Tensors, root: Id, root_name: &str) -> Result<()> {
        let pickle = tensors.pickle;
        let mut tasks = vec![Task::Enter { id: root, label: Label::Silent, kind: WeightKind::Constant }];
        let mut name = String::from(root_name);
        let mut depth = 0;
        let mut parents = HashSet::new();
        let mut entered = HashSet::new();
        while let Some(task) = tasks.pop() {
            let (id, label, kind) = match task {
                Task::EnterNew { id, .. } if entered.contains(&id) => continue,
                Task::Enter { id, label, kind } | Task::EnterNew { id, label, kind } => {
                    (pickle.untagged(id), label, kind)
                }
                Task::Leave { id, name_length, depth: outer } => {
                    parents.remove(&id);
                    name.truncate(name_length);
                    depth = outer;
                    continue;
                }
            };
            let holds_more = matches!(
                pickle.get(id),
                Item::Tuple(_) | Item::List(_) | Item::Set(_) | Item::Dict(_) | Item::Call(_) | Item::Persistent(_)
            );
            if !holds_more || !parents.insert(id) {
                continue;
            }
            entered.insert(id);
            let name_length = name.len();
            tasks.push(Task::Leave { id, name_length, depth });
            // A module's tables of attributes and a call's arguments are part of it, not a level below it.
            depth += u64::from(!matches!(label, Label::Silent) || matches!(pickle.get(id), Item::Call(_)));
            self.limits.check_nesting_depth(depth)?;
            let dot = if name.is_empty() { "" } else { "." };
            _ = match label {
                Label::Text(text) => write!(name, "{dot}{text}"),
                Label::Number(number) => write!(name, "{dot}{number}"),
                Label::Position(position) => write!(name, "{dot}#{position}"),
                Label::Silent => Ok(()),
            };
            self.spend_name_bytes(name.len() - name_length)?;
            let before = tasks.len();
            match tensors.get(id) {
                Ok(None) => push_children(pickle, id, kind, &mut tasks),
                Ok(Some(found)) => {
                    if name.is_empty() {
                        name.push_str(LONE_TENSOR);
                    }
                    let kind = if found.is_parameter { WeightKind::Parameter } else { kind };
                    self.add(&name, kind, &found.tensor)?;
                    for (part, tensor) in &found.parts {
                        self.add(&format!("{name}.{part}"), WeightKind::Constant, tensor)?;
                    }
                    found
                        .state
                        .inspect(|&state| push_state(pickle, state, Label::Silent, WeightKind::Constant, &mut tasks));
                }
                Err(error) if error.kind() == ErrorKind::Unsupported => self.warn(&name, &error),
                Err(error) => return Err(if name.is_empty() { error } else { error.at(&name) }),
            }
            tasks[before..].reverse();
            self.visits += (tasks.len() - before) as u64 + 1;
            self.limits.check_pickle_size(self.visits)?;
        }
        Ok(())
    }

    fn warn(&mut self, name: &str, why: &crate::Error) {
        match self.warnings.len() {
            ..MAX_WARNINGS => self.warnings.push(format!("the tensor {name} is left out: {why}")),
            MAX_WARNINGS => self.warnings.push("further tensors are left out".into()),
            _ => {}
        }
    }

    fn spend_name_bytes(&mut self, count: usize) -> Result<()> {
        self.name_bytes += count as u64;
        self.limits.check_inflated_bytes(self.name_bytes).map_err(|error| error.at("the names of its tensors"))
    }

    fn add(&mut self, name: &str, kind: WeightKind, tensor: &Arc<Tensor>) -> Result<()> {
        self.visits += OBJECTS_PER_NAME;
        self.spend_name_bytes(name.len() + size_of::<(Arc<str>, Weight)>())?;
        let known = self.weights.entry(name.into()).or_insert_with(|| Weight { kind, tensor: Arc::clone(tensor) });
        ensure!(known.tensor == *tensor, Format, "two different tensors would both be called {name:?}");
        Ok(())
    }
}

/// The entries of a dict, or with `is_state` an object's attributes.
fn entries<'a>(
    pickle: &'a Pickle,
    entries: &'a [Id],
    is_state: bool,
    kind: WeightKind,
) -> impl Iterator<Item = Task<'a>> {
    entries.as_chunks().0.iter().enumerate().map(move |(position, &[key, id])| {
        let (label, kind) = match pickle.get(key) {
            // A whole `nn.Module` keeps its attributes in these, and its state dict does not name them.
            Item::Str(key) if is_state && (key == "_parameters" || key == "_modules") => (Label::Silent, kind),
            Item::Str(key) if is_state && key == "_buffers" => (Label::Silent, WeightKind::Buffer),
            Item::Str(key) => (Label::Text(key), kind),
            Item::Int(key) => (Label::Number(*key), kind),
            _ => (Label::Position(position), kind),
        };
        Task::Enter { id, label, kind }
    })
}

/// Whether a dict is the `__dict__` of an `nn.Module`.
fn is_module(pickle: &Pickle, id: Id) -> bool {
    ["_parameters", "_buffers", "_modules"].iter().all(|key| pickle.field(id, key).is_some())
}

/// An object's state is a dict of attributes, or that and a dict of slots. Any other goes under `label`.
fn push_state<'a>(pickle: &'a Pickle, id: Id, label: Label<'a>, kind: WeightKind, tasks: &mut Vec<Task<'a>>) {
    let dicts = match pickle.get(id) {
        Item::Tuple(pair) if pair.len() == 2 => pair,
        _ => std::slice::from_ref(&id),
    };
    if !dicts.iter().all(|&dict| matches!(pickle.get(dict), Item::Dict(_) | Item::None)) {
        return tasks.push(Task::Enter { id, label, kind });
    }
    tasks.extend(dicts.iter().flat_map(|&dict| entries(pickle, pickle.entries(dict).as_flattened(), true, kind)));
}

fn push_children<'a>(pickle: &'a Pickle, id: Id, kind: WeightKind, tasks: &mut Vec<Task<'a>>) {
    let items =
        |items: &'a [Id]| (0..).zip(items).map(move |(at, &id)| Task::Enter { id, label: Label::Number(at), kind });
    match pickle.get(id) {
        Item::Tuple(inner) | Item::List(inner) | Item::Set(inner) => tasks.extend(items(inner)),
        Item::Dict(inner) => tasks.extend(entries(pickle, inner, is_module(pickle, id), kind)),
        Item::Call(call) => {
            // The state of a numpy array of objects ends with them.
            if let Some((_, "_reconstruct", [class, ..])) = pickle.call(id)
                && pickle.global(*class) == Some(("numpy", "ndarray"))
                && let Some(&[.., id]) = call.state.and_then(|state| pickle.sequence(state))
            {
                return tasks.push(Task::Enter { id, label: Label::Silent, kind });
            }
            tasks.extend(items(&call.items).chain(entries(pickle, &call.entries, false, kind)));
            call.state.inspect(|&state| push_state(pickle, state, Label::Text("__state__"), kind, tasks));
            let has_contents = call.state.is_some() || !call.items.is_empty() || !call.entries.is_empty();
            let arguments = pickle.sequence(call.arguments).unwrap_or(std::slice::from_ref(&call.arguments));
            tasks.extend((0..).zip(arguments).map(|(at, &id)| {
                // A traced module is made again from its `__dict__`.
                let label = if is_module(pickle, id) { Label::Silent } else { Label::Number(at) };
                if has_contents { Task::EnterNew { id, label, kind } } else { Task::Enter { id, label, kind } }
            }));
        }
        _ => {}
    }
}
