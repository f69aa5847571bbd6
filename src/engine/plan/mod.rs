//! A plan holds every choice that is made before the kernels of a transform (FFT or NTT) are built.
//! This file also applies the user's `--define`s to a plan.

pub(crate) mod candidates;
pub(crate) mod chips;
mod cost;
pub(crate) mod field;
mod l2_hints;
pub(crate) mod lengths;
mod limits;
pub(crate) mod search;
pub(crate) mod shape;
#[cfg(test)]
pub(crate) mod tests;

use std::fmt;

pub(crate) use self::chips::Doubles;
pub(crate) use self::field::Field;
use self::l2_hints::{L2Hints, WHOLE_MATRIX};
pub(crate) use self::limits::Limits;
use self::shape::{MOST_RADIX, Shape};
use crate::engine::{Error, Result};

/// The length of a run: the consecutive words through which one thread propagates a carry. See
/// `cl/carry_words.cl`.
pub(crate) const RUN: u32 = 4;

const SHAPING_DEFINES: [&str; 8] =
    ["ROWS", "MIDDLE", "COLUMNS", "HANDOVER", "FUSED", "NARROW_CARRY", "KEPT", "LOOK_AHEAD"];
const FARTHEST_LOOK_AHEAD: u32 = 4096;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Plan {
    pub(crate) exponent: u32,
    pub(crate) field: Field,
    pub(crate) rows: Shape,
    /// The radix of the middle pass, or 1 for none.
    pub(crate) middle: u32,
    /// The shape of the column pass, in which a group takes one component of the field.
    pub(crate) columns: Shape,
    /// Whether each group of the row pass waits for the carries of the group before it, which saves
    /// two launches per squaring. See `cl/carry_handover.cl`.
    pub(crate) handover: bool,
    /// Whether one launch does both passes of many squarings. See `cl/kernel_fused.cl`.
    pub(crate) fused: bool,
    /// Overrides [`Self::has_narrow_carries`], from `--define NARROW_CARRY`.
    pub(crate) narrow_carries: Option<bool>,
    pub(crate) hints: L2Hints,
}

impl Plan {
    /// Whether a `--define` fixes part of the plan, which rules out a search.
    pub(crate) fn is_shaped_by(defines: &[(String, String)]) -> bool {
        defines.iter().any(|(name, _)| SHAPING_DEFINES.contains(&name.as_str()))
    }

    /// Whether the plan consumes the `--define` of this name, so that the compiler need not get it.
    pub(crate) fn takes_define(name: &str) -> bool {
        name == "FIELD" || SHAPING_DEFINES.contains(&name)
    }

    /// This plan, changed as the user's `--define`s ask. Those not in `SHAPING_DEFINES` are
    /// ignored.
    pub(crate) fn adjusted(
        mut self,
        defines: &[(String, String)],
        limits: &Limits,
    ) -> Result<Self> {
        let (length, field) = (self.length(), self.field);
        let is_given = |wanted| defines.iter().any(|(name, _)| name == wanted);
        if is_given("ROWS") && is_given("COLUMNS") {
            // The first guess's middle pass suited other shapes. `MIDDLE` may still ask for one.
            self.middle = 1;
        }
        for (name, value) in defines {
            let refusal = |need: &str| Error::Unsupported(format!("{name}={value}: {need}"));
            let shape = |element_bytes| {
                Shape::parse(value, element_bytes, limits)
                    .ok_or_else(|| refusal("give a shape that the device can run, like 15x16x8"))
            };
            let flag = || match value.as_str() {
                "0" | "1" => Ok(value == "1"),
                _ => Err(refusal("give 0 or 1")),
            };
            let number = |least: u32, most: u32| {
                let number = value.parse().ok().filter(|number| (least..=most).contains(number));
                number.ok_or_else(|| refusal(&format!("give {least} to {most}")))
            };
            match name.as_str() {
                "ROWS" => self.rows = shape(field.element_bytes())?,
                "COLUMNS" => self.columns = shape(field.part_bytes())?,
                "MIDDLE" => self.middle = number(1, MOST_RADIX)?,
                "KEPT" => self.hints.kept = number(0, WHOLE_MATRIX)?,
                "LOOK_AHEAD" => self.hints.look_ahead = number(0, FARTHEST_LOOK_AHEAD)?,
                "HANDOVER" => self.handover = flag()?,
                "FUSED" => self.fused = flag()?,
                "NARROW_CARRY" => self.narrow_carries = Some(flag()?),
                _ => {}
            }
            if self.hints != L2Hints::NONE && limits.steerable_cache_bytes.is_none() {
                return Err(refusal("cache hints need an H100 or H200, and inline assembly"));
            }
            if self.hints != L2Hints::NONE && !field.needs_fp64() {
                return Err(refusal("cache hints are for FP64"));
            }
        }
        if let Some(need) = self.obstacle_to_fusing(limits).filter(|_| self.fused) {
            if is_given("FUSED") {
                return Err(Error::Unsupported(format!("FUSED=1: fused passes need {need}")));
            }
            self.fused = false;
        }
        let is_length = 2 * u64::from(self.width()) * u64::from(self.height()) == u64::from(length);
        let flaw = if is_length { self.flaw() } else { Some("they do not make the length") };
        match flaw {
            None => Ok(self),
            Some(flaw) => Err(Error::Unsupported(format!(
                "rows of {}, a middle of {} and columns of {} will not do for {length} words: {flaw}",
                self.rows, self.middle, self.columns
            ))),
        }
    }

