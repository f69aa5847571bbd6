//! Moves a register's words between the host and the device.

use bytemuck::{cast_slice, cast_slice_mut};
use crossbeam_channel::{Receiver, Sender, bounded};

use super::passes::Words;
use super::words;
use crate::engine::Readback;
use crate::engine::plan::Plan;
use crate::opencl::{Context, Pinned, Queue, Result};
use crate::residue::Residue;

/// How many host buffers are kept for reuse. Two are needed, since a proof residue x is read back
/// together with 3x.
const SPARES_KEPT: usize = 2;

pub(super) struct Staging {
    exponent: u32,
    has_long_words: bool,
    pinned: Pinned<u64>,
    /// A channel through which a finished [`Readback`] hands back its buffer for reuse. Page faults
    /// make a new buffer much slower to fill, and the device idles while the host fills it.
    spares: (Sender<Vec<u64>>, Receiver<Vec<u64>>),
}

impl Staging {
    pub(super) fn new(context: &Context, plan: &Plan) -> Result<Self> {
        Ok(Self {
            exponent: plan.exponent,
            has_long_words: plan.field.word_bytes() == 8,
            pinned: context.pinned(plan.register_bytes() as usize / size_of::<u64>())?,
            spares: bounded(SPARES_KEPT),
        })
    }

    pub(super) fn load(
        &mut self,
        queue: &mut Queue,
        target: &Words,
        value: &Residue,
    ) -> Result<()> {
        match self.has_long_words {
            true => words::split::<i64>(value, cast_slice_mut(&mut self.pinned)),
            false => words::split::<i32>(value, cast_slice_mut(&mut self.pinned)),
        }
        queue.write(target, &self.pinned)
    }

    pub(super) fn read(&mut self, queue: &mut Queue, source: &Words) -> Result<Readback> {
        queue.read(source, &mut self.pinned)?;
        let mut bits = self.spares.1.try_recv().unwrap_or_default();
        self.pinned.clone_into(&mut bits);
        let Self { exponent, has_long_words, .. } = *self;
        let spares = self.spares.0.clone();
        Ok(Readback::new(move || {
            let value = match has_long_words {
                true => words::join::<i64>(exponent, cast_slice(&bits)),
                false => words::join::<i32>(exponent, cast_slice(&bits)),
            };
            let _ = spares.try_send(bits);
            value
        }))
    }
}
