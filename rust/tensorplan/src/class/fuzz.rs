//! Drives a class through arbitrary edits beside a list that models its slots, and checks the laws of subtyping.

use arbitrary::{Result, Unstructured};

use super::{AttributeKind, ClassOptions, ClassType, CompilationUnit, Object, Type, Value};

const NAMES: [&str; 5] = ["a", "b", "c", "0", "weight"];
const KINDS: [AttributeKind; 3] = [AttributeKind::Parameter, AttributeKind::Buffer, AttributeKind::Regular];
const LEAVES: [&str; 10] = ["int", "float", "number", "Tensor", "None", "Any", "C", "Wide", "Narrow", "Pair"];

type Row = (&'static str, Type, AttributeKind);

fn annotation(input: &mut Unstructured, depth: u32) -> Result<String> {
    let form = if depth == 0 { 0 } else { input.int_in_range(0..=7)? };
    let mut inner = || annotation(input, depth.saturating_sub(1));
    Ok(match form {
        3 => format!("Optional[{}]", inner()?),
        4 => format!("Union[{}, {}]", inner()?, inner()?),
        5 => format!("List[{}]", inner()?),
        6 => format!("Tuple[{}, {}]", inner()?, inner()?),
        7 => format!("Dict[str, {}]", inner()?),
        _ => (*input.choose(&LEAVES)?).into(),
    })
}

/// A module class that two interfaces mention, and that mentions them.
fn universe() -> crate::Result<ClassType> {
    let unit = CompilationUnit::new();
    let class = unit.define_class("C", ClassOptions { is_module: true, ..ClassOptions::default() })?;
    let wide = unit.parse_schema("f(x: C) -> Any")?;
    unit.define(&Type::interface("Wide", &[wide], false)?)?;
    let narrow = unit.parse_schema("f(x: Wide) -> Wide")?;
    unit.define(&Type::interface("Narrow", &[narrow], true)?)?;
    unit.define(&Type::named_tuple("Pair", &[("x", Type::int()), ("y", class.as_type())])?)?;
    class.add_method(&unit.parse_schema("f(self, x: Wide) -> C")?)?;
    Ok(class)
}

fn check_laws(unit: &CompilationUnit, types: &[Type]) {
    for a in types {
        assert!(a.is_subtype_of(a), "{a}");
        assert_eq!(unit.parse_type(&a.to_string()).as_ref(), Ok(a));
        for b in types {
            assert_eq!(a.is_subtype_of(b), a.check_subtype_of(b).is_ok());
            let broken = types.iter().find(|c| a.is_subtype_of(b) && b.is_subtype_of(c) && !a.is_subtype_of(c));
            assert_eq!(broken, None, "{a} <: {b}");
        }
    }
}

fn edit(class: &ClassType, input: &mut Unstructured) -> Result<()> {
    let types = (0..6).map(|_| annotation(input, 2)).collect::<Result<Vec<_>>>()?;
    let types: Vec<_> = types.iter().filter_map(|text| class.unit().parse_type(text).ok()).collect();
    assert_eq!(types.len(), 6);
    check_laws(class.unit(), &types);

    let mut rows = Vec::<Row>::new();
    let mut constants = Vec::new();
    while !input.is_empty() {
        let name = *input.choose(&NAMES)?;
        let ty = input.choose(&types)?;
        let kind = *input.choose(&KINDS)?;
        let known = rows.iter().position(|row| row.0 == name);
        let unused = known.is_none() && !constants.contains(&name);
        let earlier = Object::new(class);
        let before = rows.clone();
        match (input.int_in_range(0..=4)?, known) {
            (0 | 1, _) if class.add_attribute(name, ty, kind).is_ok() => {
                assert!(unused);
                rows.push((name, ty.clone(), kind));
            }
            (0 | 1, _) => assert!(!unused || kind != AttributeKind::Regular),
            (2, _) => {
                assert_eq!(class.remove_attribute(name).is_ok(), known.is_some());
                assert_eq!(class.remove_constant(name).is_ok(), constants.contains(&name));
                rows.retain(|row| row.0 != name);
                constants.retain(|&constant| constant != name);
            }
            (3, Some(slot)) if class.change_attribute_type(name, ty).is_ok() => rows[slot].1 = ty.clone(),
            _ => {
                assert_eq!(class.add_constant(name, Value::None).is_ok(), unused);
                constants.extend(unused.then_some(name));
            }
        }
        assert_eq!(earlier.items().is_ok(), rows.starts_with(&before));
        assert_eq!(class.attribute_count(), rows.len());
        for (slot, (name, ty, kind)) in rows.iter().enumerate() {
            let found = class.find_attribute(name).map(|found| (found.slot, found.ty, found.kind));
            assert_eq!(found, Some((slot, ty.clone(), *kind)));
        }
        assert!(class.constants().iter().map(|constant| &*constant.0).eq(constants.iter().copied()));
    }
    Ok(())
}

pub(crate) fn class_tables(data: &[u8]) {
    let outcome = universe().map(|class| _ = edit(&class, &mut Unstructured::new(data)));
    assert_eq!(outcome, Ok(()));
}

#[test]
fn slot_tables_follow_a_list_and_subtyping_is_a_preorder() {
    crate::seeded::run(200, 200, class_tables);
}
