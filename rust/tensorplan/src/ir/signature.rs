//! What each input and output of a graph is for. Specs pair with the graph's inputs and outputs by position.

use std::sync::Arc;

use super::WeightKind;

/// What stands at one input or output.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Operand {
    /// A tensor, by its name in the graph.
    Tensor(Arc<str>),
    /// A dynamic integer, by its name in the graph.
    Int(Arc<str>),
    /// `None` or another literal.
    Literal(super::Arg),
}

impl Operand {
    /// Its name in the graph, if it is one value.
    pub fn name(&self) -> Option<&str> {
        match self {
            Self::Tensor(name) | Self::Int(name) => Some(name),
            Self::Literal(_) => None,
        }
    }
}

/// What an input of the graph is.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum InputRole {
    /// The caller passes it.
    User,
    /// The caller passes it, but the graph holds for one value only. The name is the argument's.
    Constant(Arc<str>),
    /// The weight of that qualified name.
    Weight(WeightKind, Arc<str>),
    /// The custom object of that qualified name.
    CustomObject(Arc<str>),
    /// A token that orders side effects.
    Token,
}

/// What an output of the graph is.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum OutputRole {
    /// The caller gets it.
    User,
    /// The new value of the buffer of that qualified name.
    BufferMutation(Arc<str>),
    /// The new value of the parameter of that qualified name.
    ParameterMutation(Arc<str>),
    /// The new value of that user input.
    UserInputMutation(Arc<str>),
    /// The loss.
    Loss,
    /// The gradient of the parameter of that qualified name.
    ParameterGradient(Arc<str>),
    /// The gradient of that user input.
    UserInputGradient(Arc<str>),
    /// A token that orders side effects.
    Token,
}

/// One input or output, with its role.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Spec<Role> {
    /// What it is for.
    pub role: Role,
    /// What stands there.
    pub operand: Operand,
}

/// What each input and output of a graph is for.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Signature {
    inputs: Vec<Spec<InputRole>>,
    outputs: Vec<Spec<OutputRole>>,
}

impl Signature {
    pub(crate) fn new(inputs: Vec<Spec<InputRole>>, outputs: Vec<Spec<OutputRole>>) -> Self {
        Self { inputs, outputs }
    }

    /// One spec for each input of the graph.
    pub fn inputs(&self) -> &[Spec<InputRole>] {
        &self.inputs
    }

    /// One spec for each output of the graph.
    pub fn outputs(&self) -> &[Spec<OutputRole>] {
        &self.outputs
    }
}
