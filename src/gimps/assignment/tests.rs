use proptest::prelude::*;
use proptest::sample::select;

use super::*;

const AID: &str = "0123456789ABCDEF0123456789ABCDEF";

fn parse(line: &str) -> Option<Result<Assignment, InvalidLine>> {
    Assignment::parse(&line.replace("<AID>", AID).replace("<aid>", &AID.to_lowercase()))
}

#[test]
fn reads_every_form_of_a_test() {
    let (prp, ll) = (&Work::prp(vec![], 1), &Work::Ll);
    let cofactor = &Work::prp(vec!["7".into(), "23".into()], 5);
    for (line, work, has_aid, owes_factoring) in [
        ("PRP=<AID>,1,2,1277,-1,78,0", prp, true, false),
        ("PRPDC=<AID>,1,2,1277,-1,78,0,3,1", prp, true, false),
        ("prp = <aid> , 1 , 2 , 1277 , -1 ,\t78.5 , 1.3 ", prp, true, true),
        ("PRP=N/A,1,2,1277,-1,99,0,0,0,\"\"", prp, false, false),
        ("PRP=0,1,2,1277,-1,", prp, false, false),
        ("PRP=1,2,1277,−1\u{a0}", prp, false, false),
        ("PRP=1277", prp, false, false),
        ("PRP=<AID>,1277 # for the weekend", prp, true, false),
        ("\"PRP=1277\" ", prp, false, false),
        ("PRP=<AID>,FFT2=7680K,EXT=x,1,2,1277,-1", prp, true, false),
        ("B1=900000,B2=30000000;PRP=1,2,1277,-1,78,2 ; a=b", prp, false, true),
        ("\"B1=9;PRP=1,2,1277,-1,78,2\"", prp, false, true),
        ("PRP=1,2,1277,-1,99,0,3,5", prp, false, false),
        ("PRPDC=1,2,1277,-1,99,0,3,4", &Work::prp(vec![], 4), false, false),
        ("PRP=<AID>,1,2,1277,-1,99,0,3,5,\"7,23\"", cofactor, true, false),
        ("PRP=1,2,1277,-1, “ 23, 007 ”,", cofactor, false, false),
        ("\"PRP=1277,\"\"7\"\",'23'\"", cofactor, false, false),
        ("CERT=<aid>,1,2,1277,-1,200", &Work::Cert { squarings: 200 }, true, false),
        ("Test=<AID>,1277,70,0", ll, true, true),
        ("DOUBLECHECK=n/a,1277,70,1", ll, false, false),
        ("Test=fft2=4M,1277,70", ll, false, false),
        ("Test=1277 // short", ll, false, false),
        ("AdvancedTest=1277", ll, false, false),
        ("PRP=<AID>,1277,70,2", prp, true, true),
        ("PRP=AID,1,2,1277,-1,70", prp, false, false),
        ("Test=1,2,1277,-1", ll, false, false),
        ("DoubleCheck=<AID>,1,2,1277,-1,70,0", ll, true, true),
        ("Test=<AID>,1277,1440K", ll, true, false),
        (r"DoubleCheck=3M,1277,70,1 \\ CUDALucas", ll, false, false),
    ] {
        let aid = Aid::new(AID).filter(|_| has_aid);
        let task = Task { exponent: 1277, work: work.clone() };
        let read = parse(line).unwrap().unwrap();
        assert_eq!((read.task, read.aid), (task, aid), "{line}");
        assert_eq!(read.owed.is_some(), owes_factoring, "{line}");
    }
}

