//! What a key's stack of versions means. Gets and scans both ask here.

use seekless_sstable::{Bytes, Kind, Seq, Stack, Version};

use super::Resolution;
use crate::Result;
use crate::environment::Clock;
use crate::version::{LiveTable, View};

/// Takes a key's versions one layer at a time, newest first, until they settle its value.
pub(super) struct Resolver<'a> {
    view: &'a View,
    clock: &'a dyn Clock,
    /// `None` if the caller only asks whether the key exists.
    value: Option<&'a mut Bytes>,
    /// Newest first.
    operands: Vec<Bytes>,
    resolution: Resolution,
}

impl<'a> Resolver<'a> {
    #[inline]
    pub fn new(view: &'a View, clock: &'a dyn Clock, value: Option<&'a mut Bytes>) -> Self {
        Self { view, clock, value, operands: Vec::new(), resolution: Resolution::default() }
    }

    /// Takes one layer's visible `versions`. `deleted_at` is the layer's newest visible range
    /// delete over the key, which hides the layer's older versions and all older layers.
    ///
    /// Returns whether the value is settled.
    #[inline]
    pub fn visit<'v>(
        &mut self,
        versions: impl Iterator<Item = Result<Version<'v>>>,
        deleted_at: Option<Seq>,
        origin: Option<&LiveTable>,
    ) -> Result<bool> {
        for version in versions {
            let version = version?;
            if deleted_at.is_some_and(|deleted_at| deleted_at > version.seq) {
                break;
            }
            match (version.kind, &mut self.value) {
                (Kind::Delete, _) => {}
                (Kind::Merge, None) => self.resolution.exists = true,
                (Kind::Merge, Some(_)) => {
                    let mut operand = Bytes::default();
                    self.view.tree.load(&version, origin, &mut operand)?;
                    self.operands.push(operand);
                    continue;
                }
                (Kind::Put, value) => {
                    self.resolution.expires_at = version.expires_at;
                    self.resolution.exists =
                        version.expires_at.is_none_or(|at| self.clock.now() < at);
                    if let (true, Some(value)) = (self.resolution.exists, value) {
                        self.view.tree.load(&version, origin, value)?;
                    }
                }
            }
            return Ok(true);
        }
        Ok(deleted_at.is_some())
    }

    #[inline]
    pub fn finish(mut self, key: &[u8]) -> Result<Resolution> {
        if !self.operands.is_empty() {
            self.merge(key)?;
        }
        Ok(self.resolution)
    }

    fn merge(&mut self, key: &[u8]) -> Result<()> {
        if let Some(value) = &mut self.value {
            let operands: Vec<&[u8]> = self.operands.iter().rev().map(|one| &one[..]).collect();
            let base = self.resolution.exists.then_some(&value[..]);
            **value = self.view.settings.operator()?.apply(key, base, &operands)?.into();
            self.resolution = Resolution {
                exists: true,
                expires_at: self.resolution.expires_at.filter(|_| self.resolution.exists),
                operands: operands.len(),
            };
        }
        Ok(())
    }
}

/// The versions of a row of `table` that were written through `seq`.
#[inline]
pub(super) fn visible<'a>(
    stack: Stack<'a>,
    table: &'a LiveTable,
    seq: Seq,
) -> impl Iterator<Item = Result<Version<'a>>> {
    let versions = stack.map(|version| version.map_err(|error| table.error(error)));
    versions.filter(move |version| !version.as_ref().is_ok_and(|version| version.seq > seq))
}
