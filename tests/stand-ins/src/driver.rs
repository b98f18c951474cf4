//! A `libcuda` that runs nothing, and prints what it is asked to launch.
//!
//! - `STAND_IN_GPUS`: compute capabilities, as in `8.6,7.5`.
//! - `STAND_IN_DRIVER`: the number that `cuDriverGetVersion` gives.
//! - `STAND_IN_INIT`, `STAND_IN_LOAD`: the status of `cuInit`, and of every module load.
//! - `STAND_IN_KERNELS`: the kernels that exist, as in `symbol:max_threads:4,8,8 other:1024:`,
//!   each with its parameters' sizes. `*` stands for any symbol.
//! - `STAND_IN_WAIT`: the status of every wait for an event.
//! - `STAND_IN_PTX`: the architecture that each kernel says it was compiled for, as in `90`.
//! - `STAND_IN_LOOKUPS`: if set, each kernel that is looked up is printed.
#![allow(non_snake_case, clippy::disallowed_methods, clippy::missing_safety_doc)]

use std::collections::BTreeMap;
use std::ffi::{CStr, c_char, c_void};
use std::sync::Mutex;
use std::sync::atomic::{AtomicI32, AtomicU64, Ordering};

const NO_DEVICE: i32 = 100;
const NOT_FOUND: i32 = 500;

struct Kernel {
    symbol: String,
    max_threads: i32,
    sizes: Vec<usize>,
    dynamic_shared: AtomicI32,
}

fn setting(name: &str) -> String {
    std::env::var(name).unwrap_or_default()
}

fn gpus() -> Vec<(i32, i32)> {
    let parse =
        |text: &str| text.split_once('.').map(|(major, minor)| (major.parse().unwrap(), minor.parse().unwrap()));
    setting("STAND_IN_GPUS").split(',').filter_map(parse).collect()
}

fn kernel(symbol: &str) -> Option<Kernel> {
    let all = setting("STAND_IN_KERNELS");
    let entries = all.split(' ').filter_map(|entry| entry.strip_prefix(symbol).or(entry.strip_prefix('*')));
    let (threads, sizes) = entries.into_iter().find_map(|rest| rest.strip_prefix(':')?.split_once(':'))?;
    let sizes = sizes.split(',').filter_map(|size| size.parse().ok()).collect();
    let dynamic_shared = AtomicI32::new(48 * 1024);
    Some(Kernel { symbol: symbol.into(), max_threads: threads.parse().ok()?, sizes, dynamic_shared })
}

/// 1, 2, 3 and so on from `counter`, times `step`.
fn next(counter: &AtomicU64, step: u64) -> u64 {
    (counter.fetch_add(1, Ordering::Relaxed) + 1) * step
}

static ALLOCATIONS: AtomicU64 = AtomicU64::new(0);
static EVENTS: AtomicU64 = AtomicU64::new(0);
/// Each thread of a launch's block takes a millisecond.
static CLOCK: AtomicU64 = AtomicU64::new(0);
static RECORDED: Mutex<BTreeMap<u64, u64>> = Mutex::new(BTreeMap::new());
static STREAMS: AtomicU64 = AtomicU64::new(0);

/// Each function does its work, and succeeds unless it returns early.
macro_rules! export {
    ($(fn $name:ident($($parameters:tt)*) $body:block)*) => {$(
        #[unsafe(no_mangle)]
        #[allow(unused_unsafe, clippy::macro_metavars_in_unsafe)]
        pub unsafe extern "C" fn $name($($parameters)*) -> i32 {
            unsafe { $body };
            0
        }
    )*};
}

