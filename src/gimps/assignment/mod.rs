//! Parses one worktodo line, an assignment: `[bounds;]Keyword=[AID,][FFT2=length,]fields`.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::text::{GARBLED, excerpt, trim, unquoted};
use super::{Factors, Hundredths, Pm1Params, Task, Work};

const MAX_LINE_BYTES: usize = 65_536;
/// The quotation marks accepted around known factors, including word processors' curly ones.
const QUOTES: [char; 6] = ['"', '“', '”', '\'', '‘', '’'];
/// How many primality tests finding a factor would save, for work lines that do not say: one figure
/// for a first test, and one for a double check. Both are Prime95's.
const FIRST_TEST: &str = "1.3";
const DOUBLE_CHECK: &str = "1";
const PMINUS1_SHAPE: InvalidLine =
    InvalidLine::Shape(r#"k,b,n,c,B1,B2[,bits[,B2start]][,"factors"]"#);

/// PrimeNet's assignment id: 32 hex digits, kept in upper case.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Aid(String);

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Assignment {
    pub(crate) task: Task,
    pub(crate) aid: Option<Aid>,
    /// Set if the line asks for P-1 factoring before its primality test: the line "owes" that P-1.
    pub(crate) owed: Option<Pm1Params>,
}

/// Why a line cannot be run.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum InvalidLine {
    #[error("the line is longer than the limit of {MAX_LINE_BYTES} bytes")]
    TooLong,
    #[error("{GARBLED}")]
    Garbled,
    #[error("it is neither a comment nor a work line such as PRP=1,2,136279841,-1")]
    NotWork,
    #[error("a bare exponent is PRP to GpuOwl and LL to Mlucas: write PRP={0} or Test={0}")]
    BareExponent(u32),
    #[error(
        "the work type {0:?} is not supported; PRP, PRPDC, Test, DoubleCheck, AdvancedTest, Cert, \
         Pminus1 and Pfactor are"
    )]
    Keyword(String),
    #[error("the assignment id {0:?} is not 32 hex digits, N/A or 0")]
    Aid(String),
    #[error("the fields should be {0}")]
    Shape(&'static str),
    #[error("{name} is {text:?}, which is not {expected}")]
    Field { name: &'static str, text: String, expected: &'static str },
    #[error("k,b,n,c is not 1,2,n,-1, so this is not a Mersenne number")]
    NotMersenne,
    #[error("only a PRP test or P-1 can take known factors")]
    KnownFactors,
    #[error("the known factors should come last, inside one pair of quotes")]
    Quotes,
    #[error("PRP base {0} is not supported; base 3 is")]
    Base(u32),
}

impl Aid {
    pub(crate) fn new(text: &str) -> Option<Self> {
        let is_valid = text.len() == 32 && text.bytes().all(|byte| byte.is_ascii_hexdigit());
        is_valid.then(|| Self(text.to_ascii_uppercase()))
    }
}

impl Assignment {
    /// Parses a work line. `None` for a blank line, a comment or a heading such as `[Worker #1]`.
    pub(super) fn parse(line: &str) -> Option<Result<Self, InvalidLine>> {
        let line = without_comment(line);
        if line.is_empty() || line.starts_with('[') {
            None
        } else if line.len() > MAX_LINE_BYTES {
            Some(Err(InvalidLine::TooLong))
        } else {
            let (bounds, work) = split_bounds(unquoted(line));
            Some(Self::parse_work(work).and_then(|line| line.with_bounds(bounds)))
        }
    }

    /// Whether this line's result would also complete `other`: the task is the same, and `other`
    /// has the same assignment id or none.
    pub(crate) fn covers(&self, other: &Self) -> bool {
        self.task == other.task && (other.aid.is_none() || other.aid == self.aid)
    }

    /// The P-1 that must run before this line's test, if any, as a task of its own.
    pub(crate) fn owed_task(&self) -> Option<Task> {
        let factors = match &self.task.work {
            Work::Prp { factors, .. } => factors.clone(),
            _ => Factors::default(),
        };
        let work = Work::Pm1 { params: self.owed?, factors };
        Some(Task { exponent: self.task.exponent, work })
    }

    /// The line's tasks in the order they run: any P-1 that is owed, then the line's own task.
    pub(crate) fn tasks(&self) -> impl Iterator<Item = Task> {
        self.owed_task().into_iter().chain([self.task.clone()])
    }

