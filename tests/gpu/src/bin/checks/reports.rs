//! What `inspect`, `occupancy` and `devices` work out, against what the driver says.

use crate::{Outcome, Stream};
use cudarc::driver::sys::{CUdevice_attribute::*, CUfunction_attribute::*};
use gpu_tests::corpus::{Kernels, SYMBOLS};
use serde_json::Value;
use std::collections::BTreeMap;
use std::process::Command;

crate::checks!(inspect_agrees_with_the_driver, occupancy_agrees_with_the_driver);

#[allow(clippy::disallowed_methods)]
fn report(words: &str) -> Result<Value, Box<dyn std::error::Error>> {
    let mut command = Command::new(std::env::var("CUDAGEN_EXECUTABLE")?);
    command.args(words.split(' ')).arg("--json").args(words.starts_with("inspect").then_some(std::env::current_exe()?));
    Ok(serde_json::from_slice(&command.output()?.stdout)?)
}

fn inspect_agrees_with_the_driver(stream: &Stream) -> Outcome {
    let k = Kernels::load(stream.context())?;
    let mut compared = 0;
    let threads = f64::from(stream.context().attribute(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR)?);
    let report = report("inspect --gpu native --block 128")?;
    for row in report["kernels"].as_array().ok_or("no kernels")? {
        let symbol = row["symbol"].as_str().ok_or("no symbol")?;
        if !SYMBOLS.contains(&symbol) {
            continue;
        }
        let function = k.function(symbol)?;
        for (field, attribute) in [
            ("registers", CU_FUNC_ATTRIBUTE_NUM_REGS),
            ("shared_bytes", CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES),
            ("constant_bytes", CU_FUNC_ATTRIBUTE_CONST_SIZE_BYTES),
            ("stack_bytes", CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES),
        ] {
            assert_eq!(row[field], function.get_attribute(attribute)?, "{field} of {row}");
        }
        assert_eq!(row["best_block_size"], k.best_block_size(symbol, 0)?, "{row}");
        if function.max_threads_per_block()? >= 128 {
            let blocks = function.occupancy_max_active_blocks_per_multiprocessor(128, 0, None)?;
            assert_eq!(row["occupancy"], f64::from(blocks * 128) / threads, "{row}");
        }
        compared += 1;
    }
    println!("        {compared} kernels compared");
    assert_eq!(compared, SYMBOLS.iter().filter(|symbol| k.has(symbol)).count());
    Ok(())
}

fn occupancy_agrees_with_the_driver(stream: &Stream) -> Outcome {
    let k = Kernels::load(stream.context())?;
    let (major, minor) = stream.context().compute_capability()?;
    let most = report("devices")?["gpus"][0]["shared_bytes_per_block_opt_in"].as_i64().ok_or("no limit")? as i32;
    // One kernel for each number of registers.
    let mut functions = BTreeMap::new();
    for function in SYMBOLS.iter().filter_map(|symbol| k.function(symbol).ok()) {
        functions.insert(function.num_regs()?, function);
    }
    let mut compared = 0;
    for (registers, function) in functions {
        let fixed = function.shared_size_bytes()?;
        function.set_attribute(CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, most - fixed)?;
        for block in [32, 96, 200, 256, 640, 1024] {
            for dynamic in [0, 7000, 50_000, most - fixed]
                .into_iter()
                .filter(|_| function.max_threads_per_block().is_ok_and(|most| most >= block))
            {
                let expected =
                    function.occupancy_max_active_blocks_per_multiprocessor(block as u32, dynamic as usize, None)?;
                let words = format!(
                    "occupancy --arch {major}.{minor} --registers {registers} --block {block} --shared {}",
                    fixed + dynamic
                );
                assert_eq!(report(&words)?["blocks_per_sm"], expected, "{words}");
                compared += 1;
            }
        }
    }
    println!("        {compared} launches compared");
    assert!(compared > 100);
    Ok(())
}
