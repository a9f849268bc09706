//! What each input and output of a graph is for. Specs pair with the graph's inputs and outputs by position.

mod json;
mod print;
mod tree;

use std::sync::Arc;

use indexmap::IndexSet;
#[cfg(feature = "pt2")]
pub(crate) use tree::Tree;

use super::{Arg, Graph, WeightKind};
use crate::error::{Result, bail, ensure, listing};

/// What stands at one input or output.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Operand {
    /// A tensor, by its name in the graph.
    Tensor(Arc<str>),
    /// A dynamic integer, by its name in the graph.
    Int(Arc<str>),
    /// A dynamic float, by its name in the graph.
    Float(Arc<str>),
    /// A dynamic bool, by its name in the graph.
    Bool(Arc<str>),
    /// A custom object: its name in the graph, and its class.
    Object(Arc<str>, Arc<str>),
    /// `None` or another literal.
    Literal(Arg),
    /// Anything else, such as a list, as the archive's JSON.
    Other(Arc<str>),
}

impl Operand {
    /// Its name in the graph, if it is one value.
    pub fn name(&self) -> Option<&str> {
        match self {
            Self::Tensor(name) | Self::Int(name) | Self::Float(name) | Self::Bool(name) | Self::Object(name, _) => {
                Some(name)
            }
            Self::Literal(_) | Self::Other(_) => None,
        }
    }

    /// The names of all values in it.
    fn names(&self) -> Vec<String> {
        let mut names = Vec::from_iter(self.name().map(String::from));
        if let Self::Other(text) = self {
            json::edit_names(text, &mut |name| names.push(name.clone()));
        }
        names
    }

    fn rename(&mut self, old: &str, new: &str) {
        match self {
            Self::Tensor(name) | Self::Int(name) | Self::Float(name) | Self::Bool(name) | Self::Object(name, _)
                if **name == *old =>
            {
                *name = new.into()
            }
            Self::Other(text) => {
                *text = json::edit_names(text, &mut |name| {
                    if name == old {
                        *name = new.into()
                    }
                })
            }
            _ => {}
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

/// How the flat inputs and outputs nest in the call of the module.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Call {
    pub in_spec: Arc<str>,
    pub out_spec: Arc<str>,
    pub argument_names: Option<Vec<String>>,
}

/// What each input and output of a graph is for. The lists and maps that it gives are in the graph's order.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Signature {
    inputs: Vec<Spec<InputRole>>,
    outputs: Vec<Spec<OutputRole>>,
    pub(crate) call: Option<Call>,
    /// PyTorch 2.5 writes the payload of `as_none` as `[]`, and later releases as `true`.
    none_is_list: bool,
}

impl Signature {
    pub(crate) fn new(inputs: Vec<Spec<InputRole>>, outputs: Vec<Spec<OutputRole>>) -> Self {
        Self { inputs, outputs, ..Self::default() }
    }

    /// One spec for each input of the graph.
    pub fn inputs(&self) -> &[Spec<InputRole>] {
        &self.inputs
    }

    /// One spec for each output of the graph.
    pub fn outputs(&self) -> &[Spec<OutputRole>] {
        &self.outputs
    }

    /// The graph's name, the kind and the qualified name of each weight: parameters, persistent buffers,
    /// non-persistent buffers, then tensor constants.
    pub fn weights(&self) -> Vec<(&str, WeightKind, &str)> {
        let weights = self.inputs.iter().filter_map(|spec| match &spec.role {
            InputRole::Weight(kind, target) => Some((spec.operand.name()?, *kind, &**target)),
            _ => None,
        });
        let mut weights: Vec<_> = weights.collect();
        weights.sort_by_key(|weight| weight.1);
        weights
    }

    /// The graph's name and the qualified name of each custom object.
    pub fn custom_objects(&self) -> impl Iterator<Item = (&str, &str)> {
        self.inputs.iter().filter_map(|spec| match &spec.role {
            InputRole::CustomObject(target) => Some((spec.operand.name()?, &**target)),
            _ => None,
        })
    }

    /// The names of the values that the caller passes. Constant inputs are left out.
    pub fn user_inputs(&self) -> impl Iterator<Item = &str> {
        self.inputs.iter().filter(|spec| spec.role == InputRole::User).filter_map(|spec| spec.operand.name())
    }

    /// What the caller gets. `None` and other literals keep their places.
    pub fn user_outputs(&self) -> impl Iterator<Item = &Operand> {
        self.outputs.iter().filter(|spec| spec.role == OutputRole::User).map(|spec| &spec.operand)
    }

    /// The name of the loss.
    pub fn loss_output(&self) -> Option<&str> {
        self.outputs.iter().find(|spec| spec.role == OutputRole::Loss)?.operand.name()
    }

    /// Whether the graph gives a loss or a gradient.
    pub fn has_backward(&self) -> bool {
        use OutputRole::{Loss, ParameterGradient, UserInputGradient};
        self.outputs.iter().any(|spec| matches!(spec.role, Loss | ParameterGradient(_) | UserInputGradient(_)))
    }

    /// How the caller's inputs nest in `(args, kwargs)`, as text that PyTorch's `treespec_loads` reads.
    pub fn in_spec(&self) -> Option<&str> {
        self.call.as_ref().map(|call| &*call.in_spec)
    }

    /// How the caller's outputs nest in the module's result, likewise.
    pub fn out_spec(&self) -> Option<&str> {
        self.call.as_ref().map(|call| &*call.out_spec)
    }

    /// The names of the arguments of `forward`, positional ones first. PyTorch 2.5 does not save them.
    pub fn forward_arg_names(&self) -> Option<&[String]> {
        self.call.as_ref()?.argument_names.as_deref()
    }

