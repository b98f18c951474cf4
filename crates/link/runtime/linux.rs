// What `loader.rs` needs of Linux.

use core::ffi::c_ulong;

const SEARCH_PATH: &CStr = c"LD_LIBRARY_PATH";
/// A variable, and where cudagen's home lies below the folder that it names.
const USUAL_HOME: [&CStr; 2] = [c"HOME", c"/.local/share/cudagen"];
const RTLD_LAZY: c_int = 1;
const RTLD_NOLOAD: c_int = 4;
const AT_PHDR: c_ulong = 3;

#[repr(C)]
struct SymbolPlace {
    file: *const c_char,
    base: *mut c_void,
    symbol: [usize; 2],
}

unsafe extern "C" {
    fn dlopen(file: *const c_char, flags: c_int) -> *mut c_void;
    fn dlsym(library: *mut c_void, name: *const c_char) -> *mut c_void;
    fn dlerror() -> *const c_char;
    fn dladdr(address: *const c_void, place: *mut SymbolPlace) -> c_int;
    fn getauxval(kind: c_ulong) -> c_ulong;
    fn secure_getenv(name: *const c_char) -> *const c_char;
    fn realpath(path: *const c_char, buffer: *mut c_char) -> *mut c_char;
    fn dirname(path: *mut c_char) -> *const c_char;
    fn access(path: *const c_char, mode: c_int) -> c_int;
    fn asprintf(text: *mut *const c_char, format: *const c_char, ...) -> c_int;
    fn dprintf(descriptor: c_int, format: *const c_char, ...) -> c_int;
    fn fflush(stream: *mut c_void) -> c_int;
    fn abort() -> !;
    fn _exit(status: c_int) -> !;
}

macro_rules! text {
    ($format:literal $(, $argument:expr)*) => {{
        let mut text = null();
        if asprintf(&mut text, $format.as_ptr() $(, $argument)*) < 0 { abort() } else { text }
    }};
}

unsafe fn open_if_loaded(file: Text) -> *mut c_void {
    // SAFETY: the string ends in a zero.
    unsafe { dlopen(file, RTLD_LAZY | RTLD_NOLOAD) }
}

unsafe fn open_file(file: Text, _is_path: bool) -> *mut c_void {
    // SAFETY: the string ends in a zero.
    unsafe { dlopen(file, RTLD_LAZY) }
}

unsafe fn address_of(library: *mut c_void, name: Text) -> *mut c_void {
    // SAFETY: the library is open, and the string ends in a zero.
    unsafe { dlsym(library, name) }
}

fn loaders_error() -> Text {
    // SAFETY: this call has no conditions.
    unsafe { dlerror() }
}

unsafe fn exists(path: Text) -> bool {
    // SAFETY: the string ends in a zero.
    unsafe { access(path, 0) == 0 }
}

fn variable(name: &CStr) -> Text {
    // SAFETY: the string ends in a zero.
    unsafe { secure_getenv(name.as_ptr()) }
}

unsafe fn end_with(message: Text) -> ! {
    // SAFETY: the string ends in a zero.
    unsafe {
        fflush(null_mut());
        dprintf(2, c"error: %s\n".as_ptr(), message);
        _exit(MISSING_LIBRARY)
    }
}

/// The folder of the program, or of the shared library that holds the module.
unsafe fn own_folder() -> Text {
    // SAFETY: `dladdr` takes any address, and every string ends in a zero.
    unsafe {
        let place_of = |address: *const c_void| {
            let mut place = SymbolPlace { file: null(), base: null_mut(), symbol: [0; 2] };
            dladdr(address, &mut place);
            place
        };
        let own = place_of(own_folder as *const c_void);
        // The loader names the program as it was called, which may not be a path.
        let is_program = own.file.is_null() || own.base == place_of(getauxval(AT_PHDR) as *const c_void).base;
        let path = realpath(if is_program { c"/proc/self/exe".as_ptr() } else { own.file }, null_mut());
        // The current folder would be no safe choice.
        if path.is_null() { c"/proc/self".as_ptr() } else { dirname(path) }
    }
}
