//! What only the command asks of the driver library: a GPU's memory, and a launch.

use super::driver::{DriverLibrary, NO_DEVICE, call};
use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::ptr::null_mut;

type Handle = *mut c_void;
/// What the driver answers for a function that it lacks.
const NOT_FOUND: c_int = 500;

impl DriverLibrary {
    pub fn memory(&self, ordinal: c_int) -> Option<u64> {
        let mut bytes = 0;
        let device = self.device(ordinal)?;
        (call!(self, "cuDeviceTotalMem_v2"(&mut bytes => *mut usize, device => c_int))? == 0).then_some(bytes as u64)
    }

    /// Runs one thread of a `void(int*)` kernel, and gives what it wrote, or else the function that failed and its status.
    pub fn launch(&self, ordinal: c_int, image: &[u8], kernel: &CStr) -> Result<i32, (&'static str, c_int)> {
        macro_rules! step {
            ($name:literal $arguments:tt) => {
                match call!(self, $name $arguments).unwrap_or(NOT_FOUND) {
                    0 => {}
                    status => return Err(($name, status)),
                }
            };
        }
        let device = self.device(ordinal).ok_or(("cuDeviceGet", NO_DEVICE))?;
        // The driver reads the image in words.
        let word = |bytes: &[u8]| u64::from_ne_bytes(std::array::from_fn(|at| bytes.get(at).copied().unwrap_or(0)));
        let aligned: Vec<_> = image.chunks(8).map(word).collect();
        let mut context = null_mut();
        let mut module = null_mut();
        let mut function = null_mut();
        let mut address = 0u64;
        let mut result = 0;
        step!("cuDevicePrimaryCtxRetain"(&mut context => *mut Handle, device => c_int));
        step!("cuCtxSetCurrent"(context => Handle));
        step!("cuModuleLoadData"(&mut module => *mut Handle, aligned.as_ptr() => *const u64));
        step!("cuModuleGetFunction"(&mut function => *mut Handle, module => Handle, kernel.as_ptr() => *const c_char));
        step!("cuMemAlloc_v2"(&mut address => *mut u64, size_of::<i32>() => usize));
        let mut arguments = [&raw mut address];
        step!("cuLaunchKernel"(
            function => Handle, 1 => c_uint, 1 => c_uint, 1 => c_uint, 1 => c_uint, 1 => c_uint, 1 => c_uint,
            0 => c_uint, null_mut() => Handle, arguments.as_mut_ptr() => *mut *mut u64, null_mut() => Handle
        ));
        step!("cuMemcpyDtoH_v2"(&mut result => *mut i32, address => u64, size_of::<i32>() => usize));
        // This frees the module and the memory too.
        step!("cuDevicePrimaryCtxRelease_v2"(device => c_int));
        Ok(result)
    }
}
