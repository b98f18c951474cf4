//! Calls the real driver.

use super::protocol::REAL_DRIVER;
use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::sync::LazyLock;

/// Any of the driver's handles.
pub type Handle = usize;
/// A `CUresult`.
pub type Status = c_int;

pub const NOT_SUPPORTED: Status = 801;

unsafe extern "C" {
    fn dlopen(name: *const c_char, flags: c_int) -> *mut c_void;
    fn dlsym(library: *mut c_void, name: *const c_char) -> *mut c_void;
}

/// The address of one of its functions, or 0.
pub fn address_of(name: &str) -> usize {
    const RTLD_LAZY: c_int = 1;
    // SAFETY: the name ends in a zero, and the library is loaded already.
    static LIBRARY: LazyLock<usize> =
        LazyLock::new(|| unsafe { dlopen(c_string(REAL_DRIVER).as_ptr(), RTLD_LAZY) } as usize);
    // SAFETY: the library is open, and the name ends in a zero.
    if *LIBRARY == 0 { 0 } else { unsafe { dlsym(*LIBRARY as *mut c_void, c_string(name).as_ptr()) as usize } }
}

pub fn c_string(text: &str) -> CString {
    CString::new(text).unwrap_or_default()
}

/// Calls a function of the real driver. The types must be those of cuda.h, and the arguments valid for it.
macro_rules! call {
    ($name:ident($($argument:expr => $ty:ty),*)) => {{
        use super::driver::{NOT_SUPPORTED, Status, address_of};
        static ADDRESS: std::sync::LazyLock<usize> = std::sync::LazyLock::new(|| address_of(stringify!($name)));
        match *ADDRESS {
            0 => NOT_SUPPORTED,
            address => std::mem::transmute::<usize, unsafe extern "C" fn($($ty),*) -> Status>(address)($($argument),*),
        }
    }};
}
pub(super) use call;

/// As [`call`], for a function whose first parameter takes the result. An error is the driver's words.
macro_rules! ask {
    ($name:ident($($argument:expr => $ty:ty),*)) => {{
        let mut value = Default::default();
        super::driver::checked(call!($name(&raw mut value => *mut _ $(, $argument => $ty)*))).map(|()| value)
    }};
}
pub(super) use ask;

pub fn checked(status: Status) -> Result<(), String> {
    if status == 0 {
        return Ok(());
    }
    let mut words = std::ptr::null();
    // SAFETY: the pointer is to a live value, and the driver's words end in a zero.
    let words = unsafe {
        call!(cuGetErrorString(status => Status, &raw mut words => *mut *const c_char));
        if words.is_null() { c"" } else { CStr::from_ptr(words) }
    };
    Err(format!("{} (error {status})", words.to_string_lossy()))
}
