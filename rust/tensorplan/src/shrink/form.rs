//! What a format brings to shrinking: the ways in which its runtime can run a region in pieces, their prices, and the nodes
//! that they take.

use std::sync::Arc;

use super::body::Body;
use super::region::{Region, Seed};
use super::source::Source;
use super::usage::Usage;
use crate::edit::Revision;
use crate::error::{Result, err};
use crate::ir::NodeId;

/// What the search must know of a runtime.
#[derive(Clone, Copy)]
pub(crate) struct Habits {
    /// The share of added work that is allowed unless the user says otherwise.
    pub extra_work: f64,
    /// A slice is a copy, and not a view.
    pub slices_copy: bool,
    /// Try every gap between two steps, and the finest differences of peak. Otherwise a region never ends before a lone
    /// elementwise reader, which a runtime may fuse, and long regions begin and end only where little is live.
    pub exhaustive: bool,
    /// The most regions that may lie one within another.
    pub most_depth: usize,
    /// What a byte for added nodes counts beside one of the peak, which each run that goes on at the same time takes anew.
    pub lasting_share: f64,
    /// The weights of lasting bytes against work that are worth a search each. At 1, lasting bytes as many as the
    /// original's peak count as much as all the work that is allowed.
    pub lasting_weights: &'static [f64],
}

impl Habits {
    /// What each form starts from.
    pub(super) const USUAL: Self = Self {
        extra_work: 0.05,
        slices_copy: true,
        exhaustive: false,
        most_depth: 3,
        lasting_share: 0.25,
        lasting_weights: &[1.0],
    };
}

/// One way to run a region.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Offer {
    pub pieces: i64,
    /// The most units that one piece yields.
    pub length: i64,
    /// Which of its ways this is, for the form's own use.
    pub style: u32,
    /// How often the file spells out a piece's nodes: once, if they are a loop's body.
    pub copies: i64,
    /// Whether its slices of its inputs take memory of their own.
    pub slices_copy: bool,
    /// The bytes that are live beside a piece, and the piece's own.
    pub beside: u64,
    pub piece: u64,
    /// The peak of joining the pieces.
    pub join: u64,
    /// Added work, in the unit of [`Form::work`].
    pub work: f64,
    /// Memory that the added nodes take for as long as the model is loaded.
    pub lasting: u64,
}

impl Offer {
    pub(crate) fn is_looped(&self) -> bool {
        self.copies == 1
    }
}

/// A region that is to run in pieces.
#[derive(Clone, Debug)]
pub(crate) struct Choice {
    pub seed: Seed,
    /// Its first step.
    pub first: usize,
    pub offer: Offer,
    /// The regions of each piece, in order.
    pub inner: Arc<[Choice]>,
}

impl Choice {
    pub(crate) fn region(&self, source: &Source, body: &Body) -> Result<Region> {
        Region::grown_to(source, body, self.seed, self.first).ok_or_else(|| err!(Graph, "a region does not grow again"))
    }
}

pub(crate) trait Form {
    fn habits(&self) -> Habits;

    /// The work of running a body whole.
    fn work(&self, body: &Body) -> f64;

    /// Whether the runtime computes an elementwise node within the kernel of the node that makes its operand.
    fn fuses_into(&self, _source: &Source, _maker: NodeId) -> bool {
        false
    }

    fn offers(&self, source: &Source, body: &Body, region: &Region, usage: &Usage) -> Vec<Offer>;

    /// Lists the top level's nodes anew, with these regions in pieces.
    fn rewrite(&self, source: &Source, body: &Body, choices: &[Choice], revision: &mut Revision) -> Result<()>;
}
