//! The compile-time constants of an OpenCL program, written as `#define` lines.

use std::fmt;

/// Macros in the order they were first set. Displays as `#define` lines.
#[derive(Clone, Debug, Default)]
pub(crate) struct Defines(Vec<(String, String)>);

impl Defines {
    /// Defines `name`, replacing any value it had.
    pub(crate) fn set(&mut self, name: &str, value: impl Literal) -> &mut Self {
        let value = value.literal();
        match self.0.iter_mut().find(|(known, _)| known == name) {
            Some((_, old)) => *old = value,
            None => self.0.push((name.to_owned(), value)),
        }
        self
    }

    /// Sets all the macros of `other` too.
    pub(crate) fn extend(&mut self, other: &Self) {
        for (name, value) in &other.0 {
            self.set(name, value);
        }
    }

    /// The lines that replace any earlier values of the macros that `is_wanted` accepts.
    pub(super) fn redefining(&self, is_wanted: impl Fn(&str) -> bool) -> String {
        let wanted = Self(self.0.iter().filter(|(name, _)| is_wanted(name)).cloned().collect());
        let undefined: String =
            wanted.0.iter().map(|(name, _)| format!("#undef {name}\n")).collect();
        format!("{undefined}{wanted}")
    }
}

impl fmt::Display for Defines {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.iter().try_for_each(|(name, value)| {
            writeln!(f, "#define {name} {}", value.replace('\n', " \\\n"))
        })
    }
}

/// A value that can be written as an OpenCL C literal. A string is inserted verbatim, and a list
/// becomes a braced initialiser.
pub(crate) trait Literal {
    fn literal(&self) -> String;
}

/// Implements [`Literal`] as the value plus a suffix. `i32`, `u32` and `usize` get no suffix, so
/// that macros can paste them into names, and so that they do not turn signed arithmetic unsigned.
macro_rules! displayed_literals {
    ($($type:ty => $suffix:literal),*) => {$(
        impl Literal for $type {
            fn literal(&self) -> String {
                format!("{self}{}", $suffix)
            }
        }
    )*};
}
displayed_literals!(i32 => "", u32 => "", usize => "", i64 => "L", u64 => "UL", str => "", String => "");

impl Literal for bool {
    fn literal(&self) -> String {
        u8::from(*self).to_string()
    }
}

/// Writes a hexadecimal float, which is exact, so that no compiler can round the value.
impl Literal for f64 {
    fn literal(&self) -> String {
        assert!(self.is_finite(), "{self} has no literal");
        let sign = if self.is_sign_negative() { "-" } else { "" };
        let fraction = self.to_bits() & ((1 << 52) - 1);
        match (self.to_bits() >> 52) as i32 & 0x7ff {
            0 => format!("{sign}0x0.{fraction:013x}p-1022"),
            biased => format!("{sign}0x1.{fraction:013x}p{}", biased - 1023),
        }
    }
}

impl<T: Literal> Literal for [T] {
    fn literal(&self) -> String {
        format!("{{{}}}", self.iter().map(T::literal).collect::<Vec<_>>().join(", "))
    }
}

impl<T: Literal, const N: usize> Literal for [T; N] {
    fn literal(&self) -> String {
        self[..].literal()
    }
}

impl<T: Literal> Literal for Vec<T> {
    fn literal(&self) -> String {
        self[..].literal()
    }
}

impl<T: Literal + ?Sized> Literal for &T {
    fn literal(&self) -> String {
        T::literal(self)
    }
}
