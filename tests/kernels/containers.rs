//! NVIDIA's driver with no ICD file, as a container has it. PoCL or Oclgrind plays that driver.

use std::fs;
use std::path::PathBuf;

use serde_json::Value;

use crate::common::Scratch;
use crate::other_tools::installed;
use crate::{PRIME, assert_logged, stand_in};

const ADDED: &str = "using libnvidia-opencl.so.1";
const POCL: &str = "Portable Computing Language";

fn pocl() -> PathBuf {
    installed("*/libpocl.so.?").1
}

impl Scratch {
    /// The loader's own folder of ICD files is then `icd`, which does not exist yet.
    fn in_a_container(self) -> Self {
        let [libraries, icd] = ["lib", "icd"].map(|name| self.path(name));
        self.write("lib/libnvidia-opencl.so.1", fs::read(stand_in::nvidia()).unwrap());
        self.with("LD_LIBRARY_PATH", libraries).with("OPENCL_VENDOR_PATH", icd)
    }

    fn platforms(&self) -> Vec<Value> {
        let listing = self.run("devices --json").succeeded().stdout;
        let devices: Vec<Value> = serde_json::from_str(&listing).unwrap();
        devices.iter().map(|device| device["platform"].clone()).collect()
    }

    /// Runs every kind of call, and loads the second run's programs from the cache.
    fn assert_works_on_the_added_driver(&self) {
        assert_logged(&self.run(&format!("bench {PRIME} --profile --iters 10")).succeeded(), ADDED);
        self.write("worktodo.txt", format!("PRP={PRIME}\n"));
        let run = self.run("run --exit-when-idle --device all").succeeded();
        assert_logged(&run, "kernels loaded");
        assert_eq!(self.results("results.txt")[0]["status"], "P");
    }
}

#[test]
fn the_driver_is_found_with_no_icd_file_and_with_no_loader() {
    let scratch = Scratch::prebuilt().in_a_container().with("STAND_IN_DRIVER", pocl());
    assert_eq!(scratch.platforms(), [POCL]);
    scratch.write("lib/libOpenCL.so.1", "");
    scratch.assert_works_on_the_added_driver();
}

#[test]
fn the_driver_comes_after_those_that_the_loader_lists_and_only_once() {
    let scratch = Scratch::prebuilt().in_a_container().with("STAND_IN_DRIVER", pocl());
    let register = |name, driver: PathBuf| scratch.write(name, driver.to_str().unwrap());
    register("icd/other.icd", installed("*/liboclgrind-rt-icd.so").1);
    assert_eq!(scratch.platforms(), ["Oclgrind", POCL]);
    scratch.write("mersennary.toml", "platform = 'portable'");
    scratch.assert_works_on_the_added_driver();

    register("icd/nvidia.icd", pocl());
    assert_eq!(scratch.platforms(), [POCL]);
}

#[test]
fn the_users_own_choice_of_drivers_stands() {
    let mut scratch = Scratch::new().in_a_container().with("STAND_IN_DRIVER", pocl());
    scratch.set("OCL_ICD_VENDORS", installed("*/liboclgrind-rt-icd.so").1);
    assert_eq!(scratch.platforms(), ["Oclgrind"]);
    scratch.set("OCL_ICD_VENDORS", scratch.path(""));
    scratch.run("devices").failed(3, "OCL_ICD_VENDORS is set");
}

#[test]
fn a_driver_without_a_card_is_no_driver() {
    let run = Scratch::new().in_a_container().run("devices");
    run.failed(3, "A container must also be given the GPU");
}
