//! A plan's hints for the L2 cache: what to keep and what to prefetch. See `cl/matrix_l2_hints.cl`.

use std::fmt;

use super::{Limits, Plan};

/// The whole matrix, in the sixteenths that [`L2Hints::kept`] counts.
pub(crate) const WHOLE_MATRIX: u32 = 16;
/// The longest rows with which it pays to keep part of the matrix in the L2 cache.
const LONGEST_KEPT_ROWS: u32 = 2048;
/// How many groups ahead to prefetch: a quarter of the groups that run at once. Twice or half this
/// distance does about as well.
const LOOK_AHEAD: u32 = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct L2Hints {
    /// How many sixteenths of the matrix to keep in the cache between passes, by marking the rest
    /// for early eviction. At 16, nothing is marked.
    pub(crate) kept: u32,
    /// Group g prefetches the rows or columns of group g + `look_ahead`. 0 means no prefetching.
    pub(crate) look_ahead: u32,
}

impl L2Hints {
    pub(crate) const NONE: Self = Self { kept: WHOLE_MATRIX, look_ahead: 0 };

    pub(crate) fn likeliest(plan: &Plan, limits: &Limits) -> Self {
        let Some(room) = limits.steerable_cache_bytes else { return Self::NONE };
        // The row pass keeps as many columns at one end of a row as at the other, so the number of
        // sixteenths is even.
        let kept = WHOLE_MATRIX.min(2 * (8 * room / plan.matrix_bytes()) as u32);
        let pays = plan.middle == 1 && plan.width() <= LONGEST_KEPT_ROWS;
        Self {
            kept: if pays { kept } else { WHOLE_MATRIX },
            look_ahead: if kept < WHOLE_MATRIX / 2 { LOOK_AHEAD } else { 0 },
        }
    }

    /// The hints that differ from `self` in either `kept` or `look_ahead`, for a search to try.
    pub(crate) fn neighbours(self, limits: &Limits) -> impl Iterator<Item = Self> {
        let mut kept = match self.kept {
            WHOLE_MATRIX => vec![2, 4],
            kept => vec![kept.saturating_sub(2), WHOLE_MATRIX.min(kept + 2), WHOLE_MATRIX],
        };
        kept.dedup();
        let look_ahead = if self.look_ahead == 0 { LOOK_AHEAD } else { 0 };
        let others = kept
            .into_iter()
            .map(move |kept| Self { kept, ..self })
            .chain([Self { look_ahead, ..self }]);
        limits.steerable_cache_bytes.map(|_| others).into_iter().flatten()
    }
}

/// Prints with a leading comma, to follow the plan's shapes.
impl fmt::Display for L2Hints {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if self.kept < WHOLE_MATRIX {
            write!(f, ", {}/{WHOLE_MATRIX} kept", self.kept)?;
        }
        if self.look_ahead > 0 {
            write!(f, ", {} ahead", self.look_ahead)?;
        }
        Ok(())
    }
}