    /// Fills in P-1 bounds from the line's `B1=n,B2=n` prefix. Bounds in the line's fields win.
    fn with_bounds(mut self, prefix: &str) -> Result<Self, InvalidLine> {
        let params = match (&mut self.task.work, &mut self.owed) {
            (Work::Pm1 { params, .. }, _) | (_, Some(params)) => params,
            _ => return Ok(self),
        };
        for part in prefix.split(',').map(trim).filter(|part| !part.is_empty()) {
            match part.split_once('=').map(|(_, value)| trim(value)) {
                // A B1 of 0 leaves the choice to the program, as in GpuOwl.
                Some(b1) if has_key(part, &["B1"]) => {
                    params.b1 = params.b1.or(Some(bound("B1", b1)?).filter(|&b1| b1 > 0))
                }
                Some(b2) if has_key(part, &["B2"]) => {
                    params.b2 = params.b2.or(Some(bound("B2", b2)?))
                }
                _ => return Err(bad_field("a bound", part, "B1=n or B2=n")),
            }
        }
        Ok(self)
    }

    fn parse_work(line: &str) -> Result<Self, InvalidLine> {
        let Some((keyword, rest)) = line.split_once('=') else {
            return Err(line.parse().map_or(InvalidLine::NotWork, InvalidLine::BareExponent));
        };
        let read_fields: fn(&[&str], Vec<String>) -> Fields =
            match trim(keyword).to_ascii_lowercase().as_str() {
                "prp" | "prpdc" => prp_fields,
                "test" | "advancedtest" => |fields, factors| ll_fields(fields, factors, FIRST_TEST),
                "doublecheck" => |fields, factors| ll_fields(fields, factors, DOUBLE_CHECK),
                "cert" => cert_fields,
                "pminus1" => pminus1_fields,
                "pfactor" => pfactor_fields,
                _ => return Err(InvalidLine::Keyword(excerpt(trim(keyword)))),
            };
        let (rest, factors) = split_factors(rest)?;
        let mut fields: Vec<&str> = rest.split(',').map(trim).collect();
        while fields.pop_if(|field| field.is_empty()).is_some() {}
        fields.retain(|field| !is_hint(field));
        let (aid, fields) = split_aid(&fields)?;
        let (task, owed) = read_fields(fields, factors)?;
        Ok(Self { task, aid, owed })
    }
}

/// The byte range of the field that asks for P-1 before the test, and the value that marks P-1 as
/// done. That value is tried in each numeric field until it clears `owed` and changes nothing else.
pub(super) fn owed_field(line: &str) -> Option<(Range<usize>, &'static str)> {
    let owing = Assignment::parse(line)?.ok().filter(|line| line.owed.is_some())?;
    let done = if owing.task.work == Work::Ll { "1" } else { "0" };
    let settled = Some(Ok(Assignment { owed: None, ..owing }));
    let is_numeric = |c: char| c.is_ascii_digit() || ".eE+-".contains(c);
    let numbers = line.match_indices(',').filter_map(|(comma, _)| {
        let start = comma + line[comma..].find(is_numeric)?;
        Some(start..line.len() - line[start..].trim_start_matches(is_numeric).len())
    });
    let mut changes = numbers.map(|number| (number, done));
    changes.find(|(at, _)| {
        Assignment::parse(&[&line[..at.start], done, &line[at.end..]].concat()) == settled
    })
}

pub(super) fn without_comment(line: &str) -> &str {
    let line = line.split_once('#').map_or(line, |(before, _)| before);
    let line = line.split_once("//").map_or(line, |(before, _)| before);
    let line = line.split_once(r"\\").map_or(line, |(before, _)| before);
    // A semicolon starts a comment too, unless it ends a `B1=n,B2=n;` prefix.
    let bounds_size = line.len() - split_bounds(line.trim_start().trim_start_matches('"')).1.len();
    trim(line[bounds_size..].find(';').map_or(line, |at| &line[..bounds_size + at]))
}

/// Splits a line into its `B1=n,B2=n;` prefix, which is empty if absent, and the rest.
fn split_bounds(line: &str) -> (&str, &str) {
    match line.split_once(';') {
        Some((bounds, work)) if has_key(bounds, &["B1", "B2"]) && work.contains('=') => {
            (bounds, work)
        }
        _ => ("", line),
    }
}

/// Whether `field` is another program's FFT length hint, which we ignore: Prime95's `FFT2=4M`, or
/// CUDALucas's bare `4096K`.
fn is_hint(field: &str) -> bool {
    let length = field.strip_suffix(['K', 'k', 'M', 'm']);
    has_key(field, &["FFT", "FFT2", "EXT"]) || length.is_some_and(|n| n.parse::<u16>().is_ok())
}

fn has_key(text: &str, keys: &[&str]) -> bool {
    let key = text.split_once('=').map(|(key, _)| trim(key));
    key.is_some_and(|key| keys.iter().any(|known| key.eq_ignore_ascii_case(known)))
}

