//! Splits the text under `code/` into declarations. The printer indents by two spaces and keeps each statement but a
//! signature on one line, so lines are enough, and the bodies of functions are skipped unread.

use crate::error::{Result, bail, err};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Form {
    Module,
    Class,
    Enum,
    NamedTuple,
    Interface { is_module: bool },
}

/// A class, with its statements and the signatures of its functions as they were written.
#[derive(Debug)]
pub(super) struct Declaration<'a> {
    pub name: String,
    pub form: Form,
    pub statements: Vec<&'a str>,
    pub signatures: Vec<&'a str>,
}

#[derive(Debug, Default)]
pub(super) struct Source<'a> {
    pub declarations: Vec<Declaration<'a>>,
    /// The qualifier and the signature of each top-level function.
    pub functions: Vec<(&'a str, &'a str)>,
}

/// An attribute may be called `def`.
fn starts_function(statement: &str) -> bool {
    statement.strip_prefix("def ").is_some_and(|rest| !rest.starts_with([':', '=']))
}

fn declare<'a>(qualifier: &str, header: &str) -> Result<Declaration<'a>> {
    let header = header.trim_end().trim_end_matches(':');
    let (name, base) = header.split_once('(').unwrap_or((header, ")"));
    let form = match base {
        ")" => Form::Class,
        "Module)" => Form::Module,
        "Enum)" => Form::Enum,
        "NamedTuple)" => Form::NamedTuple,
        "Interface)" => Form::Interface { is_module: false },
        "ModuleInterface)" => Form::Interface { is_module: true },
        _ => bail!(Format, "class {qualifier}.{header} has a base that TorchScript does not"),
    };
    Ok(Declaration { name: format!("{qualifier}.{name}"), form, statements: Vec::new(), signatures: Vec::new() })
}

impl<'a> Source<'a> {
    /// Adds the file whose definitions are named `qualifier.<name>`.
    pub fn add(&mut self, qualifier: &'a str, mut text: &'a str) -> Result<()> {
        let mut in_class = false;
        while !text.is_empty() {
            let (mut line, mut rest) = text.split_once('\n').unwrap_or((text, ""));
            let member = line.strip_prefix("  ").filter(|member| in_class && !member.starts_with(' '));
            let is_function = starts_function(member.unwrap_or(line));
            if is_function {
                let ends = text.split_once(":\n");
                (line, rest) = ends.ok_or_else(|| err!(Format, "{qualifier}: {:?} is cut short", line.trim()))?;
            }
            match (member.and(self.declarations.last_mut()), line.strip_prefix("class ")) {
                _ if line.trim().is_empty() => {}
                (Some(class), _) if is_function => class.signatures.push(line),
                (Some(class), _) => class.statements.push(line.trim()),
                (None, Some(header)) => {
                    self.declarations.push(declare(qualifier, header)?);
                    in_class = true;
                }
                (None, None) if is_function => {
                    self.functions.push((qualifier, line));
                    in_class = false;
                }
                (None, None) => {}
            }
            text = rest;
        }
        Ok(())
    }
}
