//! The options of GpuOwl 6 and 7, and of PRPLL.

use serde_json::{Value, json};

use crate::common::Scratch;
use crate::{prp, summaries};

const LINE: &str = "PRP=N/A,1,2,1277,-1,70,0\n";
/// Each that a release takes and that means nothing to us, with a value where it has one.
const IGNORED: &str = "-D 330 -autoverify 8 -binary k.bin -block 400 -cache -carry long \
    -cl -save-temps -cleanup -dump isa -fft -1 -flush 400 -from 1000 -jacobi 500000 -keep proof \
    -maxBufs 40 -mprimeDir ../mprime -nospin -notime -od 1 -precompiled -profile -results r.txt \
    -roe -safeMath -save 20 -time -unsafeMath -use NO_ASM -yield";

fn with_line(line: &str) -> Scratch {
    let scratch = Scratch::new();
    scratch.write("worktodo.txt", line);
    scratch
}

fn bounds(result: &Value) -> Value {
    json!([result["b1"], result["b2"]])
}

#[test]
fn cpu_names_the_computer() {
    let scratch = with_line(LINE);
    scratch.write("config.txt", "-user ANONYMOUS -cpu rig1\n");
    let result = scratch.run("run --exit-when-idle").json();
    assert_eq!([&result["res64"], &result["computer"]], ["076d5c08e15214ed", "rig1"]);
}

#[test]
fn usual_command_lines_and_the_name_alone_run_the_work_file() {
    for arguments in [
        "",
        "-yield -dir . -tmpDir .",
        "-device 0 -unsafeMath -nospin -maxAlloc 7000M",
        "-proof 8 -autoverify 8",
        "-proof -B1 0 -B2 0 -maxAlloc 0",
    ] {
        assert_eq!(summaries(&[with_line(LINE).run(arguments).json()]), [prp(1277)], "{arguments}");
    }
}

#[test]
fn every_option_without_a_meaning_is_in_the_one_notice() {
    let names = IGNORED.split(' ').filter(|word| !matches!(*word, "-save-temps" | "-1"));
    let names = names.filter(|word| word.starts_with('-')).collect::<Vec<_>>().join(", ");
    for (typed, in_file) in [(IGNORED, ""), ("", IGNORED)] {
        let scratch = Scratch::new();
        scratch.write("config.txt", in_file);
        let log = scratch.run(&format!("{typed} -prp 11")).succeeded().stderr;
        let notices: Vec<_> = log.lines().filter(|line| line.contains("ignored")).collect();
        assert!(matches!(notices[..], [only] if only.ends_with(&names)), "{log}");
    }
    assert_eq!(summaries(&[Scratch::new().run("prp -yield -noclean 11").json()]), [prp(11)]);
}

#[test]
fn pm1_takes_its_bounds_from_the_command_line_and_config_txt() {
    let result = Scratch::new().run("-pm1 4133 -B1 23 -B2 2099").json();
    assert_eq!(result["factors"], json!(["11173615097"]));
    for (arguments, expected) in [
        ("-PM1 1277", [20, 600]),
        ("pm1 1277 --b1 30", [30, 900]),
        ("-pm1 1277 -b2 100", [20, 100]),
    ] {
        let scratch = Scratch::new();
        scratch.write("config.txt", "-B1 20 -rB2 30\n");
        assert_eq!(bounds(&scratch.run(arguments).json()), json!(expected), "{arguments}");
    }
}

#[test]
fn bounds_serve_the_lines_that_give_none() {
    let scratch = with_line("Pfactor=N/A,1,2,1277,-1,70,2\nPminus1=N/A,1,2,1619,-1,40,500\n");
    scratch.run("-B1 1").failed(2, "B1 is 1");
    scratch.run("-B1 20 -rB2 30").succeeded();
    let found: Vec<_> = scratch.results("results.txt").iter().map(bounds).collect();
    assert_eq!(found, [json!([20, 600]), json!([40, 500])]);
}

#[test]
fn max_alloc_is_in_mebibytes_unless_it_has_a_unit() {
    let table = |option: &str| {
        let log = Scratch::new().run(&format!("-pm1 1277 -B1 50 -B2 50000 {option}")).stderr;
        log.split_once("a table of ").expect(&log).1.split(',').next().unwrap().to_owned()
    };
    let limited = table("--memory 0.005M");
    assert_ne!(table("-maxAlloc 0.005G"), limited);
    assert_eq!([table("-maxAlloc 0.005"), table("-maxalloc 0.005M")], [&*limited; 2]);
}
