//! The module tree of a model that has only qualified names to go by. Modules with one class name and one layout share
//! a class, and a further layout gets a numbered name.

use std::collections::HashMap;
use std::sync::Arc;

use super::{Assembler, AttributeKind, ClassOptions, ClassType, CompilationUnit, Object, Table, Type, Value};
use crate::Limits;
use crate::error::Result;
use crate::ir::{Tensor, WeightKind, Weights};

/// For a module that no node runs in, such as a `ModuleList`.
const UNKNOWN_CLASS: &str = "Module";

enum Member {
    Tensor(AttributeKind, Arc<Tensor>),
    Module(usize),
}

#[derive(Default)]
struct Draft<'a> {
    class: Option<&'a str>,
    members: Table<Member>,
}

/// Drafts, each after its parent.
struct Drafts<'a>(Vec<Draft<'a>>);

impl Drafts<'_> {
    /// The module that owns the last name in `path`, made if need be, and that name. From an empty name on, the path
    /// is one name with dots in it.
    fn descend<'p>(&mut self, mut path: &'p str) -> (usize, &'p str) {
        let mut at = 0;
        while let Some((name, rest)) = path.split_once('.').filter(|(name, _)| !name.is_empty()) {
            (at, path) = (self.child(at, name), rest);
        }
        (at, path)
    }

    fn child(&mut self, parent: usize, name: &str) -> usize {
        if let Some(Member::Module(child)) = self.0[parent].members.get(name) {
            return *child;
        }
        let child = self.0.len();
        self.0[parent].members.insert(name.into(), Member::Module(child));
        self.0.push(Draft::default());
        child
    }
}

/// Builds the frozen tree from each weight's qualified name and each module's path and, if known, class name. The
/// root's path is empty, and the first name given for a path counts.
pub(crate) fn module_tree<'a>(
    weights: &Weights,
    modules: impl IntoIterator<Item = (&'a str, Option<&'a str>)>,
    limits: &Limits,
) -> Result<Object> {
    // A wrapper tensor's inner tensors are named below it, yet it is no module.
    let owner_end =
        |name: &str| name.match_indices('.').map(|(at, _)| at).find(|&at| weights.get(&name[..at]).is_some());
    let mut drafts = Drafts(vec![Draft::default()]);
    for (path, class) in modules {
        limits.check_nesting_depth(path.matches('.').count())?;
        let module = match path {
            "" => Some(0),
            _ if weights.get(path).is_some() || owner_end(path).is_some() => None,
            _ => Some(drafts.descend(path)).map(|(parent, name)| drafts.child(parent, name)),
        };
        if let Some(draft) = module.and_then(|module| drafts.0.get_mut(module)) {
            draft.class = draft.class.or(class.filter(|class| !class.is_empty()));
        }
    }
    for (name, weight) in weights.iter() {
        let kind = match weight.kind {
            WeightKind::Parameter => AttributeKind::Parameter,
            WeightKind::Buffer | WeightKind::NonPersistentBuffer => AttributeKind::Buffer,
            WeightKind::Constant => AttributeKind::Regular,
        };
        limits.check_nesting_depth(name.matches('.').count())?;
        let stem = &name[..owner_end(name).unwrap_or(name.len())];
        let (owner, last) = drafts.descend(stem);
        let attribute = &name[stem.len() - last.len()..];
        drafts.0[owner].members.entry(attribute.into()).or_insert(Member::Tensor(kind, Arc::clone(&weight.tensor)));
    }
    build(drafts.0)
}

type Row = (Arc<str>, AttributeKind, Type);

#[derive(Default)]
struct Classes<'a> {
    unit: CompilationUnit,
    by_layout: HashMap<(&'a str, Vec<Row>), ClassType>,
    variants: HashMap<&'a str, usize>,
}

impl<'a> Classes<'a> {
    fn get(&mut self, base: &'a str, rows: Vec<Row>) -> Result<ClassType> {
        let key = (base, rows);
        if let Some(class) = self.by_layout.get(&key) {
            return Ok(class.clone());
        }
        let variant = self.variants.entry(base).or_default();
        let options = ClassOptions { is_module: true, ..Default::default() };
        // A name can also be taken by a built-in type, or by another class's variant.
        let class = loop {
            *variant += 1;
            let name = if *variant == 1 { base.into() } else { format!("{base}_{variant}") };
            if let Ok(class) = self.unit.define_class(&name, options.clone()) {
                break class;
            }
        };
        key.1.iter().try_for_each(|(name, kind, ty)| class.add_attribute(name, ty, *kind).map(drop))?;
        self.by_layout.insert(key, class.clone());
        Ok(class)
    }
}