#[test]
fn reads_every_form_of_factoring() {
    let given = Pm1Params { b1: Some(1000), b2: Some(30_000), ..Pm1Params::default() };
    let open = |saved: &str| pm1_params("70", saved).unwrap();
    for (line, params, factors) in [
        ("Pminus1=<AID>,1,2,1277,-1,1000,30000", given, &[][..]),
        ("B2=7;PMINUS1=1,2,1277,-1,1e3,30000,0,2000,\"7,23\"", given, &["7", "23"]),
        ("Pminus1=1,2,1277,-1,1000,30000,70", Pm1Params { depth: open("0").depth, ..given }, &[]),
        ("PFactor=N/A,1,2,1277,-1,70,1.5,\"7\"", open("1.5"), &["7"]),
        ("Pfactor=<AID>,1277,70,1", open("1"), &[]),
        ("Pfactor=1277,70,0", open("1.3"), &[]),
        ("PFactor=N/A,1277,70,2", open("2"), &[]),
        ("PFactor=1277", Pm1Params::default(), &[]),
        ("B1=1000,B2=30000;PFactor=<AID>,1277", given, &[]),
        ("B1=0,B2=30000;PFactor=0,1,2,1277,-1", Pm1Params { b1: None, ..given }, &[]),
        ("Pfactor=1,2,1277,-1,70", open("0"), &[]),
        ("Pfactor=<AID>,1,2,1277,-1,70,2,4096K", open("2"), &[]),
        ("PFactor=1,2,1277,-1,1000,30000", given, &[]),
        ("PFactor=1,2,1277,-1,1000,0", Pm1Params { b2: Some(0), ..given }, &[]),
        ("Pminus1=1,2,1277,-1,1000,30000,2000", given, &[]),
        ("b2 = 30000, B1=1000 ; Pfactor=1,2,1277,-1,0,0", given, &[]),
        ("B1=9;PRP=1,2,1277,-1,70,2,\"7\"", Pm1Params { b1: Some(9), ..open("2") }, &["7"]),
        ("Test=1277,70,0", open("1.3"), &[]),
        ("DoubleCheck=1277,70,0", open("1"), &[]),
    ] {
        let read = parse(line).unwrap().unwrap();
        let factors = Factors(factors.iter().map(|&text| text.into()).collect());
        let expected = Task { exponent: 1277, work: Work::Pm1 { params, factors } };
        assert_eq!(read.owed_task().unwrap_or(read.task), expected, "{line}");
    }
}

#[test]
fn passes_over_comments_and_headings() {
    for line in ["", " \t", "# PRP=1277", " ;PRP=1277", "// x", "[Worker #1]", "[a]", "\x1a"] {
        assert_eq!(parse(line), None, "{line:?}");
    }
}

#[test]
fn names_the_cause_of_a_refusal() {
    for (line, cause) in [
        ("PRP 136279841", "neither a comment nor a work line"),
        ("136279841", "write PRP=136279841 or Test=136279841"),
        ("Factor=<AID>,1277,70,71", "work type \"Factor\""),
        ("B1=5;Pplus1=1,2,1277,-1,78,1", "work type \"Pplus1\""),
        ("B1=1.5;Pfactor=1,2,1277,-1,78,1", "B1 is \"1.5\""),
        ("B1=1,000;PRP=1,2,1277,-1,78,1", "a bound is \"000\""),
        ("Pfactor=1,2,1277,-1,78,1,1", "k,b,n,c[,bits[,saved]]"),
        ("Pfactor=1,2,1277,-1,780,2", "depth is \"780\""),
        ("Pminus1=1,2,1277,-1,1000", "k,b,n,c,B1,B2"),
        ("Pminus1=1,2,1277,-1,1000,-5", "B2 is \"-5\""),
        ("Pminus1=1,2,1063,-1,9,99,1485761479", "depth is \"1485761479\""),
        ("Test=1063,\"1485761479\"", "only a PRP test"),
        ("PRP=1,2,1063,-1,\"1485761479", "one pair of quotes"),
        ("PRP=1,2,1063,-1,\"1485761479\",3,5", "one pair of quotes"),
        ("PRP=1,2,1063,-1,\"1.49E+09\"", "factor is \"1.49E+09\""),
        ("Cert=<AID>,1,2,1277,-1", "k,b,n,c,squarings"),
        ("PRP=1,2,1063,-1,1485761479", "depth is \"1485761479\""),
        ("PRP=1,2,1277,-1,99,0,5,1", "base 5"),
        ("PRP=1,2,1277,1", "not a Mersenne number"),
        ("PRP=3,2,1277,-1", "not a Mersenne number"),
        ("PRP=1,2,1277", "fields should be k,b,n,c"),
        ("PRP=", "fields should be k,b,n,c"),
        ("PRP=0123456789ABCDEF,1,2,1277,-1", "id \"0123456789ABCDEF\""),
        ("Test=4294967311", "exponent is \"4294967311\""),
        ("Test=127,079,841", "pm1done is \"841\""),
        ("Test=12\x1b[2J77", "exponent is \"12\\u{1b}[2J77\""),
        (&format!("Test={}", "7".repeat(70_000)), "limit of 65536 bytes"),
    ] {
        let refusal = parse(line).unwrap().unwrap_err().to_string();
        assert!(refusal.contains(cause), "{line}: {refusal}");
    }
}

