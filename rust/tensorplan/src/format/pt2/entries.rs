//! Where a `.pt2` archive keeps each part of a program.

use crate::format::archive::Archive;

/// The graph's entry up to PyTorch 2.7, whose archives hold one program.
pub(super) const OLD_GRAPH: &str = "serialized_exported_program.json";
/// The folders of code that was compiled from a program, each with its compiler.
pub(super) const COMPILED: [(&str, &str); 2] =
    [("data/aotinductor/", "AOTInductor"), ("data/executorch/", "ExecuTorch")];

pub(super) fn graph_entry(program: &str) -> String {
    format!("models/{program}.json")
}

pub(super) fn samples_entry(program: &str) -> String {
    format!("data/sample_inputs/{program}.pt")
}

/// The names of the programs that have a [`graph_entry`].
pub(super) fn programs(archive: &Archive) -> impl Iterator<Item = &str> {
    archive.names().filter_map(|entry| entry.strip_prefix("models/")?.strip_suffix(".json"))
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Folder {
    /// The state dict.
    Weights,
    Constants,
}

impl Folder {
    pub(super) const BOTH: [Self; 2] = [Self::Weights, Self::Constants];

    fn name(self) -> &'static str {
        if self == Self::Weights { "weights" } else { "constants" }
    }

    pub(super) fn entry(self, file: &str) -> String {
        ["data", self.name(), file].join("/")
    }

    /// The entry that lists what a program has in the folder.
    pub(super) fn config(self, program: &str) -> String {
        self.entry(&format!("{program}_{}_config.json", self.name()))
    }

    /// The entry in which PyTorch 2.8 pickles all of that.
    pub(super) fn pickle(self, program: &str) -> String {
        self.entry(&format!("{program}.pt"))
    }
}