    /// Checks it against the names of a graph's inputs and outputs. The inputs must be the same as a set, and
    /// every output that it names must be among the graph's.
    ///
    /// # Errors
    /// `Graph`, naming all that is missing or extra.
    pub fn lint<'a>(
        &self,
        inputs: impl IntoIterator<Item = &'a str>,
        outputs: impl IntoIterator<Item = &'a str>,
    ) -> Result<()> {
        let (inputs, outputs): (IndexSet<_>, IndexSet<_>) =
            (inputs.into_iter().collect(), outputs.into_iter().collect());
        let own_inputs: IndexSet<_> = self.inputs.iter().flat_map(|spec| spec.operand.names()).collect();
        let own_outputs: IndexSet<_> = self.outputs.iter().flat_map(|spec| spec.operand.names()).collect();
        let faults: [(&str, Vec<&str>); 3] = [
            (
                "inputs missing from the signature",
                inputs.iter().copied().filter(|name| !own_inputs.contains(*name)).collect(),
            ),
            (
                "inputs that the graph lacks",
                own_inputs.iter().map(|name| &**name).filter(|name| !inputs.contains(name)).collect(),
            ),
            (
                "outputs that the graph lacks",
                own_outputs.iter().map(|name| &**name).filter(|name| !outputs.contains(name)).collect(),
            ),
        ];
        let faults = faults.iter().filter(|fault| !fault.1.is_empty());
        let faults: Vec<_> = faults.map(|(what, names)| format!("{what}: {}", listing(names))).collect();
        ensure!(faults.is_empty(), Graph, "the signature does not fit the graph; {}", faults.join("; "));
        Ok(())
    }

    /// Checks that each spec stands at the place of its value in `graph`, which is more than [`Self::lint`] asks.
    pub(crate) fn lint_graph(&self, graph: &Graph) -> Result<()> {
        fn pair<Role>(side: &str, specs: &[Spec<Role>], args: &[Arg], graph: &Graph) -> Result<()> {
            let counts = (specs.len(), args.len());
            ensure!(counts.0 == counts.1, Graph, "the signature has {} {side}s and the graph {}", counts.0, counts.1);
            for (place, (spec, arg)) in specs.iter().zip(args).enumerate() {
                let names = || arg.values().into_iter().map(|value| graph[value].name());
                let plain = spec.operand.name().is_some_and(|name| names().eq([name]));
                if !plain && !names().eq(spec.operand.names()) {
                    let (told, real) = (&spec.operand, listing(names()));
                    bail!(Graph, "{side} {place} is {told} in the signature and {real} in the graph");
                }
            }
            Ok(())
        }
        let (root, name) = (graph.root(), |value: super::ValueId| graph[value].name());
        let paired = pair("input", &self.inputs, root.inputs(), graph);
        let paired = paired.and_then(|()| pair("output", &self.outputs, root.outputs(), graph));
        paired.or_else(|error| self.lint(root.input_values().map(name), root.output_values().map(name)).and(Err(error)))
    }

    /// The same signature with the value `old` called `new` in every output role. Inputs keep their names.
    #[must_use]
    pub fn rename_output(&self, old: &str, new: &str) -> Self {
        let mut renamed = self.clone();
        renamed.outputs.iter_mut().for_each(|spec| spec.operand.rename(old, new));
        renamed
    }

    /// The same signature with the input `old` called `new`, also where an output is that input or refers to it.
    pub(crate) fn rename_input(&self, old: &str, new: &str) -> Self {
        let mut renamed = self.rename_output(old, new);
        renamed.inputs.iter_mut().for_each(|spec| spec.operand.rename(old, new));
        for spec in &mut renamed.outputs {
            if let OutputRole::UserInputMutation(input) | OutputRole::UserInputGradient(input) = &mut spec.role
                && **input == *old
            {
                *input = new.into();
            }
        }
        renamed
    }

    /// With only the inputs at these places, in this order. The pytree specs are dropped unless the caller's inputs stay
    /// as they were.
    pub(crate) fn keep_inputs(&self, places: &[usize]) -> Self {
        let inputs = places.iter().filter_map(|&place| self.inputs.get(place).cloned()).collect();
        let mut kept = Self { inputs, outputs: self.outputs.clone(), call: None, none_is_list: self.none_is_list };
        if kept.passed().eq(self.passed()) {
            kept.call.clone_from(&self.call);
        }
        kept
    }

    /// What the caller passes, constants too: the leaves of the input pytree.
    pub(crate) fn passed(&self) -> impl Iterator<Item = &Operand> {
        let passed = self.inputs.iter().filter(|spec| matches!(spec.role, InputRole::User | InputRole::Constant(_)));
        passed.map(|spec| &spec.operand)
    }
}

macro_rules! output_maps {
    ($($(#[$doc:meta])* $name:ident = $role:ident;)*) => {
        impl Signature {$(
            $(#[$doc])*
            pub fn $name(&self) -> impl Iterator<Item = (&str, &str)> {
                self.outputs.iter().filter_map(|spec| match &spec.role {
                    OutputRole::$role(target) => Some((spec.operand.name()?, &**target)),
                    _ => None,
                })
            }
        )*}
    };
}

output_maps! {
    /// Each output that is declared as the new value of a buffer, with the buffer's qualified name.
    buffers_to_mutate = BufferMutation;
    /// Each output that is declared as the new value of a parameter, with the parameter's qualified name.
    parameters_to_mutate = ParameterMutation;
    /// Each output that is declared as the new value of a user input, with the input's name.
    user_inputs_to_mutate = UserInputMutation;
    /// Each gradient of a parameter, with the parameter's qualified name.
    gradients_to_parameters = ParameterGradient;
    /// Each gradient of a user input, with the input's name.
    gradients_to_user_inputs = UserInputGradient;
}
