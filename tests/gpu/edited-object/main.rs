//! Edited kernels run their new code beside their neighbours: in this program, and in a library that comes and goes.

use std::ffi::{CString, c_char, c_int, c_void};

const RTLD_NOW: c_int = 2;
const RTLD_NOLOAD: c_int = 4;

unsafe extern "C" {
    fn dlopen(path: *const c_char, flags: c_int) -> *mut c_void;
    fn dlsym(library: *mut c_void, name: *const c_char) -> Option<extern "C" fn() -> bool>;
    fn dlclose(library: *mut c_void) -> c_int;
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let path = std::env::current_exe()?.with_file_name("libedited_object.so");
    let path = CString::new(path.into_os_string().into_encoded_bytes())?;
    let mut results = Vec::new();
    for _ in 0..3 {
        unsafe {
            let library = dlopen(path.as_ptr(), RTLD_NOW);
            assert!(!library.is_null(), "the library does not load");
            results.push(dlsym(library, c"edited_object_passes".as_ptr()).ok_or("the library has no checks")?());
            assert_eq!(dlclose(library), 0);
            assert!(dlopen(path.as_ptr(), RTLD_NOW | RTLD_NOLOAD).is_null(), "the library stays loaded");
        }
    }
    // An image that the library had left registered would now point at memory that is gone.
    results.push(edited_object::edited_object_passes());
    assert_eq!(results, [true; 4], "the checks in three loads of the library, and in the program");
    println!("edited kernels run their new code, and their neighbours theirs");
    Ok(())
}
