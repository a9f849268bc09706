//! What is particular to TFLite Micro.
