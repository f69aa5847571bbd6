//! Work lines as other GIMPS programs have them. The residues and the factor are from GMP.

use serde_json::{Value, json};

use crate::common::{Scratch, shared_file};
use crate::summaries;

fn results_of(lines: &str) -> Vec<Value> {
    let scratch = Scratch::new();
    scratch.write("worktodo.txt", lines);
    let run = scratch.run("run --exit-when-idle --engine builtin").succeeded();
    assert_eq!(scratch.read("worktodo.txt"), "", "{}", run.stderr);
    scratch.results("results.txt")
}

#[test]
fn prime95s_advanced_test_is_lucas_lehmer() {
    assert_eq!(summaries(&results_of("AdvancedTest=1277\n")), ["LL 1277 5613a480590e78ba"]);
}

#[test]
fn gpuowls_pfactor_needs_only_the_exponent() {
    let results = results_of("B1=23,B2=2099;PFactor=4133\nPFactor=1277\n");
    assert_eq!(summaries(&results), ["P-1 4133 null", "P-1 1277 null"]);
    assert_eq!(results[0]["factors"], json!(["11173615097"]));
    assert!(results[1]["status"] == "NF" && results[1]["b1"].as_u64() > Some(1), "{}", results[1]);
}

#[test]
fn a_line_in_any_form_has_its_factoring_marked_as_done() {
    let lines = "B1=9,B2=0;PRP=1277,60,2\nB1=9,B2=0;Test=N/A,1,2,1279,-1,60,0,64K\n";
    let scratch = Scratch::new();
    for (line, settled) in lines.lines().zip(["PRP=1277,60,0", "Test=N/A,1,2,1279,-1,60,1,64K"]) {
        scratch.write("worktodo.txt", line);
        scratch.run("run --exit-when-idle --engine builtin --more-iters 100").succeeded();
        assert_eq!(scratch.read("worktodo.txt"), format!("B1=9,B2=0;{settled}"));
    }
}

#[test]
#[ignore = "reads MERSENNARY_SAMPLES"]
fn samples_of_line_forms_give_their_results() {
    let results = |name: &str| {
        let path = shared_file(&format!("samples/ordinary-inputs/{name}/worktodo.txt"));
        results_of(&std::fs::read_to_string(path).unwrap())
    };
    assert_eq!(summaries(&results("advanced-test")), ["LL 1277 5613a480590e78ba"]);
    let [given, chosen] = results("pfactor-short").try_into().unwrap();
    assert_eq!((&given["factors"], &chosen["status"]), (&json!(["11173615097"]), &json!("NF")));
}
