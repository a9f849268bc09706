//! A signature for people: one line for each input and output, in the graph's order.

use std::fmt;

use super::tree::Tree;
use super::{InputRole, Operand, OutputRole, Signature};
use crate::ir::{Arg, WeightKind};

impl fmt::Display for Operand {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Literal(Arg::Bool(value)) => f.write_str(if *value { "True" } else { "False" }),
            Self::Literal(Arg::Int(value)) => write!(f, "{value}"),
            Self::Literal(Arg::Float(value)) => write!(f, "{value:?}"),
            Self::Literal(Arg::Str(value)) => write!(f, "{value:?}"),
            Self::Literal(other) => write!(f, "{other:?}"),
            Self::Other(text) => f.write_str(text),
            named => f.write_str(named.name().unwrap_or_default()),
        }
    }
}

impl InputRole {
    /// The archive's word for the role, with non-persistent buffers told apart.
    pub fn name(&self) -> &'static str {
        match self {
            Self::User => "user_input",
            Self::Constant(_) => "constant_input",
            Self::Weight(kind, _) => kind.name(),
            Self::CustomObject(_) => "custom_obj",
            Self::Token => "token",
        }
    }

    /// The qualified name of the weight or object, or the name of the constant argument.
    pub fn target(&self) -> Option<&str> {
        match self {
            Self::Constant(target) | Self::Weight(_, target) | Self::CustomObject(target) => Some(target),
            Self::User | Self::Token => None,
        }
    }
}

impl WeightKind {
    /// `parameter`, `buffer`, `non_persistent_buffer` or `tensor_constant`.
    pub fn name(self) -> &'static str {
        ["parameter", "buffer", "non_persistent_buffer", "tensor_constant"][self as usize]
    }
}

impl OutputRole {
    /// The archive's word for the role.
    pub fn name(&self) -> &'static str {
        match self {
            Self::User => "user_output",
            Self::BufferMutation(_) => "buffer_mutation",
            Self::ParameterMutation(_) => "parameter_mutation",
            Self::UserInputMutation(_) => "user_input_mutation",
            Self::Loss => "loss_output",
            Self::ParameterGradient(_) => "gradient_to_parameter",
            Self::UserInputGradient(_) => "gradient_to_user_input",
            Self::Token => "token",
        }
    }

    /// The weight or input that it is the new value or the gradient of.
    pub fn target(&self) -> Option<&str> {
        match self {
            Self::BufferMutation(target)
            | Self::ParameterMutation(target)
            | Self::UserInputMutation(target)
            | Self::ParameterGradient(target)
            | Self::UserInputGradient(target) => Some(target),
            Self::User | Self::Loss | Self::Token => None,
        }
    }
}

impl fmt::Display for Signature {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let line = |operand: &Operand, role: &str, target: Option<&str>| {
            format!("  {operand}: {role}{}", target.map(|target| format!(" {target}")).unwrap_or_default())
        };
        let mut lines = vec!["inputs".to_string()];
        lines.extend(self.inputs.iter().map(|spec| line(&spec.operand, spec.role.name(), spec.role.target())));
        lines.push("outputs".into());
        lines.extend(self.outputs.iter().map(|spec| line(&spec.operand, spec.role.name(), spec.role.target())));
        for (label, spec) in [("in_spec", self.in_spec()), ("out_spec", self.out_spec())] {
            lines.extend(spec.and_then(Tree::parse).map(|tree| format!("{label} {tree}")));
        }
        f.write_str(&lines.join("\n"))
    }
}