/// Generates a work line's keyword, its fields after the assignment id, and the task they ask for.
fn task() -> impl Strategy<Value = (&'static str, String, Task)> {
    let factors = prop::collection::vec("[1-9][0-9]{0,50}", 0..4);
    (any::<u32>(), any::<u32>(), 0..6u32, factors, 0..3u8).prop_map(
        |(exponent, squarings, residue_type, factors, kind)| {
            let (keyword, fields, work) = match kind {
                0 => ("DoubleCheck", format!("{exponent},70,1"), Work::Ll),
                1 => ("Cert", format!("1,2,{exponent},-1,{squarings}"), Work::Cert { squarings }),
                _ => {
                    let list = factors.join(",");
                    let fields = format!("1,2,{exponent},-1,70,0,3,{residue_type},\"{list}\"");
                    ("PRPDC", fields, Work::prp(factors, residue_type))
                }
            };
            (keyword, fields, Task { exponent, work })
        },
    )
}

proptest! {
    #![proptest_config(crate::seeded(1))]

    #[test]
    fn a_line_means_the_same_however_it_is_typed(
        (keyword, fields, task) in task(),
        id in select(vec!["", "N/A,", "0,", "<AID>,"]),
        hint in select(vec!["", "FFT2=7680K,"]),
        comment in "( (#|;|//)[^\r\n]{0,20})?",
        space in "[ \t\u{a0}]{0,2}",
        is_lower_case: bool,
    ) {
        let line = format!(",{keyword}={id}{hint}{fields}").replace(',', &format!("{space},{space}"));
        let line = line.replacen(',', "", 1).replacen('=', &format!("{space}={space}"), 1);
        let line = if is_lower_case { line.to_lowercase() } else { line };
        let aid = Aid::new(AID).filter(|_| id == "<AID>,");
        let expected = Assignment { task, aid, owed: None };
        prop_assert_eq!(parse(&(line + &comment)), Some(Ok(expected)));
    }

    #[test]
    fn a_damaged_line_is_refused_briefly_or_read_from_what_it_says(
        (keyword, fields, _) in task(),
        at: prop::sample::Index,
        removed in 0..4usize,
        added in "[-0-9,;\"'#=/. “é]{0,3}|\\PC{0,60}",
    ) {
        let mut line = format!("{keyword}={AID},{fields}");
        let at = at.index(line.len());
        line.replace_range(at..line.len().min(at + removed), &added);
        match parse(&line) {
            Some(Ok(read)) => prop_assert!(line.contains(&read.task.exponent.to_string())),
            Some(Err(refusal)) => prop_assert!(refusal.to_string().len() < 600),
            None => prop_assert!(trim(&line).starts_with(['#', ';', '/', '\\', '['])),
        }
    }
}
