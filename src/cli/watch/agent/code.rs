//! Loads new code beside the old, and makes a launch of it see what the old would have seen.

use super::driver::{Handle, ask, c_string, call, checked};
use super::protocol::{Cubin, Image};
use super::state::{Instance, Kernel, locked};
use std::ffi::{c_char, c_int};
use std::sync::{Arc, Mutex, Weak};

/// The `CUfunction_attribute`s that a program can set: the limit of dynamic shared memory, the preferred carveout, the three
/// sizes of a cluster, whether those may be non-portable, and the clusters' scheduling policy.
const SETTABLE_ATTRIBUTES: [c_int; 7] = [8, 9, 11, 12, 13, 14, 15];
/// Unloading waits for the GPU, so it is done only for several libraries at a time.
const MOST_RETIRED: usize = 16;

static RETIRED: Mutex<Vec<Handle>> = Mutex::new(Vec::new());
/// The number of stream captures that are going on. Waiting for the GPU would spoil them.
pub static CAPTURES: Mutex<usize> = Mutex::new(0);

pub struct NewImage {
    image: Image,
    loads: Mutex<Vec<Arc<Load>>>,
}

/// The new image in one context, tied to the variables of one instance of the old.
pub struct Load {
    instance: Weak<Instance>,
    context_id: u64,
    library: Handle,
    module: Handle,
    constants: Vec<Constant>,
}

struct Constant {
    old: u64,
    new: u64,
    size: usize,
}

/// A function that is ready for its launch. Its code stays loaded while this lives.
pub struct Prepared {
    pub function: Handle,
    _load: Arc<Load>,
}

impl NewImage {
    pub fn new(image: Image) -> Self {
        Self { image, loads: Mutex::default() }
    }

    /// # Safety
    /// `handle` must be the kernel's, and `stream` the one that it is launched on.
    pub unsafe fn prepare(&self, kernel: &Kernel, handle: Handle, stream: Handle) -> Result<Prepared, String> {
        // SAFETY: the caller vouches for the handles.
        unsafe {
            let context = context_of(stream)?;
            let current: Handle = ask!(cuCtxGetCurrent())?;
            checked(call!(cuCtxSetCurrent(context => Handle)))?;
            let prepared = self.prepare_here(kernel, handle, stream, context);
            call!(cuCtxSetCurrent(current => Handle));
            prepared
        }
    }

    unsafe fn prepare_here(
        &self,
        kernel: &Kernel,
        handle: Handle,
        stream: Handle,
        context: Handle,
    ) -> Result<Prepared, String> {
        // SAFETY: the caller vouches for the handles, and the context is current.
        unsafe {
            let old = if kernel.is_of_library { ask!(cuKernelGetFunction(handle => Handle))? } else { handle };
            let load = self.load_for(kernel, old, context)?;
            let symbol = c_string(&kernel.id.symbol);
            let function = ask!(cuModuleGetFunction(load.module => Handle, symbol.as_ptr() => *const c_char))?;
            for attribute in SETTABLE_ATTRIBUTES {
                let of = |function| ask!(cuFuncGetAttribute(attribute => c_int, function => Handle)).ok();
                if let Some(value) = of(old).filter(|value: &c_int| of(function) != Some(*value)) {
                    // If the launch needs a value that the new code cannot have, it fails and says so.
                    call!(cuFuncSetAttribute(function => Handle, attribute => c_int, value => c_int));
                }
            }
            for Constant { old, new, size } in &load.constants {
                checked(call!(cuMemcpyDtoDAsync_v2(*new => u64, *old => u64, *size => usize, stream => Handle)))?;
            }
            Ok(Prepared { function, _load: load })
        }
    }