    /// The `--define`s with which [`Self::adjusted`] turns any plan of this field and length into
    /// this plan.
    pub(crate) fn defines(&self) -> Vec<(String, String)> {
        let defines = [
            ("ROWS", format!("{:#}", self.rows)),
            ("MIDDLE", self.middle.to_string()),
            ("COLUMNS", format!("{:#}", self.columns)),
            ("HANDOVER", u8::from(self.handover).to_string()),
            ("FUSED", u8::from(self.fused).to_string()),
            ("KEPT", self.hints.kept.to_string()),
            ("LOOK_AHEAD", self.hints.look_ahead.to_string()),
        ];
        defines.map(|(name, value)| (name.into(), value)).into()
    }

    /// Whether the field and the length are the same.
    pub(crate) fn has_transform_of(&self, other: &Self) -> bool {
        (self.field, self.length()) == (other.field, other.length())
    }

    /// Whether timing this plan would show nothing new: its row shape, column shape and cache hints
    /// have each been tried, perhaps in three different plans that otherwise match it. The three
    /// affect the time independently.
    pub(crate) fn is_covered_by(&self, tried: &[Self]) -> bool {
        let frame =
            |plan: &Self| (plan.field, plan.length(), plan.middle, plan.handover, plan.fused);
        let alike = || tried.iter().filter(|other| frame(other) == frame(self));
        alike().any(|other| other.rows == self.rows)
            && alike().any(|other| other.columns == self.columns)
            && alike().any(|other| other.hints == self.hints)
    }

