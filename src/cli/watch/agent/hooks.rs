//! The driver's functions by which a program loads kernels, launches them, or puts them into graphs.
#![allow(non_snake_case, clippy::too_many_arguments)]

use super::code::CAPTURES;
use super::driver::{self, Handle, Status, call, checked};
use super::{connection, state};
use std::ffi::{CStr, c_char, c_int};
use std::sync::LazyLock;

/// The handle of the calling thread's own default stream, which the functions that end in `_ptsz` mean by null.
const PER_THREAD: Handle = 2;
const CAPTURE_IS_OFF: c_int = 0;

/// `CUlaunchConfig`, up to its stream.
#[repr(C)]
struct LaunchConfig {
    sizes: [u32; 7],
    stream: Handle,
}

/// Defines each function, and `HOOKS`. In a body, `real` is the driver's own function, and `name` its name.
macro_rules! hooks {
    (
        |$real:ident, $own_name:ident|
        $(fn [$($name:ident),+] $parameters:tt $body:block)*
    ) => {
        $($(hook!($real, $own_name, $name, $parameters, $body);)+)*

        /// The address of each real function, and that of its hook.
        static HOOKS: LazyLock<Vec<(usize, usize)>> =
            LazyLock::new(|| vec![$($((driver::address_of(stringify!($name)), $name as *const () as usize),)+)*]);
    };
}

macro_rules! hook {
    ($real:ident, $own_name:ident, $name:ident, ($($parameter:ident: $ty:ty),* $(,)?), $body:block) => {
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($parameter: $ty),*) -> Status {
            // SAFETY: the program vouches for the arguments, as it would to the driver.
            unsafe {
                let $real = |$($parameter: $ty),*| call!($name($($parameter => $ty),*));
                #[allow(unused_variables)]
                let $own_name = stringify!($name);
                $body
            }
        }
    };
}

/// Runs `note` if the driver has succeeded.
fn after(status: Status, note: impl FnOnce()) -> Status {
    if status == 0 {
        note();
    }
    status
}

/// The CUDA runtime and NVIDIA's libraries get the driver's functions in this way.
fn lead_to_hook(address: &mut usize) {
    *address = HOOKS.iter().find(|(real, _)| *real == *address && *real != 0).map_or(*address, |(_, hook)| *hook);
}

unsafe fn note_lookup(handle: Handle, owner: Handle, symbol: *const c_char, is_of_library: bool) {
    // SAFETY: the driver has found this name.
    let symbol = unsafe { CStr::from_ptr(symbol) }.to_string_lossy().into_owned();
    state::note_lookup(handle, owner, symbol, is_of_library)
        .unwrap_or_else(|reason| connection::report_failure(&reason));
}

/// Calls `start` with the newest code of a kernel. If that does not work, the old code runs until the program is restarted.
unsafe fn launch(name: &str, handle: Handle, stream: Handle, start: impl Fn(Handle) -> Status) -> Status {
    let stream = if stream == 0 && name.ends_with("_ptsz") { PER_THREAD } else { stream };
    let mut capture = CAPTURE_IS_OFF;
    // SAFETY: the caller vouches for the stream, and the pointer is to a live integer.
    unsafe { call!(cuStreamIsCapturing(stream => Handle, &raw mut capture => *mut c_int)) };
    let Some((kernel, code)) = state::edited(handle, capture != CAPTURE_IS_OFF) else { return start(handle) };
    // SAFETY: the caller vouches for both handles.
    let prepared = unsafe { code.image.prepare(&kernel, handle, stream) };
    let Err(reason) = prepared.and_then(|prepared| checked(start(prepared.function))) else { return 0 };
    // A launch that is wrong for the old code too is the program's own to deal with.
    after(start(handle), || {
        connection::report_failure(&format!("the new `{}` could not be launched: {reason}", code.name))
    })
}

/// `parameters` points to a `CUDA_KERNEL_NODE_PARAMS`, whose second version may name a `CUkernel` in place of a function.
unsafe fn note_kernel_node(parameters: *const Handle) {
    const PLACE_OF_KERNEL: usize = 7;
    // SAFETY: the driver has taken these parameters, and the first version always has a function.
    let handle = unsafe { if *parameters == 0 { *parameters.add(PLACE_OF_KERNEL) } else { *parameters } };
    if let Some((_, code)) = state::edited(handle, true) {
        connection::report_failure(&format!("the program has put the old `{}` into a CUDA graph", code.name));
    }
}

/// `parameters` points to a `CUgraphNodeParams`, which has the kind of node and then, after 16 bytes, its own parameters.
unsafe fn note_node(parameters: *const Handle) {
    const KERNEL: u32 = 0;
    // SAFETY: the driver has taken these parameters.
    unsafe {
        if *parameters.cast::<u32>() == KERNEL {
            note_kernel_node(parameters.add(2));
        }
    }
}

fn count_capture(begin: impl FnOnce() -> Status) -> Status {
    let mut captures = state::locked(&CAPTURES);
    after(begin(), || *captures += 1)
}

