//! The field numbers of `onnx.proto`, each after the message that has it.

pub(super) const MODEL_IR_VERSION: u32 = 1;
pub(super) const MODEL_PRODUCER: u32 = 2;
pub(super) const MODEL_PRODUCER_VERSION: u32 = 3;
pub(super) const MODEL_GRAPH: u32 = 7;
pub(super) const MODEL_OPSET: u32 = 8;
pub(super) const MODEL_TRAINING: u32 = 20;
pub(super) const MODEL_FUNCTION: u32 = 25;

pub(super) const OPSET_DOMAIN: u32 = 1;
pub(super) const OPSET_VERSION: u32 = 2;

pub(super) const TRAINING_INITIALIZATION: u32 = 1;
pub(super) const TRAINING_ALGORITHM: u32 = 2;

pub(super) const FUNCTION_NAME: u32 = 1;
pub(super) const FUNCTION_INPUT: u32 = 4;
pub(super) const FUNCTION_OUTPUT: u32 = 5;
pub(super) const FUNCTION_NODE: u32 = 7;
pub(super) const FUNCTION_OPSET: u32 = 9;
pub(super) const FUNCTION_DEFAULT: u32 = 11;
pub(super) const FUNCTION_VALUE_INFO: u32 = 12;

pub(super) const GRAPH_NODE: u32 = 1;
pub(super) const GRAPH_NAME: u32 = 2;
pub(super) const GRAPH_INITIALIZER: u32 = 5;
pub(super) const GRAPH_INPUT: u32 = 11;
pub(super) const GRAPH_OUTPUT: u32 = 12;
pub(super) const GRAPH_VALUE_INFO: u32 = 13;
pub(super) const GRAPH_SPARSE_INITIALIZER: u32 = 15;

pub(super) const NODE_INPUT: u32 = 1;
pub(super) const NODE_OUTPUT: u32 = 2;
pub(super) const NODE_NAME: u32 = 3;
pub(super) const NODE_OPERATOR: u32 = 4;
pub(super) const NODE_ATTRIBUTE: u32 = 5;
pub(super) const NODE_DOMAIN: u32 = 7;

pub(super) const ATTRIBUTE_NAME: u32 = 1;
pub(super) const ATTRIBUTE_FLOAT: u32 = 2;
pub(super) const ATTRIBUTE_INT: u32 = 3;
pub(super) const ATTRIBUTE_STRING: u32 = 4;
pub(super) const ATTRIBUTE_TENSOR: u32 = 5;
pub(super) const ATTRIBUTE_GRAPH: u32 = 6;
pub(super) const ATTRIBUTE_FLOATS: u32 = 7;
pub(super) const ATTRIBUTE_INTS: u32 = 8;
pub(super) const ATTRIBUTE_STRINGS: u32 = 9;
pub(super) const ATTRIBUTE_TENSORS: u32 = 10;
pub(super) const ATTRIBUTE_GRAPHS: u32 = 11;
pub(super) const ATTRIBUTE_KIND: u32 = 20;
pub(super) const ATTRIBUTE_SPARSE: u32 = 22;
pub(super) const ATTRIBUTE_SPARSES: u32 = 23;

pub(super) const TENSOR_DIM: u32 = 1;
pub(super) const TENSOR_DTYPE: u32 = 2;
pub(super) const TENSOR_NAME: u32 = 8;
pub(super) const TENSOR_RAW_DATA: u32 = 9;
pub(super) const TENSOR_EXTERNAL_DATA: u32 = 13;
pub(super) const TENSOR_DATA_LOCATION: u32 = 14;

pub(super) const SPARSE_VALUES: u32 = 1;
pub(super) const SPARSE_INDICES: u32 = 2;

pub(super) const ENTRY_KEY: u32 = 1;
pub(super) const ENTRY_VALUE: u32 = 2;

pub(super) const INFO_NAME: u32 = 1;
pub(super) const INFO_TYPE: u32 = 2;

pub(super) const TYPE_TENSOR: u32 = 1;
pub(super) const TYPE_SEQUENCE: u32 = 4;
pub(super) const TYPE_OPTIONAL: u32 = 9;
pub(super) const CONTAINER_ELEMENT: u32 = 1;
pub(super) const TENSOR_TYPE_DTYPE: u32 = 1;
pub(super) const TENSOR_TYPE_SHAPE: u32 = 2;
pub(super) const SHAPE_DIM: u32 = 1;
pub(super) const DIM_VALUE: u32 = 1;
pub(super) const DIM_PARAM: u32 = 2;
