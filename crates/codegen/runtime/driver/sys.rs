/// The functions of the driver that launchers use, under the names that cudarc has for them.
#[allow(clippy::upper_case_acronyms)]
mod sys {
    use super::{DriverError, gpus};
    use std::ffi::{c_char, c_int, c_void};
    use std::sync::OnceLock;

    pub type CUcontext = *mut c_void;
    pub type Handle = *mut c_void;

    #[derive(Clone, Copy)]
    #[repr(transparent)]
    #[must_use]
    pub struct CUresult(u32);

    impl CUresult {
        #[inline]
        pub fn result(self) -> Result<(), DriverError> {
            if self.0 == 0 { Ok(()) } else { Err(DriverError(self.0)) }
        }
    }

    #[derive(Clone, Copy)]
    #[repr(C)]
    pub enum CUdevice_attribute {
        CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK = 1,
        CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X = 2,
        CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Y = 3,
        CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z = 4,
        CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X = 5,
        CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y = 6,
        CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z = 7,
        CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK = 8,
        CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT = 16,
        CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR = 75,
        CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR = 76,
        CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN = 97,
    }

    #[derive(Clone, Copy)]
    #[repr(C)]
    pub enum CUfunction_attribute {
        CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK = 0,
        CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES = 1,
        CU_FUNC_ATTRIBUTE_NUM_REGS = 4,
        CU_FUNC_ATTRIBUTE_PTX_VERSION = 5,
        CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES = 8,
        CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED = 14,
    }

    #[repr(C)]
    pub struct CUlaunchConfig {
        pub gridDimX: u32,
        pub gridDimY: u32,
        pub gridDimZ: u32,
        pub blockDimX: u32,
        pub blockDimY: u32,
        pub blockDimZ: u32,
        pub sharedMemBytes: u32,
        pub hStream: Handle,
        pub attrs: *mut c_void,
        pub numAttrs: u32,
    }

    static FUNCTIONS: OnceLock<Option<Functions>> = OnceLock::new();

    /// Looks the functions up. Returns whether the driver has them all.
    pub fn open() -> bool {
        FUNCTIONS.get_or_init(Functions::find).is_some()
    }

    macro_rules! cudagen_functions {
        ($(fn $name:ident($($parameter:ident: $ty:ty),* $(,)?);)*) => {
            struct Functions {
                $($name: unsafe extern "system" fn($($ty),*) -> CUresult,)*
            }

            impl Functions {
                fn find() -> Option<Self> {
                    Some(Self {$(
                        // SAFETY: the signature is cuda.h's.
                        $name: unsafe {
                            let address = gpus::driver_function(concat!(stringify!($name), "\0"))?.as_ptr();
                            std::mem::transmute::<*mut c_void, unsafe extern "system" fn($($ty),*) -> CUresult>(address)
                        },
                    )*})
                }
            }

            $(
                #[inline]
                pub unsafe fn $name($($parameter: $ty),*) -> CUresult {
                    const NOT_INITIALIZED: CUresult = CUresult(3);
                    let Some(Some(functions)) = FUNCTIONS.get() else { return NOT_INITIALIZED };
                    // SAFETY: the caller vouches for the arguments.
                    unsafe { (functions.$name)($($parameter),*) }
                }
            )*
        };
    }

    cudagen_functions! {
        fn cuInit(flags: u32);
        fn cuDeviceGetName(name: *mut c_char, length: c_int, device: c_int);
        fn cuDeviceGetAttribute(value: *mut c_int, attribute: CUdevice_attribute, device: c_int);
        fn cuDeviceGet(device: *mut c_int, ordinal: c_int);
        fn cuDevicePrimaryCtxRetain(context: *mut CUcontext, device: c_int);
        fn cuDevicePrimaryCtxRelease_v2(device: c_int);
        fn cuCtxGetCurrent(context: *mut CUcontext);
        fn cuCtxSetCurrent(context: CUcontext);
        fn cuCtxGetDevice(device: *mut c_int);
        fn cuCtxGetId(context: CUcontext, id: *mut u64);
        fn cuStreamGetCtx(stream: Handle, context: *mut CUcontext);
        fn cuStreamSynchronize(stream: Handle);
        fn cuLibraryLoadData(
            library: *mut Handle, code: *const u8,
            jit_options: Handle, jit_values: Handle, jit_count: u32, options: Handle, values: Handle, count: u32,
        );
        fn cuLibraryGetModule(module: *mut Handle, library: Handle);
        fn cuLibraryUnload(library: Handle);
        fn cuModuleGetFunction(function: *mut Handle, module: Handle, name: *const c_char);
        fn cuModuleGetGlobal_v2(address: *mut u64, size: *mut usize, module: Handle, name: *const c_char);
        fn cuFuncGetAttribute(value: *mut c_int, attribute: CUfunction_attribute, function: Handle);
        fn cuFuncSetAttribute(function: Handle, attribute: CUfunction_attribute, value: c_int);
        fn cuOccupancyMaxPotentialBlockSize(
            grid: *mut c_int, block: *mut c_int, function: Handle, to_bytes: Option<extern "system" fn(c_int) -> usize>,
            bytes: usize, most: c_int,
        );
        fn cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(
            count: *mut c_int, function: Handle, block: c_int, bytes: usize, flags: u32,
        );
        fn cuOccupancyMaxActiveClusters(count: *mut c_int, function: Handle, config: *const CUlaunchConfig);
        fn cuLaunchKernel(
            function: Handle, grid_x: u32, grid_y: u32, grid_z: u32, block_x: u32, block_y: u32, block_z: u32,
            bytes: u32, stream: Handle, arguments: *mut Handle, extra: *mut Handle,
        );
        fn cuLaunchCooperativeKernel(
            function: Handle, grid_x: u32, grid_y: u32, grid_z: u32, block_x: u32, block_y: u32, block_z: u32,
            bytes: u32, stream: Handle, arguments: *mut Handle,
        );
        fn cuLaunchKernelEx(config: *const CUlaunchConfig, function: Handle, arguments: *mut Handle, extra: *mut Handle);
        fn cuMemcpyHtoDAsync_v2(to: u64, from: *const c_void, bytes: usize, stream: Handle);
        fn cuMemcpyDtoHAsync_v2(to: *mut c_void, from: u64, bytes: usize, stream: Handle);
        fn cuEventCreate(event: *mut Handle, flags: u32);
        fn cuEventRecord(event: Handle, stream: Handle);
        fn cuEventSynchronize(event: Handle);
        fn cuEventElapsedTime(milliseconds: *mut f32, start: Handle, end: Handle);
        fn cuEventDestroy_v2(event: Handle);
    }
}