    /// Why the kernels cannot run this plan, if they cannot.
    pub(crate) fn flaw(&self) -> Option<&'static str> {
        if ![4, 8, 16].contains(&self.rows.last_radix()) {
            Some("the rows must end in 4, 8 or 16")
        } else if self.rows.has_rounds() {
            Some("the rows need a thread for each block of their last stage")
        } else if !self.field.needs_fp64()
            && self.rows.max_radix().max(self.columns.max_radix()) > 18
        {
            // See `needs_reducing` in `cl/fft_butterfly.cl`.
            Some("radices above 18 are for FP64")
        } else if !self.field.needs_fp64() && !self.columns.stride(0).is_multiple_of(4) {
            // See `INTERLEAVED_PAIRS` in `cl/matrix_layout.cl`.
            Some("the columns' radices after the first must make a multiple of 4")
        } else {
            None
        }
    }

    /// What this plan or the device lacks for [`Self::fused`], if anything.
    fn obstacle_to_fusing(&self, limits: &Limits) -> Option<&'static str> {
        let Self { rows, columns, .. } = self;
        if !limits.may_fuse {
            Some("an NVIDIA GPU with fast FP64, from Volta on, and inline assembly")
        } else if !self.field.needs_fp64() || !self.handover || self.middle > 1 {
            Some("FP64, HANDOVER=1 and no middle pass")
        } else if (rows.threads, rows.registers) != (columns.threads, columns.registers) {
            Some("rows and columns with the same threads and registers")
        } else {
            None
        }
    }

    /// This plan with fused passes if `wanted`, and if it can have them.
    pub(crate) fn fusing(self, wanted: bool, limits: &Limits) -> Self {
        Self { fused: wanted && self.obstacle_to_fusing(limits).is_none(), ..self }
    }

    /// The plan to fall back on if waits between groups fail: without fused passes or, if it has
    /// none, without the handover. `None` if the plan has no waits.
    pub(crate) fn with_fewer_waits(self) -> Option<Self> {
        self.handover.then_some(Self { handover: self.fused, fused: false, ..self })
    }

    /// What a plan from [`Self::with_fewer_waits`] goes without, for the log.
    pub(crate) fn dropped_waits(&self) -> &'static str {
        if self.handover { "fused passes" } else { "waits between work-groups" }
    }

    pub(crate) fn width(&self) -> u32 {
        self.rows.line()
    }

    pub(crate) fn height(&self) -> u32 {
        self.middle * self.columns.line()
    }

    /// The transform length in words.
    pub(crate) fn length(&self) -> u32 {
        2 * self.width() * self.height()
    }

    pub(crate) fn row_pairs(&self) -> u32 {
        self.height() / 2
    }

    /// How many tiles a pair of rows has. A tile is the pair's four elements in the columns m and
    /// width - m. See `cl/matrix_layout.cl`.
    pub(crate) fn tiles(&self) -> u32 {
        self.width() / 2 + 1
    }

    /// The distance in the matrix, in elements, from one pair of rows to the next.
    pub(crate) fn pitch(&self) -> u32 {
        4 * self.tiles().next_multiple_of(4)
    }

    /// The number of elements in the matrix, with padding. A multiplicand is the same size.
    pub(crate) fn places(&self) -> u32 {
        self.row_pairs() * self.pitch()
    }

    pub(crate) fn matrix_bytes(&self) -> u64 {
        u64::from(self.places()) * u64::from(self.field.element_bytes())
    }

    pub(crate) fn register_bytes(&self) -> u64 {
        u64::from(self.length()) * u64::from(self.field.word_bytes())
    }

    /// The number of work-groups that the column pass has for each component.
    pub(crate) fn column_groups(&self) -> u32 {
        self.middle * self.tiles()
    }

    pub(crate) fn primes(&self) -> Vec<u32> {
        self.field.primes(self.length()).expect("a plan has one of its field's lengths")
    }

    /// Word j starts at bit j * p / length, rounded up. Its phase is what the rounding adds, times
    /// the length, and its weight is 2^(phase / length). See `cl/carry_words.cl`.
    pub(crate) fn phase(&self, word: u32) -> u32 {
        let length = u64::from(self.length());
        (u64::from(word) * (length - u64::from(self.exponent) % length) % length) as u32
    }

    fn bits_per_word(&self) -> f64 {
        f64::from(self.exponent) / f64::from(self.length())
    }

    /// log2 of the largest standard deviation of a carry.
    ///
    /// With b bits a word, a word has the variance 4^b / 12, and its weight (1 to 2) raises that to
    /// 0.18 * 4^b on average. With N words, each word of a square is a sum of N products, which are
    /// equal in pairs. A carry is that sum divided by 2^b or more.
    fn carry_bits(&self) -> f64 {
        self.bits_per_word() + (0.18 * (2.0 * f64::from(self.length())).sqrt()).log2()
    }

    /// Whether plain and tripled steps get row kernels of their own, besides the general one. With
    /// primes, the extra kernels would gain little and take many seconds to build.
    pub(crate) fn has_specialised_carries(&self) -> bool {
        self.field.needs_fp64()
    }

    /// Whether groups pass carries to each other in 32 bits instead of 64. By default they do if
    /// 2^31 is at least 9.5 standard deviations of a carry. At most one carry in 10^20 then
    /// overflows, and the round-off check or the Gerbicz check catches that.
    pub(crate) fn has_narrow_carries(&self) -> bool {
        self.has_specialised_carries()
            && self.narrow_carries.unwrap_or(self.carry_bits() + 9.5f64.log2() <= 31.0)
    }

    /// How many words a carry must propagate through until what is left of it is at most a
    /// sixteenth of a word's range.
    pub(crate) fn carry_reach(&self) -> u32 {
        let word_bits = f64::from(self.exponent / self.length());
        (((self.carry_bits() + 4.0) / word_bits).ceil() as u32 - 1).clamp(1, RUN - 1)
    }
}

/// `{:#}` prints the shapes in full, and the cache hints.
impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { field, rows, middle, columns, .. } = self;
        let (length, bits) = (lengths::name(self.length()), self.bits_per_word());
        write!(f, "{field}, {length} words of {bits:.2} bits (rows ")?;
        rows.fmt(f)?;
        if *middle > 1 {
            write!(f, ", middle {middle}")?;
        }
        write!(f, ", columns ")?;
        columns.fmt(f)?;
        if f.alternate() {
            self.hints.fmt(f)?;
        }
        f.write_str(match (self.handover, self.fused) {
            (true, true) => ", fused)",
            (true, false) => ")",
            (false, _) => ", no waits)",
        })
    }
}
