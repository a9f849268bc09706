//! A signature as a `.pt2` archive spells it. What is read is written back as the same JSON value.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{InputRole, Operand, OutputRole, Signature, Spec};
use crate::error::{Result, err};
use crate::ir::{Arg, WeightKind};

#[derive(Serialize, Deserialize)]
struct Named {
    name: Arc<str>,
}

#[derive(Serialize, Deserialize)]
struct Object {
    name: Arc<str>,
    class_fqn: Arc<str>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Input {
    #[serde(rename = "user_input")]
    User {
        arg: Value,
    },
    Parameter {
        arg: Named,
        parameter_name: Arc<str>,
    },
    Buffer {
        arg: Named,
        buffer_name: Arc<str>,
        persistent: bool,
    },
    TensorConstant {
        arg: Named,
        tensor_constant_name: Arc<str>,
    },
    CustomObj {
        arg: Object,
        custom_obj_name: Arc<str>,
    },
    Token {
        arg: Named,
    },
    #[serde(rename = "constant_input")]
    Constant {
        name: Arc<str>,
        value: Value,
    },
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Output {
    #[serde(rename = "user_output")]
    User {
        arg: Value,
    },
    #[serde(rename = "loss_output")]
    Loss {
        arg: Named,
    },
    BufferMutation {
        arg: Named,
        buffer_name: Arc<str>,
    },
    ParameterMutation {
        arg: Named,
        parameter_name: Arc<str>,
    },
    UserInputMutation {
        arg: Named,
        user_input_name: Arc<str>,
    },
    GradientToParameter {
        arg: Named,
        parameter_name: Arc<str>,
    },
    GradientToUserInput {
        arg: Named,
        user_input_name: Arc<str>,
    },
    Token {
        arg: Named,
    },
}

#[derive(Serialize, Deserialize)]
struct Specs {
    input_specs: Vec<Input>,
    output_specs: Vec<Output>,
}

/// The JSON of an argument, after `edit` has seen each name of a value in it.
pub(super) fn edit_names(text: &str, edit: &mut dyn FnMut(&mut String)) -> Arc<str> {
    fn walk(value: &mut Value, is_name: bool, edit: &mut dyn FnMut(&mut String)) {
        match value {
            Value::String(name) if is_name => edit(name),
            Value::Array(items) => items.iter_mut().for_each(|item| walk(item, false, edit)),
            Value::Object(fields) => {
                fields.iter_mut().for_each(|(key, item)| walk(item, key == "name" || key == "as_name", edit))
            }
            _ => {}
        }
    }
    let mut value = serde_json::from_str(text).unwrap_or_default();
    walk(&mut value, false, edit);
    value.to_string().into()
}

fn plain_operand(argument: &Value) -> Option<Operand> {
    let (kind, payload) = argument.as_object()?.iter().next()?;
    let text = |key: &str| payload.get(key)?.as_str().map(Arc::from);
    Some(match kind.as_str() {
        "as_tensor" => Operand::Tensor(text("name")?),
        "as_sym_int" => Operand::Int(text("as_name")?),
        "as_sym_float" => Operand::Float(text("as_name")?),
        "as_sym_bool" => Operand::Bool(text("as_name")?),
        "as_custom_obj" => Operand::Object(text("name")?, text("class_fqn")?),
        "as_none" => Operand::Literal(Arg::None),
        "as_bool" => Operand::Literal(Arg::Bool(payload.as_bool()?)),
        "as_int" => Operand::Literal(Arg::Int(payload.as_i64()?)),
        "as_float" => Operand::Literal(Arg::Float(payload.as_f64().or_else(|| payload.as_str()?.parse().ok())?)),
        "as_string" => Operand::Literal(Arg::Str(payload.as_str()?.into())),
        _ => return None,
    })
}

impl Signature {
    fn read_operand(&mut self, argument: &Value) -> Operand {
        self.none_is_list |= argument.get("as_none").is_some_and(Value::is_array);
        plain_operand(argument).unwrap_or_else(|| Operand::Other(argument.to_string().into()))
    }

    fn write_operand(&self, operand: &Operand) -> Value {
        match operand {
            Operand::Tensor(name) => json!({"as_tensor": {"name": name}}),
            Operand::Int(name) => json!({"as_sym_int": {"as_name": name}}),
            Operand::Float(name) => json!({"as_sym_float": {"as_name": name}}),
            Operand::Bool(name) => json!({"as_sym_bool": {"as_name": name}}),
            Operand::Object(name, class) => json!({"as_custom_obj": {"name": name, "class_fqn": class}}),
            Operand::Other(text) => serde_json::from_str(text).unwrap_or_default(),
            Operand::Literal(Arg::Bool(value)) => json!({"as_bool": value}),
            Operand::Literal(Arg::Int(value)) => json!({"as_int": value}),
            Operand::Literal(Arg::Float(value)) if value.is_finite() => json!({"as_float": value}),
            Operand::Literal(Arg::Float(value)) => json!({"as_float": value.to_string().replace("inf", "Infinity")}),
            Operand::Literal(Arg::Str(value)) => json!({"as_string": value}),
            Operand::Literal(_) if self.none_is_list => json!({"as_none": []}),
            Operand::Literal(_) => json!({"as_none": true}),
        }
    }

    fn read_input(&mut self, input: Input) -> Spec<InputRole> {
        let weight = |kind, target, arg: Named| (InputRole::Weight(kind, target), Operand::Tensor(arg.name));
        let (role, operand) = match input {
            Input::User { arg } => (InputRole::User, self.read_operand(&arg)),
            Input::Constant { name, value } => (InputRole::Constant(name), self.read_operand(&value)),
            Input::Parameter { arg, parameter_name } => weight(WeightKind::Parameter, parameter_name, arg),
            Input::Buffer { arg, buffer_name, persistent: true } => weight(WeightKind::Buffer, buffer_name, arg),
            Input::Buffer { arg, buffer_name, .. } => weight(WeightKind::NonPersistentBuffer, buffer_name, arg),
            Input::TensorConstant { arg, tensor_constant_name } => {
                weight(WeightKind::Constant, tensor_constant_name, arg)
            }
            Input::CustomObj { arg, custom_obj_name } => {
                (InputRole::CustomObject(custom_obj_name), Operand::Object(arg.name, arg.class_fqn))
            }
            Input::Token { arg } => (InputRole::Token, Operand::Tensor(arg.name)),
        };
        Spec { role, operand }
    }

    fn write_input(&self, Spec { role, operand }: &Spec<InputRole>) -> Input {
        let arg = Named { name: operand.name().unwrap_or_default().into() };
        match role.clone() {
            InputRole::User => Input::User { arg: self.write_operand(operand) },
            InputRole::Constant(name) => Input::Constant { name, value: self.write_operand(operand) },
            InputRole::Weight(WeightKind::Parameter, parameter_name) => Input::Parameter { arg, parameter_name },
            InputRole::Weight(WeightKind::Constant, tensor_constant_name) => {
                Input::TensorConstant { arg, tensor_constant_name }
            }
            InputRole::Weight(kind, buffer_name) => {
                Input::Buffer { arg, buffer_name, persistent: kind == WeightKind::Buffer }
            }
            InputRole::CustomObject(custom_obj_name) => {
                let class_fqn = if let Operand::Object(_, class) = operand { class.clone() } else { Arc::default() };
                Input::CustomObj { arg: Object { name: arg.name, class_fqn }, custom_obj_name }
            }
            InputRole::Token => Input::Token { arg },
        }
    }

    fn read_output(&mut self, output: Output) -> Spec<OutputRole> {
        let (role, arg) = match output {
            Output::User { arg } => return Spec { role: OutputRole::User, operand: self.read_operand(&arg) },
            Output::Loss { arg } => (OutputRole::Loss, arg),
            Output::BufferMutation { arg, buffer_name } => (OutputRole::BufferMutation(buffer_name), arg),
            Output::ParameterMutation { arg, parameter_name } => (OutputRole::ParameterMutation(parameter_name), arg),
            Output::UserInputMutation { arg, user_input_name } => (OutputRole::UserInputMutation(user_input_name), arg),
            Output::GradientToParameter { arg, parameter_name } => (OutputRole::ParameterGradient(parameter_name), arg),
            Output::GradientToUserInput { arg, user_input_name } => {
                (OutputRole::UserInputGradient(user_input_name), arg)
            }
            Output::Token { arg } => (OutputRole::Token, arg),
        };
        Spec { role, operand: Operand::Tensor(arg.name) }
    }

    fn write_output(&self, Spec { role, operand }: &Spec<OutputRole>) -> Output {
        let arg = Named { name: operand.name().unwrap_or_default().into() };
        match role.clone() {
            OutputRole::User => Output::User { arg: self.write_operand(operand) },
            OutputRole::Loss => Output::Loss { arg },
            OutputRole::BufferMutation(buffer_name) => Output::BufferMutation { arg, buffer_name },
            OutputRole::ParameterMutation(parameter_name) => Output::ParameterMutation { arg, parameter_name },
            OutputRole::UserInputMutation(user_input_name) => Output::UserInputMutation { arg, user_input_name },
            OutputRole::ParameterGradient(parameter_name) => Output::GradientToParameter { arg, parameter_name },
            OutputRole::UserInputGradient(user_input_name) => Output::GradientToUserInput { arg, user_input_name },
            OutputRole::Token => Output::Token { arg },
        }
    }

    /// Reads the `signature` object of a `.pt2` archive's graph.
    ///
    /// # Errors
    /// `Format`, if the text is not such an object.
    pub fn from_json(text: &str) -> Result<Self> {
        serde_json::from_str(text).map_err(|error| err!(Format, "the signature is malformed: {error}"))
    }

    /// The `signature` object of a `.pt2` archive's graph. The pytree specs are no part of that object.
    pub fn to_json(&self) -> String {
        serde_json::to_string(self).unwrap_or_default()
    }
}

impl Serialize for Signature {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let input_specs = self.inputs.iter().map(|spec| self.write_input(spec)).collect();
        let output_specs = self.outputs.iter().map(|spec| self.write_output(spec)).collect();
        Specs { input_specs, output_specs }.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Signature {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let Specs { input_specs, output_specs } = Specs::deserialize(deserializer)?;
        let mut signature = Self::default();
        signature.inputs = input_specs.into_iter().map(|input| signature.read_input(input)).collect();
        signature.outputs = output_specs.into_iter().map(|output| signature.read_output(output)).collect();
        Ok(signature)
    }
}
