// The driver's handles, with those of cudarc's methods that the shared part of the runtime calls.

/// One of the driver's `CUresult` numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DriverError(pub u32);

/// A handle that any thread may use.
#[derive(Clone, Copy, Debug)]
struct Shared(sys::Handle);

// SAFETY: the driver's functions are safe across threads.
unsafe impl Send for Shared {}
// SAFETY: as above.
unsafe impl Sync for Shared {}

/// Calls a function of the driver that writes its result through a pointer.
#[inline]
fn ask<T>(mut value: T, call: impl FnOnce(*mut T) -> sys::CUresult) -> Result<T, DriverError> {
    call(&raw mut value).result().map(|()| value)
}

fn c_string(symbol: &str) -> std::ffi::CString {
    std::ffi::CString::new(symbol).unwrap_or_default()
}

/// A context that belongs to the program. It is used only while one of its streams is known to be there.
#[derive(Clone, Copy, Debug)]
struct CudaContext(Shared);

impl CudaContext {
    #[inline]
    fn cu_ctx(&self) -> sys::CUcontext {
        self.0.0
    }

    fn device(&self) -> Result<i32, DriverError> {
        let _entered = Entered::new(self)?;
        // SAFETY: the pointer is to a live integer.
        ask(0, |device| unsafe { sys::cuCtxGetDevice(device) })
    }

    fn attribute(&self, attribute: sys::CUdevice_attribute) -> Result<i32, DriverError> {
        let device = self.device()?;
        // SAFETY: the pointer is to a live integer.
        ask(0, |value| unsafe { sys::cuDeviceGetAttribute(value, attribute, device) })
    }