fn split_aid<'a>(fields: &'a [&'a str]) -> Result<(Option<Aid>, &'a [&'a str]), InvalidLine> {
    let [first, rest @ ..] = fields else { return Ok((None, fields)) };
    if let Some(aid) = Aid::new(first) {
        Ok((Some(aid), rest))
    } else if matches!(*first, "" | "0" | "AID") || first.eq_ignore_ascii_case("N/A") {
        Ok((None, rest))
    } else if rest.is_empty() || first.parse::<u64>().is_ok() {
        Ok((None, fields))
    } else {
        Err(InvalidLine::Aid(excerpt(first)))
    }
}

/// Splits `text` into the fields before the quoted known factors, and those factors. A list with no
/// closing quote is refused, since it may have been truncated.
fn split_factors(text: &str) -> Result<(&str, Vec<String>), InvalidLine> {
    let Some((fields, quoted)) = text.split_once(QUOTES) else { return Ok((text, Vec::new())) };
    let (list, after) = quoted.rsplit_once(QUOTES).ok_or(InvalidLine::Quotes)?;
    if !after.split(',').all(|field| trim(field).is_empty()) {
        return Err(InvalidLine::Quotes);
    }
    let factor = |text: &str| match text.bytes().all(|byte| byte.is_ascii_digit()) {
        true => Ok(text.to_owned()),
        false => Err(bad_field("a known factor", text, "a whole number")),
    };
    // Extra quotes are dropped: spreadsheets double them, and some people quote each factor.
    let list = list.split(',').map(|text| trim(trim(text).trim_matches(QUOTES)));
    Ok((fields, list.filter(|text| !text.is_empty()).map(factor).collect::<Result<_, _>>()?))
}

/// A task, and the P-1 that is owed before it.
type Fields = Result<(Task, Option<Pm1Params>), InvalidLine>;

fn prp_fields(fields: &[&str], factors: Vec<String>) -> Fields {
    const SHAPE: InvalidLine =
        InvalidLine::Shape(r#"k,b,n,c[,bits,saved[,base,type]][,"factors"]"#);
    let (exponent, options) = split_number(fields).ok_or(SHAPE)??;
    if options.len() > 4 {
        return Err(SHAPE);
    }
    // Zero stands for the default in each optional field.
    let option = |index: usize| options.get(index).copied().unwrap_or("0");
    let params = pm1_params(option(0), option(1))?;
    let work = match integer("the base", option(2))? {
        0 | 3 => Work::prp(factors, integer("the residue type", option(3))?),
        base => return Err(InvalidLine::Base(base)),
    };
    Ok((Task { exponent, work }, params.tests_saved.map(|_| params)))
}

fn ll_fields(fields: &[&str], factors: Vec<String>, tests_saved: &str) -> Fields {
    const SHAPE: InvalidLine = InvalidLine::Shape("p[,bits[,pm1done]]");
    if !factors.is_empty() {
        return Err(InvalidLine::KnownFactors);
    }
    let (exponent, options) = split_number(fields).ok_or(SHAPE)??;
    let (bits, pm1_done) = match *options {
        [] => ("0", "1"),
        [bits] => (bits, "1"),
        [bits, pm1_done] => (bits, pm1_done),
        _ => return Err(SHAPE),
    };
    let task = Task { exponent, work: Work::Ll };
    let params = pm1_params(bits, tests_saved)?;
    match pm1_done {
        "0" | "1" => Ok((task, (pm1_done == "0").then_some(params))),
        _ => Err(bad_field("pm1done", pm1_done, "0 or 1")),
    }
}

fn cert_fields(fields: &[&str], factors: Vec<String>) -> Fields {
    match *fields {
        _ if !factors.is_empty() => Err(InvalidLine::KnownFactors),
        [k, b, n, c, squarings] => {
            let exponent = mersenne(k, b, n, c)?;
            let squarings = integer("the number of squarings", squarings)?;
            Ok((Task { exponent, work: Work::Cert { squarings } }, None))
        }
        _ => Err(InvalidLine::Shape("k,b,n,c,squarings")),
    }
}

/// Reads a `Pminus1` line. Its `B2start`, which says how far an earlier run took stage 2, is
/// ignored: we run all of stage 2, so that the bounds we report do not rest on that run.
fn pminus1_fields(fields: &[&str], factors: Vec<String>) -> Fields {
    let [k, b, n, c, b1, b2, ref options @ ..] = *fields else { return Err(PMINUS1_SHAPE) };
    let (bits, b2_start) = match *options {
        [] => ("0", "0"),
        // With no trial-factoring depth to give, Prime95 and AutoPrimeNet put B2start in its place.
        [b2_start] if are_bounds(b2_start, b2) => ("0", b2_start),
        [bits] => (bits, "0"),
        [bits, b2_start] => (bits, b2_start),
        _ => return Err(PMINUS1_SHAPE),
    };
    let exponent = mersenne(k, b, n, c)?;
    bound("B2start", b2_start)?;
    let (b1, b2) = (Some(bound("B1", b1)?), Some(bound("B2", b2)?));
    let params = Pm1Params { b1, b2, ..pm1_params(bits, "0")? };
    Ok((Task { exponent, work: Work::Pm1 { params, factors: Factors(factors) } }, None))
}

fn pfactor_fields(fields: &[&str], factors: Vec<String>) -> Fields {
    const SHAPE: InvalidLine = InvalidLine::Shape(r#"k,b,n,c[,bits[,saved]][,"factors"]"#);
    let (exponent, options) = split_number(fields).ok_or(SHAPE)??;
    let params = match *options {
        [] => Pm1Params::default(),
        [bits] => pm1_params(bits, "0")?,
        // Prime95's old form is p,bits,is_dc, where is_dc = 0 means a first test. is_dc = 1, a
        // double check, needs no arm of its own: it reads as one test saved.
        [bits, "0"] if fields.len() == 3 => pm1_params(bits, FIRST_TEST)?,
        // PrMers, another GIMPS program, writes B1 and B2 in these two fields.
        [b1, b2] if are_bounds(b1, if b2 == "0" { b1 } else { b2 }) => Pm1Params {
            b1: Some(bound("B1", b1)?),
            b2: Some(bound("B2", b2)?),
            ..Pm1Params::default()
        },
        [bits, saved] => pm1_params(bits, saved)?,
        _ => return Err(SHAPE),
    };
    Ok((Task { exponent, work: Work::Pm1 { params, factors: Factors(factors) } }, None))
}

/// Splits off the exponent, given as k,b,n,c (for k * b^n + c) or as a bare p, from the later
/// fields. Four or more fields mean k,b,n,c, since no form with a bare p has more than three.
fn split_number<'a>(fields: &'a [&'a str]) -> Option<Result<(u32, &'a [&'a str]), InvalidLine>> {
    let (exponent, rest) = match *fields {
        [k, b, n, c, ref rest @ ..] => (mersenne(k, b, n, c), rest),
        [] | ["1", _, ..] => return None,
        [p, ref rest @ ..] => (integer("the exponent", p), rest),
    };
    Some(exponent.map(|exponent| (exponent, rest)))
}

/// Whether two fields look like P-1 bounds: `lower` is at most `upper`, and is above 100, too large
/// to be a trial-factoring depth in bits.
fn are_bounds(lower: &str, upper: &str) -> bool {
    matches!((bound("", lower), bound("", upper)), (Ok(lower @ 101..), Ok(upper)) if lower <= upper)
}

/// Reads the two fields from which P-1's bounds are chosen.
fn pm1_params(bits: &str, tests_saved: &str) -> Result<Pm1Params, InvalidLine> {
    let depth = Hundredths::positive(decimal("the trial-factoring depth", bits)?);
    let tests_saved = Hundredths::positive(decimal("the number of tests saved", tests_saved)?);
    Ok(Pm1Params { depth, tests_saved, ..Pm1Params::default() })
}

/// The exponent n, provided that k * b^n + c is the Mersenne number 2^n - 1.
fn mersenne(k: &str, b: &str, n: &str, c: &str) -> Result<u32, InvalidLine> {
    match (k.parse(), b.parse(), c.strip_prefix(['-', '−', '–'])) {
        (Ok(1), Ok(2), Some("1")) => integer("the exponent", n),
        _ => Err(InvalidLine::NotMersenne),
    }
}

fn integer(name: &'static str, text: &str) -> Result<u32, InvalidLine> {
    text.parse().map_err(|_| bad_field(name, text, "a whole number below 2^32"))
}

/// Parses a P-1 bound. Prime95 reads bounds as floating-point numbers, so people write 1e6 too.
fn bound(name: &'static str, text: &str) -> Result<u64, InvalidLine> {
    let number = text.parse::<f64>().ok().filter(|number| *number >= 0.0 && number.fract() == 0.0);
    number.map(|number| number as u64).ok_or_else(|| bad_field(name, text, "a whole number"))
}

fn decimal(name: &'static str, text: &str) -> Result<f64, InvalidLine> {
    let number = text.parse().ok().filter(|number| (0.0..=100.0).contains(number));
    number.ok_or_else(|| bad_field(name, text, "a number from 0 to 100"))
}

fn bad_field(name: &'static str, text: &str, expected: &'static str) -> InvalidLine {
    InvalidLine::Field { name, text: excerpt(text), expected }
}

#[cfg(test)]
mod tests;