    unsafe fn load_for(&self, kernel: &Kernel, old: Handle, context: Handle) -> Result<Arc<Load>, String> {
        let mut context_id = 0;
        // SAFETY: the context is current, and the pointer is to a live integer.
        checked(unsafe { call!(cuCtxGetId(context => Handle, &raw mut context_id => *mut u64)) })?;
        let instance = Arc::downgrade(&kernel.instance);
        let mut loads = locked(&self.loads);
        if let Some(load) = loads.iter().find(|load| load.context_id == context_id && load.instance.ptr_eq(&instance)) {
            return Ok(load.clone());
        }
        loads.retain(|load| load.instance.strong_count() > 0);
        let mut load = Load { instance, context_id, library: 0, module: 0, constants: Vec::new() };
        // SAFETY: the caller vouches for the function.
        unsafe { load.fill(self.cubin_for_current_gpu()?, ask!(cuFuncGetModule(old => Handle))?) }?;
        let load = Arc::new(load);
        loads.push(load.clone());
        Ok(load)
    }

    fn cubin_for_current_gpu(&self) -> Result<&Cubin, String> {
        const CAPABILITY: [c_int; 2] = [75, 76];
        // SAFETY: these take only numbers.
        let [major, minor]: [Result<c_int, String>; 2] = unsafe {
            let device: c_int = ask!(cuCtxGetDevice())?;
            CAPABILITY.map(|part| ask!(cuDeviceGetAttribute(part => c_int, device => c_int)))
        };
        let gpu = (major? * 10 + minor?) as u64;
        let usable = self.image.cubins.iter().filter(|cubin| (cubin.oldest_gpu..=cubin.newest_gpu).contains(&gpu));
        let best = usable.max_by_key(|cubin| (cubin.oldest_gpu, std::cmp::Reverse(cubin.newest_gpu)));
        best.ok_or_else(|| format!("the build has no machine code for {gpu}; add that to `arch` or CUDAGEN_ARCH"))
    }
}

unsafe fn context_of(stream: Handle) -> Result<Handle, String> {
    let mut context = 0;
    // SAFETY: the caller vouches for the stream, and the pointer is to a live handle.
    checked(unsafe { call!(cuStreamGetCtx(stream => Handle, &raw mut context => *mut Handle)) }).map(|()| context)
}

/// The address and the size of a variable.
unsafe fn find(module: Handle, variable: &str) -> Result<(u64, usize), String> {
    let mut size = 0;
    let name = c_string(variable);
    // SAFETY: the caller vouches for the module, and the pointers are to live values.
    let address = unsafe {
        ask!(cuModuleGetGlobal_v2(&raw mut size => *mut usize, module => Handle, name.as_ptr() => *const c_char))
    };
    Ok((address.map_err(|error| format!("`{variable}` was not found: {error}"))?, size))
}

impl Load {
    /// It is loaded as a library, since that can still be unloaded once the context is gone.
    unsafe fn fill(&mut self, cubin: &Cubin, old_module: Handle) -> Result<(), String> {
        let mut bytes = cubin.bytes.clone();
        // SAFETY: the caller vouches for the module, and the driver copies the bytes.
        unsafe {
            for one in &cubin.addresses {
                let address = find(old_module, &one.variable)?.0.wrapping_add(one.addend).to_le_bytes();
                let part = &address[one.first_byte as usize..][..one.length as usize];
                bytes[one.place as usize..][..part.len()].copy_from_slice(part);
            }
            self.library = ask!(cuLibraryLoadData(
                bytes.as_ptr() => *const u8, 0 => usize, 0 => usize, 0 => u32, 0 => usize, 0 => usize, 0 => u32
            ))?;
            self.module = ask!(cuLibraryGetModule(self.library => Handle))?;
            for name in &cubin.constants {
                let (old, size) = find(old_module, name)?;
                self.constants.push(Constant { old, new: find(self.module, name)?.0, size });
            }
        }
        Ok(())
    }
}

impl Drop for Load {
    fn drop(&mut self) {
        locked(&RETIRED).extend(Some(self.library).filter(|library| *library != 0));
    }
}

/// Frees the code that later edits have replaced. The driver waits for the kernels of it that still run.
pub fn unload_retired() {
    let captures = locked(&CAPTURES);
    let mut retired = locked(&RETIRED);
    if *captures == 0 && retired.len() >= MOST_RETIRED {
        let libraries = std::mem::take(&mut *retired);
        drop(retired);
        for library in libraries {
            // SAFETY: nothing launches its kernels any more.
            unsafe { call!(cuLibraryUnload(library => Handle)) };
        }
    }
}
