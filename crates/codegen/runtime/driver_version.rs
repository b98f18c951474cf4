use core::ffi::{c_char, c_int, c_void};
use core::ptr::NonNull;
use core::sync::atomic::{AtomicI32, Ordering};

/// The newest CUDA version that the driver supports, such as 12080 for 12.8. A machine with no driver has none.
fn driver_version() -> Option<c_int> {
    const NOT_ASKED: c_int = -1;
    static VERSION: AtomicI32 = AtomicI32::new(NOT_ASKED);
    if VERSION.load(Ordering::Relaxed) == NOT_ASKED {
        let mut version = 0;
        if let Some(ask) = find_version_function() {
            // SAFETY: the pointer is to a live integer, which a call that fails leaves as it is.
            unsafe { ask(&raw mut version) };
        }
        VERSION.store(version, Ordering::Relaxed);
    }
    Some(VERSION.load(Ordering::Relaxed)).filter(|version| *version > 0)
}

/// The driver is opened by name, because a program that was linked to it could not start without it.
fn find_version_function() -> Option<unsafe extern "system" fn(*mut c_int) -> c_int> {
    #[cfg(not(windows))]
    unsafe extern "C" {
        fn dlopen(name: *const c_char, flags: c_int) -> *mut c_void;
        fn dlsym(library: *mut c_void, name: *const c_char) -> *mut c_void;
    }
    #[cfg(windows)]
    #[link(name = "kernel32")]
    unsafe extern "system" {
        fn LoadLibraryA(name: *const c_char) -> *mut c_void;
        fn GetProcAddress(library: *mut c_void, name: *const c_char) -> *mut c_void;
    }
    // A crate of the 2018 edition has no literals for C strings.
    let c_string = |name: &[u8]| name.as_ptr().cast::<c_char>();
    let symbol = c_string(b"cuDriverGetVersion\0");
    // SAFETY: the names end in a zero, the library is the one that every CUDA program loads, and the signature is cuda.h's.
    unsafe {
        #[cfg(windows)]
        let function = GetProcAddress(NonNull::new(LoadLibraryA(c_string(b"nvcuda.dll\0")))?.as_ptr(), symbol);
        #[cfg(not(windows))]
        let function = {
            const RTLD_LAZY: c_int = 1;
            let open = |name: &[u8]| NonNull::new(dlopen(c_string(name), RTLD_LAZY));
            dlsym(open(b"libcuda.so.1\0").or_else(|| open(b"libcuda.so\0"))?.as_ptr(), symbol)
        };
        core::mem::transmute::<*mut c_void, Option<unsafe extern "system" fn(*mut c_int) -> c_int>>(function)
    }
}
