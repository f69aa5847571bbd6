//! Which card is which worker.

use crate::common::{Scratch, assert_has};
use crate::{ll, prp, summaries};

const RUN: &str = "run --exit-when-idle";
const TWO_CARDS: &str = "nvidia bus=1, nvidia bus=2";

/// The PCI bus of each worker's card, after a run on these devices.
fn buses(scratch: &mut Scratch, platforms: &str, options: &str) -> Vec<String> {
    scratch.set("STAND_IN", platforms);
    scratch.run(&format!("{RUN} {options}")).succeeded();
    let status = scratch.status();
    let bus = |row: &serde_json::Value| {
        let bus = row["pci"].as_str().unwrap().rsplit(':').nth(1).unwrap();
        format!("{}:{bus}{}", row["worker"], if row["state"] == "missing" { "?" } else { "" })
    };
    status["workers"].as_array().unwrap().iter().map(bus).collect()
}

#[test]
fn each_gpu_gets_its_workers_once_and_the_cpu_none() {
    let scratch = &mut Scratch::new().with_devices("");
    for worker in 0..4 {
        scratch.write(
            &format!("worktodo-{worker}.txt"),
            format!("PRP={}\n", [11, 23, 29, 37][worker]),
        );
    }
    let platforms = "cpu; nvidia bus=1, amd bus=2; gpu domain=0 bus=2; nvidia bus=1";
    assert_eq!(
        buses(scratch, platforms, "--device all --workers 2"),
        ["0:01", "1:01", "2:02", "3:02"]
    );
    let results = (0..4).flat_map(|worker| scratch.results(&format!("results-{worker}.txt")));
    assert_eq!(summaries(&Vec::from_iter(results)), [11, 23, 29, 37].map(prp));
    assert_has(&scratch.read("mersennary.log"), "device 3 is left out: it is device 2 again");
}

#[test]
fn cards_keep_their_numbers_when_the_order_changes() {
    for (make, options) in [("nvidia", "--device all"), ("amd", "--device 0,1")] {
        let scratch = &mut Scratch::new().with_devices("");
        let cards = |buses: &[u32]| {
            Vec::from_iter(buses.iter().map(|n| format!("{make} bus={n}"))).join(",")
        };
        assert_eq!(buses(scratch, &cards(&[1, 2]), options), ["0:01", "1:02"]);
        assert_eq!(buses(scratch, &cards(&[2, 1]), options), ["0:01", "1:02"]);
        assert_eq!(buses(scratch, &cards(&[2, 1]), "--device 0"), ["1:02"]);
    }
}

#[test]
fn an_integrated_gpu_works_only_alone_or_by_name() {
    let (alone, both) = ("amd integrated bus=9", "amd integrated bus=9; nvidia bus=1");
    let fresh = || Scratch::new().with_devices("");
    assert_eq!(buses(&mut fresh(), both, ""), ["0:01"]);
    assert_eq!(buses(&mut fresh(), &format!("cpu; {alone}"), "--device all"), ["0:09"]);
    assert_eq!(buses(&mut fresh(), both, "--device 0,1"), ["0:09", "1:01"]);

    let scratch = &mut fresh();
    assert_eq!(buses(scratch, both, "--device all"), ["0:01"]);
    assert_has(&scratch.read("mersennary.log"), "09:00.0 is left out: it is integrated");
    scratch.set("STAND_IN", alone);
    scratch.run(&format!("{RUN} --device all")).failed(3, "0000:01:02.1 is missing");
}

/// The fixture's cards were stored with no word of being integrated.
#[test]
fn an_integrated_gpu_keeps_a_place_that_it_has() {
    let scratch = &mut Scratch::new().with_devices("");
    scratch.write(".mersennary.cards", include_str!("../../fixtures/cards-1/.mersennary.cards"));
    let cards = "nvidia integrated bus=1, nvidia bus=2, amd integrated bus=9";
    for options in ["--device all", "--device all --replace-missing"] {
        assert_eq!(buses(scratch, cards, options), ["0:01", "1:02"]);
    }
}

/// The fixture has cards on buses 1 and 2.
#[test]
fn a_missing_card_is_reported_and_its_work_waits_for_it() {
    let scratch = &mut Scratch::new().with_devices("nvidia bus=7, nvidia bus=2");
    scratch.write(".mersennary.cards", include_str!("../../fixtures/cards-1/.mersennary.cards"));
    scratch.write("worktodo-0.txt", "PRP=11\n");
    scratch.write("worktodo-1.txt", "Test=23\n");
    scratch.record_events();

    let run = scratch.run(&format!("{RUN} --device all"));
    assert_eq!(run.status.code(), Some(3));
    assert_has(&run.stderr, "NVIDIA Stand-in at 0000:01:02.1 is missing");
    assert_eq!(summaries(&scratch.results("results-1.txt")), [ll(23)]);
    assert_eq!(scratch.read("worktodo-0.txt"), "PRP=11\n");
    assert_eq!(scratch.events("card_failed")[0]["pci"], "0000:01:02.1");

    let three = "nvidia bus=8, nvidia bus=7, nvidia bus=2";
    assert_eq!(buses(scratch, three, "--device all --replace-missing"), ["0:08", "1:02", "2:07"]);
    assert_eq!(summaries(&scratch.results("results-0.txt")), [prp(11)]);
    assert_eq!(buses(scratch, TWO_CARDS, "--device all"), ["0:08?", "1:02", "2:07?", "3:01"]);
}

#[test]
fn a_list_may_stand_in_a_file_and_must_name_only_devices_that_exist() {
    let scratch = &mut Scratch::new().with_devices(TWO_CARDS);
    scratch.run("run --device 0,5").failed(3, "no OpenCL device matches \"5\"");
    scratch.write("mersennary.toml", "device = ['0000:02:02.1', 0]");
    assert_eq!(buses(scratch, TWO_CARDS, ""), ["0:02", "1:01"]);
    scratch.run("prp 11").succeeded();
}