export! {
    fn cuInit(_: u32) {
        if let Ok(status) = setting("STAND_IN_INIT").parse() { return status; }
        if gpus().is_empty() { return NO_DEVICE; }
    }
    fn cuDriverGetVersion(out: *mut i32) { *out = setting("STAND_IN_DRIVER").parse().unwrap_or(99_000); }
    fn cuGetErrorString(_: i32, out: *mut *const c_char) { *out = c"the stand-in's words".as_ptr(); }
    fn cuDeviceGetCount(out: *mut i32) { *out = gpus().len() as i32; }
    fn cuDeviceGet(out: *mut i32, ordinal: i32) { *out = ordinal; }
    fn cuDeviceGetName(out: *mut c_char, _: i32, _: i32) { out.copy_from(c"Stand-in GPU".as_ptr(), 13); }
    fn cuDeviceGetAttribute(out: *mut i32, attribute: i32, device: i32) {
        *out = match attribute {
            1..=3 => 1024,
            4 => 64,
            5 => i32::MAX,
            6 | 7 => 65_535,
            8 => 48 * 1024,
            16 => 28,
            36 => 7_500_000,
            37 => 192,
            97 => 99 * 1024,
            75 => gpus()[device as usize].0,
            76 => gpus()[device as usize].1,
            _ => 0,
        };
    }
    fn cuDeviceTotalMem_v2(out: *mut usize, _: i32) { *out = 12 << 30; }
    fn cuDevicePrimaryCtxRetain(out: *mut u64, device: i32) { *out = device as u64 + 1; }
    fn cuDevicePrimaryCtxRelease_v2(_: i32) {}
    fn cuCtxGetCurrent(out: *mut u64) { *out = 0; }
    fn cuCtxSetCurrent(_: u64) {}
    fn cuCtxSynchronize() {}
    fn cuMemAlloc_v2(out: *mut u64, _: usize) { *out = next(&ALLOCATIONS, 0x1000); }
    fn cuMemFree_v2(_: u64) {}
    fn cuStreamCreate(out: *mut u64, _: u32) { *out = next(&STREAMS, 100); }
    fn cuStreamDestroy_v2(_: u64) {}
    fn cuStreamSynchronize(_: u64) {}
    fn cuStreamWaitEvent(stream: u64, event: u64, _: u32) {
        println!("stream {stream} waits for event {event}");
        if let Ok(status) = setting("STAND_IN_WAIT").parse() { return status; }
    }
    fn cuEventCreate(out: *mut u64, _: u32) { *out = next(&EVENTS, 1); }
    fn cuEventRecord(event: u64, stream: u64) {
        println!("stream {stream} records event {event}");
        RECORDED.lock().unwrap().insert(event, CLOCK.load(Ordering::Relaxed));
    }
    fn cuEventSynchronize(_: u64) {}
    fn cuEventElapsedTime(out: *mut f32, start: u64, end: u64) {
        let recorded = RECORDED.lock().unwrap();
        *out = (recorded[&end] - recorded[&start]) as f32;
    }
    fn cuEventDestroy_v2(_: u64) {}
    fn cuModuleLoadData(out: *mut u64, image: *const [u8; 4]) {
        println!("load {:02x?}", *image);
        *out = 1;
        if let Ok(status) = setting("STAND_IN_LOAD").parse() { return status; }
    }
    fn cuModuleUnload(_: u64) {}
    fn cuModuleGetFunction(out: *mut *mut c_void, _: u64, symbol: *const c_char) {
        let Some(kernel) = kernel(&CStr::from_ptr(symbol).to_string_lossy()) else { return NOT_FOUND };
        if !setting("STAND_IN_LOOKUPS").is_empty() { println!("look up {}", kernel.symbol); }
        *out = Box::into_raw(Box::new(kernel)).cast();
    }
    fn cuFuncGetAttribute(out: *mut i32, attribute: i32, function: *const c_void) {
        let kernel = &*function.cast::<Kernel>();
        *out = match attribute {
            0 => kernel.max_threads,
            5 => setting("STAND_IN_PTX").parse().unwrap_or(0),
            8 => kernel.dynamic_shared.load(Ordering::Relaxed),
            _ => 0,
        };
    }
    fn cuFuncSetAttribute(function: *const c_void, attribute: i32, value: i32) {
        println!("attribute {attribute} = {value}");
        if attribute == 8 { (*function.cast::<Kernel>()).dynamic_shared.store(value, Ordering::Relaxed); }
    }
    fn cuOccupancyMaxPotentialBlockSize(_: *mut i32, block: *mut i32, _: u64, _: u64, _: usize, _: i32) { *block = 384; }
    fn cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(out: *mut i32, _: u64, block: i32, _: usize, _: u32) { *out = 1536 / block; }
    fn cuLaunchCooperativeKernel(function: *const c_void, blocks: u32, _: u32, _: u32, threads: u32) {
        println!("launch {} with {blocks} cooperative blocks of {threads}", (*function.cast::<Kernel>()).symbol);
    }
    fn cuLaunchKernelEx(config: *const [u64; 7], function: *const c_void) {
        let [.., attributes, count] = *config;
        print!("launch {} with", (*function.cast::<Kernel>()).symbol);
        for [id, _, value, ..] in std::slice::from_raw_parts(attributes as *const [i32; 18], count as u32 as usize) {
            print!(" {id}={value}");
        }
        println!();
    }
    fn cuLaunchKernel(
        function: *const c_void, gx: u32, gy: u32, gz: u32, bx: u32, by: u32, bz: u32, shared: u32, _: u64,
        arguments: *const *const u8, _: u64
    ) {
        let kernel = &*function.cast::<Kernel>();
        CLOCK.fetch_add(bx.into(), Ordering::Relaxed);
        print!("launch {} <<<({gx},{gy},{gz}),({bx},{by},{bz}),{shared}>>>", kernel.symbol);
        for (index, size) in kernel.sizes.iter().enumerate() {
            print!(" ");
            std::slice::from_raw_parts(*arguments.add(index), *size).iter().for_each(|byte| print!("{byte:02x}"));
        }
        println!();
    }
}