    fn compute_capability(&self) -> Result<(i32, i32), DriverError> {
        let major = self.attribute(sys::CUdevice_attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?;
        Ok((major, self.attribute(sys::CUdevice_attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?))
    }

    fn name(&self) -> Result<String, DriverError> {
        let device = self.device()?;
        // SAFETY: the array is longer than the driver is told.
        let name = ask([0u8; 128], |name| unsafe { sys::cuDeviceGetName(name.cast(), 127, device) })?;
        Ok(String::from_utf8_lossy(name.split(|byte| *byte == 0).next().unwrap_or_default()).into_owned())
    }
}

/// A stream of the program, for the length of one call.
#[derive(Clone, Copy)]
struct CudaStream {
    handle: sys::Handle,
    context: CudaContext,
}

impl CudaStream {
    #[inline]
    fn cu_stream(&self) -> sys::Handle {
        self.handle
    }

    #[inline]
    fn context(&self) -> &CudaContext {
        &self.context
    }

    fn synchronize(&self) -> Result<(), DriverError> {
        // SAFETY: the stream is there.
        unsafe { sys::cuStreamSynchronize(self.handle) }.result()
    }
}

/// An image in one context. It is loaded as a library, since that can still be unloaded once the context is gone.
struct CudaModule {
    library: Shared,
    module: Shared,
}

fn load_image(_context: &CudaContext, bytes: &'static [u8]) -> Result<Arc<CudaModule>, DriverError> {
    let null = std::ptr::null_mut();
    // SAFETY: the bytes are a whole fatbin, and there are no options.
    let library =
        ask(null, |out| unsafe { sys::cuLibraryLoadData(out, bytes.as_ptr(), null, null, 0, null, null, 0) })?;
    let mut image = CudaModule { library: Shared(library), module: Shared(null) };
    // SAFETY: the library is loaded.
    image.module.0 = ask(null, |module| unsafe { sys::cuLibraryGetModule(module, library) })?;
    Ok(Arc::new(image))
}

fn find_global(_context: &CudaContext, image: &CudaModule, symbol: &str) -> Result<std::ops::Range<u64>, DriverError> {
    let mut size = 0;
    let name = c_string(symbol);
    // SAFETY: the module is loaded, and the pointers are to live values.
    let start =
        ask(0, |start| unsafe { sys::cuModuleGetGlobal_v2(start, &raw mut size, image.module.0, name.as_ptr()) })?;
    Ok(start..start + size as u64)
}

impl CudaModule {
    fn load_function(&self, symbol: &str) -> Result<CudaFunction, DriverError> {
        let name = c_string(symbol);
        // SAFETY: the module is loaded, and the pointers are to live values.
        ask(std::ptr::null_mut(), |out| unsafe { sys::cuModuleGetFunction(out, self.module.0, name.as_ptr()) })
            .map(|function| CudaFunction(Shared(function)))
    }
}

impl Drop for CudaModule {
    fn drop(&mut self) {
        // SAFETY: its functions are dropped with it, and the driver waits for those that still run.
        let _ = unsafe { sys::cuLibraryUnload(self.library.0) };
    }
}

struct CudaFunction(Shared);

impl CudaFunction {
    #[inline]
    fn cu_function(&self) -> sys::Handle {
        self.0.0
    }

    fn get_attribute(&self, attribute: sys::CUfunction_attribute) -> Result<i32, DriverError> {
        // SAFETY: the function is loaded, and the pointer is to a live integer.
        ask(0, |value| unsafe { sys::cuFuncGetAttribute(value, attribute, self.0.0) })
    }

    fn set_attribute(&self, attribute: sys::CUfunction_attribute, value: i32) -> Result<(), DriverError> {
        // SAFETY: the function is loaded.
        unsafe { sys::cuFuncSetAttribute(self.0.0, attribute, value) }.result()
    }

    fn max_threads_per_block(&self) -> Result<i32, DriverError> {
        self.get_attribute(sys::CUfunction_attribute::CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK)
    }

    fn shared_size_bytes(&self) -> Result<i32, DriverError> {
        self.get_attribute(sys::CUfunction_attribute::CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES)
    }

    fn num_regs(&self) -> Result<i32, DriverError> {
        self.get_attribute(sys::CUfunction_attribute::CU_FUNC_ATTRIBUTE_NUM_REGS)
    }

    fn ptx_version(&self) -> Result<i32, DriverError> {
        self.get_attribute(sys::CUfunction_attribute::CU_FUNC_ATTRIBUTE_PTX_VERSION)
    }

    fn occupancy_max_active_blocks_per_multiprocessor(
        &self,
        threads: u32,
        bytes: usize,
        flags: Option<u32>,
    ) -> Result<u32, DriverError> {
        let call = sys::cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags;
        // SAFETY: the function is loaded, and the pointer is to a live integer.
        ask(0, |count| unsafe { call(count, self.0.0, threads as i32, bytes, flags.unwrap_or(0)) })
            .map(|count| count as u32)
    }
}

struct CudaEvent(sys::Handle);

/// The context must be current.
fn timing_event(_context: &CudaContext) -> Result<CudaEvent, DriverError> {
    // SAFETY: the pointer is to a live handle.
    ask(std::ptr::null_mut(), |event| unsafe { sys::cuEventCreate(event, 0) }).map(CudaEvent)
}

impl CudaEvent {
    fn record(&self, stream: &CudaStream) -> Result<(), DriverError> {
        // SAFETY: both handles are there.
        unsafe { sys::cuEventRecord(self.0, stream.handle) }.result()
    }

    fn elapsed_ms(&self, end: &Self) -> Result<f32, DriverError> {
        // SAFETY: both events have been recorded, and the pointer is to a live number.
        unsafe {
            sys::cuEventSynchronize(end.0).result()?;
            ask(0.0, |time| sys::cuEventElapsedTime(time, self.0, end.0))
        }
    }
}

impl Drop for CudaEvent {
    fn drop(&mut self) {
        // SAFETY: nothing uses the event after this.
        let _ = unsafe { sys::cuEventDestroy_v2(self.0) };
    }
}

mod result {
    use super::{DriverError, sys};
    use std::ptr::null_mut;

    type Size = (u32, u32, u32);

    pub mod ctx {
        use super::{DriverError, null_mut, sys};

        #[inline]
        pub fn get_current() -> Result<Option<sys::CUcontext>, DriverError> {
            // SAFETY: the pointer is to a live handle.
            super::super::ask(null_mut(), |context| unsafe { sys::cuCtxGetCurrent(context) }).map(Some)
        }

        pub unsafe fn set_current(context: sys::CUcontext) -> Result<(), DriverError> {
            // SAFETY: the caller vouches for the context.
            unsafe { sys::cuCtxSetCurrent(context) }.result()
        }
    }

    #[inline]
    pub unsafe fn launch_kernel(
        function: sys::Handle,
        (x, y, z): Size,
        block: Size,
        bytes: u32,
        stream: sys::Handle,
        arguments: &mut [sys::Handle],
    ) -> Result<(), DriverError> {
        let arguments = arguments.as_mut_ptr();
        // SAFETY: the caller vouches for all of them.
        unsafe {
            sys::cuLaunchKernel(function, x, y, z, block.0, block.1, block.2, bytes, stream, arguments, null_mut())
        }
        .result()
    }

    pub unsafe fn launch_cooperative_kernel(
        function: sys::Handle,
        (x, y, z): Size,
        block: Size,
        bytes: u32,
        stream: sys::Handle,
        arguments: &mut [sys::Handle],
    ) -> Result<(), DriverError> {
        let arguments = arguments.as_mut_ptr();
        // SAFETY: the caller vouches for all of them.
        unsafe {
            sys::cuLaunchCooperativeKernel(function, x, y, z, block.0, block.1, block.2, bytes, stream, arguments)
        }
        .result()
    }

    pub unsafe fn memcpy_dtoh_async<T>(to: &mut [T], from: u64, stream: sys::Handle) -> Result<(), DriverError> {
        // SAFETY: the caller vouches for the address, and waits for the copy.
        unsafe { sys::cuMemcpyDtoHAsync_v2(to.as_mut_ptr().cast(), from, size_of_val(to), stream) }.result()
    }

    pub unsafe fn memcpy_htod_async<T>(to: u64, from: &[T], stream: sys::Handle) -> Result<(), DriverError> {
        // SAFETY: the caller vouches for the address, and waits for the copy.
        unsafe { sys::cuMemcpyHtoDAsync_v2(to, from.as_ptr().cast(), size_of_val(from), stream) }.result()
    }
}
