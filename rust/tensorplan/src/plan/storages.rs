//! The storages of a block, with the job that they are for.

use super::Job;
use crate::ir::BlockId;

pub(super) struct Storages<'a> {
    pub job: Job<'a>,
    inner: crate::alias::Storages<'a>,
}

impl<'a> Storages<'a> {
    pub(super) fn new(job: Job<'a>, id: BlockId) -> Self {
        Self { job, inner: crate::alias::Storages::new(job.analysis, id) }
    }
}

impl<'a> std::ops::Deref for Storages<'a> {
    type Target = crate::alias::Storages<'a>;
    fn deref(&self) -> &Self::Target {
        &self.inner
    }
}