hooks! { |real, name|
    fn [cuGetProcAddress](symbol: *const c_char, out: *mut usize, version: c_int, flags: u64) {
        after(real(symbol, out, version, flags), || lead_to_hook(&mut *out))
    }
    fn [cuGetProcAddress_v2](symbol: *const c_char, out: *mut usize, version: c_int, flags: u64, found: *mut c_int) {
        after(real(symbol, out, version, flags, found), || lead_to_hook(&mut *out))
    }

    fn [cuModuleLoadData, cuModuleLoadFatBinary](out: *mut Handle, image: *const u8) {
        after(real(out, image), || state::note_load(*out, connection::name_of(image)))
    }
    fn [cuModuleLoadDataEx](out: *mut Handle, image: *const u8, count: u32, options: usize, values: usize) {
        after(real(out, image, count, options, values), || state::note_load(*out, connection::name_of(image)))
    }
    fn [cuModuleLoad](out: *mut Handle, file: *const c_char) {
        after(real(out, file), || state::note_load(*out, None))
    }
    fn [cuLibraryLoadData](
        out: *mut Handle, image: *const u8, jit: usize, jit_values: usize, jit_count: u32, options: usize, values: usize, count: u32,
    ) {
        let status = real(out, image, jit, jit_values, jit_count, options, values, count);
        after(status, || state::note_load(*out, connection::name_of(image)))
    }
    fn [cuModuleUnload, cuLibraryUnload](handle: Handle) {
        state::note_unload(handle);
        real(handle)
    }
    fn [cuLibraryGetModule](out: *mut Handle, library: Handle) {
        after(real(out, library), || state::note_module_of_library(*out, library))
    }
    fn [cuModuleGetFunction, cuLibraryGetKernel](out: *mut Handle, owner: Handle, symbol: *const c_char) {
        after(real(out, owner, symbol), || note_lookup(*out, owner, symbol, name == "cuLibraryGetKernel"))
    }
    fn [cuKernelGetFunction](out: *mut Handle, kernel: Handle) {
        after(real(out, kernel), || state::note_function_of_kernel(*out, kernel))
    }

    fn [cuLaunchKernel, cuLaunchKernel_ptsz](
        kernel: Handle, x: u32, y: u32, z: u32, block_x: u32, block_y: u32, block_z: u32, bytes: u32, stream: Handle,
        arguments: usize, extra: usize,
    ) {
        launch(name, kernel, stream, |code| real(code, x, y, z, block_x, block_y, block_z, bytes, stream, arguments, extra))
    }
    fn [cuLaunchCooperativeKernel, cuLaunchCooperativeKernel_ptsz](
        kernel: Handle, x: u32, y: u32, z: u32, block_x: u32, block_y: u32, block_z: u32, bytes: u32, stream: Handle,
        arguments: usize,
    ) {
        launch(name, kernel, stream, |code| real(code, x, y, z, block_x, block_y, block_z, bytes, stream, arguments))
    }
    fn [cuLaunchKernelEx, cuLaunchKernelEx_ptsz](config: *const LaunchConfig, kernel: Handle, arguments: usize, extra: usize) {
        launch(name, kernel, config.as_ref().map_or(0, |config| config.stream), |code| real(config, code, arguments, extra))
    }

    fn [cuStreamBeginCapture_v2, cuStreamBeginCapture_v2_ptsz](stream: Handle, mode: c_int) {
        count_capture(|| real(stream, mode))
    }
    fn [cuStreamBeginCaptureToGraph, cuStreamBeginCaptureToGraph_ptsz](
        stream: Handle, graph: Handle, before: usize, edges: usize, count: usize, mode: c_int,
    ) {
        count_capture(|| real(stream, graph, before, edges, count, mode))
    }
    fn [cuStreamEndCapture, cuStreamEndCapture_ptsz](stream: Handle, graph: *mut Handle) {
        const NOT_CAPTURING: Status = 401;
        let status = real(stream, graph);
        let mut captures = state::locked(&CAPTURES);
        *captures = captures.saturating_sub(usize::from(status != NOT_CAPTURING));
        status
    }
    fn [cuGraphAddKernelNode, cuGraphAddKernelNode_v2](out: usize, graph: Handle, before: usize, count: usize, node: *const Handle) {
        after(real(out, graph, before, count, node), || note_kernel_node(node))
    }
    fn [cuGraphKernelNodeSetParams, cuGraphKernelNodeSetParams_v2](handle: Handle, node: *const Handle) {
        after(real(handle, node), || note_kernel_node(node))
    }
    fn [cuGraphExecKernelNodeSetParams, cuGraphExecKernelNodeSetParams_v2](graph: Handle, handle: Handle, node: *const Handle) {
        after(real(graph, handle, node), || note_kernel_node(node))
    }
    fn [cuGraphAddNode](out: usize, graph: Handle, before: usize, count: usize, node: *const Handle) {
        after(real(out, graph, before, count, node), || note_node(node))
    }
    fn [cuGraphAddNode_v2](out: usize, graph: Handle, before: usize, edges: usize, count: usize, node: *const Handle) {
        after(real(out, graph, before, edges, count, node), || note_node(node))
    }
    fn [cuGraphNodeSetParams](handle: Handle, node: *const Handle) {
        after(real(handle, node), || note_node(node))
    }
    fn [cuGraphExecNodeSetParams](graph: Handle, handle: Handle, node: *const Handle) {
        after(real(graph, handle, node), || note_node(node))
    }
}