/// Makes each module after those inside it, and otherwise in order, so that the first layout has the plain name.
fn build(mut drafts: Vec<Draft<'_>>) -> Result<Object> {
    let mut pending = vec![0];
    let mut order = Vec::new();
    while let Some(at) = pending.pop() {
        order.push(at);
        let child = |member: &Member| if let Member::Module(child) = member { Some(*child) } else { None };
        pending.extend(drafts[at].members.values().filter_map(child));
    }
    let mut classes = Classes::default();
    let mut assembler = Assembler::new();
    let tensor_type = Type::tensor();
    let mut objects: HashMap<usize, Object> = HashMap::new();
    for at in order.into_iter().rev() {
        let Draft { class, mut members } = std::mem::take(&mut drafts[at]);
        // As TorchScript lays a module out: tensors, which came sorted by kind, and then submodules.
        members.sort_by_cached_key(|_, member| matches!(member, Member::Module(_)));
        let slot = |(name, member)| match member {
            Member::Tensor(kind, tensor) => Some(((name, kind, tensor_type.clone()), Some(Value::Tensor(tensor)))),
            Member::Module(child) => {
                let child = objects.remove(&child)?;
                Some(((name, AttributeKind::Regular, child.class().as_type()), Some(Value::Object(child))))
            }
        };
        let (rows, values) = members.into_iter().filter_map(slot).unzip();
        objects.insert(at, assembler.object(&classes.get(class.unwrap_or(UNKNOWN_CLASS), rows)?, values)?);
    }
    classes.unit.freeze();
    objects.remove(&0).ok_or_else(|| crate::error::err!(NotFound, "the model has no root module"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ir::{DType, Storage, Weight};

    fn tree(weights: &[&str], modules: &[(&str, &str)]) -> Result<Object> {
        let tensor = Arc::new(Tensor::dense(DType::Float32, &[2], Storage::absent("meta"))?);
        let weight = Weight { kind: WeightKind::Parameter, tensor };
        let weights = weights.iter().map(|&name| (name.into(), weight.clone())).collect();
        module_tree(&weights, modules.iter().map(|&(path, class)| (path, Some(class))), &Limits::default())
    }

    fn class_names(root: &Object) -> Vec<String> {
        root.modules().unwrap().iter().map(|(path, module)| format!("{path}={}", module.class())).collect()
    }

    #[test]
    fn equal_layouts_share_a_class_and_others_are_numbered() {
        let modules = [("", "Net"), ("l.0", "Linear"), ("l.1", "Linear"), ("l.2", "Linear"), ("act", "ReLU")];
        let root = tree(&["l.0.w", "l.0.b", "l.1.w", "l.2.w", "l.2.b"], &modules).unwrap();
        assert_eq!(class_names(&root), ["=Net", "l=Module", "l.0=Linear", "l.1=Linear_2", "l.2=Linear", "act=ReLU"]);
    }

    #[test]
    fn a_class_name_that_is_taken_is_numbered() {
        let root = tree(&["b.w"], &[("a", "A"), ("b", "A"), ("c", "A_2"), ("d", "Tensor")]).unwrap();
        assert_eq!(class_names(&root), ["=Module", "a=A", "b=A_2", "c=A_2_2", "d=Tensor_2"]);
    }

    #[test]
    fn every_weight_is_found_by_its_name_however_odd() {
        let names = ["w.inner", "w", "a..b", "a.", ".c", "a.d"];
        let root = tree(&names, &[("w", "Clash")]).unwrap();
        assert!(names.iter().all(|name| root.lookup(name).unwrap().as_tensor().is_some()));
        assert_eq!(root.parameters(true).unwrap().len(), names.len());
    }

    #[test]
    fn a_name_with_too_many_levels_is_refused() {
        assert_eq!(tree(&[&"a.".repeat(100_000)], &[]).unwrap_err().kind(), crate::ErrorKind::Limit);
    }

    #[test]
    fn threads_can_share_a_tree() {
        let root = tree(&["a.w"], &[]).unwrap();
        let path = root.resolve("a.w").unwrap();
        let read = || path.get(&root).unwrap();
        std::thread::scope(|scope| assert_eq!(scope.spawn(read).join().unwrap(), read()));
    }
}
