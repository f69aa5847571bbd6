//! A residue: an integer mod 2^p - 1, in the form that every engine and every file shares.

/// The largest exponent that can be tested: the last prime below 2^32.
pub(crate) const MAX_EXPONENT: u32 = 4_294_967_291;

/// An integer from 0 to 2^p - 2. The all-ones value 2^p - 1 is always stored as zero.
#[derive(Clone, PartialEq, Eq)]
pub(crate) struct Residue {
    exponent: u32,
    /// The value in exactly ceil(p / 64) limbs, lowest first, with no bit set at or above bit p.
    limbs: Vec<u64>,
}

impl Residue {
    /// `None` unless there are ceil(p / 64) limbs and their value is below 2^p.
    pub(crate) fn from_limbs(exponent: u32, mut limbs: Vec<u64>) -> Option<Self> {
        let top_mask = u64::MAX >> (exponent.wrapping_neg() % 64);
        let (&top, rest) = limbs.split_last()?;
        if limbs.len() != limb_count(exponent) || top > top_mask {
            return None;
        }
        if top == top_mask && rest.iter().all(|&limb| limb == u64::MAX) {
            limbs.fill(0);
        }
        Some(Self { exponent, limbs })
    }

    /// Parses a residue as savefiles store it: ceil(p / 32) little-endian words of 4 bytes.
    pub(crate) fn from_word_form(exponent: u32, bytes: &[u8]) -> Option<Self> {
        Self::from_bytes(exponent, bytes, word_form_size(exponent))
    }

    /// Parses the form used by proofs, certifications and hashes: ceil(p / 8) little-endian bytes.
    pub(crate) fn from_byte_form(exponent: u32, bytes: &[u8]) -> Option<Self> {
        Self::from_bytes(exponent, bytes, byte_form_size(exponent))
    }

    pub(crate) fn to_word_form(&self) -> Vec<u8> {
        self.to_bytes(word_form_size(self.exponent))
    }

    pub(crate) fn to_byte_form(&self) -> Vec<u8> {
        self.to_bytes(byte_form_size(self.exponent))
    }

    fn from_bytes(exponent: u32, bytes: &[u8], size: usize) -> Option<Self> {
        if bytes.len() != size {
            return None;
        }
        let (whole, rest) = bytes.as_chunks();
        let top = rest.iter().rev().map(|&byte| u64::from(byte)).reduce(|top, low| top << 8 | low);
        let limbs = whole.iter().map(|&chunk| u64::from_le_bytes(chunk)).chain(top);
        Self::from_limbs(exponent, limbs.collect())
    }

    fn to_bytes(&self, size: usize) -> Vec<u8> {
        let mut bytes: Vec<u8> = self.limbs.iter().flat_map(|limb| limb.to_le_bytes()).collect();
        bytes.truncate(size);
        bytes
    }

    pub(crate) fn from_u64(exponent: u32, value: u64) -> Self {
        let mut limbs = vec![0; limb_count(exponent)];
        limbs[0] = if exponent <= 64 { value % (u64::MAX >> (64 - exponent)) } else { value };
        Self { exponent, limbs }
    }

    /// A uniformly random residue, the same for the same seed.
    pub(crate) fn random(exponent: u32, seed: u64) -> Self {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut limbs: Vec<u64> = (0..limb_count(exponent)).map(|_| random.u64(..)).collect();
        limbs[limb_count(exponent) - 1] >>= exponent.wrapping_neg() % 64;
        Self::from_limbs(exponent, limbs).expect("the top limb was cut to size")
    }

    pub(crate) fn exponent(&self) -> u32 {
        self.exponent
    }

    pub(crate) fn limbs(&self) -> &[u64] {
        &self.limbs
    }

    pub(crate) fn res64(&self) -> u64 {
        self.limbs[0]
    }

    pub(crate) fn is_zero(&self) -> bool {
        self.limbs.iter().all(|&limb| limb == 0)
    }
}

impl std::fmt::Debug for Residue {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "…{:016x} mod M{}", self.res64(), self.exponent)
    }
}

fn limb_count(exponent: u32) -> usize {
    exponent.div_ceil(64) as usize
}

pub(crate) fn byte_form_size(exponent: u32) -> usize {
    exponent.div_ceil(8) as usize
}

pub(crate) fn word_form_size(exponent: u32) -> usize {
    4 * exponent.div_ceil(32) as usize
}
