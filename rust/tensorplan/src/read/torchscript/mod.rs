//! TorchScript archives.
