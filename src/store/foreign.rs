//! The names of the savefiles of Prime95, Mlucas and PrMers, which we cannot resume.

use std::collections::BTreeSet;
use std::path::Path;
use std::{fmt, io};

use super::progress_stub::is_prmers_stub;

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
pub(crate) struct Savefile {
    pub(crate) exponent: u32,
    pub(crate) program: &'static str,
    pub(crate) name: String,
}

impl fmt::Display for Savefile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}'s {}", self.program, self.name)
    }
}

/// The savefiles of Prime95, Mlucas and PrMers in the work folder that are for these exponents.
pub(crate) fn unread_savefiles(
    work_folder: &Path,
    exponents: impl IntoIterator<Item = u32>,
) -> io::Result<BTreeSet<Savefile>> {
    let (names, mut found) = (super::durable::names_in(work_folder)?, BTreeSet::new());
    for exponent in exponents {
        let (decimal, short) = (exponent.to_string(), prime95_number(exponent));
        for name in &names {
            let program = match (is_prime95(name, &short), is_mlucas(name, &decimal)) {
                (true, true) => "Prime95 or Mlucas",
                (true, false) => "Prime95",
                (false, true) => "Mlucas",
                _ if is_prmers(name, &decimal) && !is_prmers_stub(&work_folder.join(name)) => {
                    "PrMers"
                }
                _ => continue,
            };
            found.insert(Savefile { exponent, program, name: name.clone() });
        }
    }
    Ok(found)
}

/// The exponent as Prime95 writes it in a savefile's name. From 10 to 80 million it is shortened to
/// 7 characters: the last six digits, and a letter whose value and position encode the millions.
fn prime95_number(exponent: u32) -> String {
    let (millions, mut text) = (exponent / 1_000_000, format!("{:06}", exponent % 1_000_000));
    let (place, first, lowest) = match millions {
        0..10 | 80.. => return format!("{exponent:07}"),
        10..35 => (0, b'A', 10),
        35..61 => (1, b'A', 35),
        61..80 => (2, b'B', 61),
    };
    text.insert(place, char::from(first + (millions - lowest) as u8));
    text
}

/// Whether `name` is a Prime95 savefile. Its first letter is `p` for PRP and LL, `m` for P-1 or `c`
/// for CERT. Backups end in `.bu` or `.bu2`, and interim files in a number.
fn is_prime95(name: &str, number: &str) -> bool {
    let (stem, end) = name.split_once('.').unwrap_or((name, ""));
    stem.strip_prefix(['p', 'm', 'c']) == Some(number) && is_digits(end.trim_start_matches("bu"))
}

/// Whether `name` is an Mlucas savefile: `p<exponent>`, or its backup `q<exponent>`. P-1 files end
/// in `.s1` or `.s2`, and interim files in `.10M` and so on.
fn is_mlucas(name: &str, number: &str) -> bool {
    let (stem, end) = name.split_once('.').unwrap_or((name, ""));
    stem.strip_prefix(['p', 'q']) == Some(number)
        && (["", "s1", "s2", "G"].contains(&end) || end.strip_suffix('M').is_some_and(is_digits))
}

/// Whether `name` is a PrMers savefile: `m_<p>.ckpt` with a prefix for the work type, or
/// `<p><work type>.mers` from PrMers's first back end.
fn is_prmers(name: &str, number: &str) -> bool {
    let Some((stem, end)) = name.split_once('.') else { return false };
    match end {
        "ckpt" | "ckpt.old" => (stem.strip_suffix(number).and_then(|rest| rest.strip_suffix("m_")))
            .is_some_and(|work| {
                work.is_empty() || work.starts_with("llsafe") || work.starts_with("pm1_")
            }),
        "mers" => stem.strip_prefix(number).is_some_and(|work| {
            ["prp", "ll"].contains(&work) || work.strip_prefix("pm1").is_some_and(is_digits)
        }),
        _ => false,
    }
}

fn is_digits(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_digit())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn prime95_shortens_exponents_below_80_million() {
        for (exponent, number) in [
            (9697, "0009697"),
            (9_999_991, "9999991"),
            (13_466_917, "D466917"),
            (34_999_969, "Y999969"),
            (43_112_609, "1I12609"),
            (61_000_001, "00B0001"),
            (77_232_917, "23R2917"),
            (82_589_933, "82589933"),
        ] {
            assert_eq!(prime95_number(exponent), number);
        }
    }
}
