// What `loader.rs` needs of Windows. Its texts are UTF-8, and become UTF-16 only for the system's functions.

const SEARCH_PATH: &CStr = c"PATH";
/// A variable, and where cudagen's home lies below the folder that it names.
const USUAL_HOME: [&CStr; 2] = [c"LOCALAPPDATA", c"/cudagen/data"];
const UTF_8: u32 = 65001;
const LONGEST_TEXT: c_int = 32_768;
const SEARCH_BESIDE_LIBRARY: u32 = 8;
const FROM_ADDRESS: u32 = 4;
const STANDARD_ERROR: u32 = -12i32 as u32;
const SYSTEMS_MESSAGE_ON_ONE_LINE: u32 = 0x1000 | 0x200 | 0xff;

type Wide = *mut u16;

#[link(name = "kernel32")]
unsafe extern "system" {
    fn LoadLibraryExW(file: Wide, reserved: usize, flags: u32) -> *mut c_void;
    fn GetModuleHandleExW(flags: u32, name: *const c_void, library: *mut *mut c_void) -> c_int;
    fn GetModuleFileNameW(library: *mut c_void, path: Wide, size: c_int) -> c_int;
    fn GetProcAddress(library: *mut c_void, name: Text) -> *mut c_void;
    fn GetFileAttributesW(path: Wide) -> u32;
    fn GetEnvironmentVariableW(name: Wide, value: Wide, size: c_int) -> c_int;
    fn GetLastError() -> u32;
    fn FormatMessageW(flags: u32, _: usize, code: u32, language: u32, text: Wide, size: c_int, _: usize) -> u32;
    fn MultiByteToWideChar(page: u32, flags: u32, text: Text, length: c_int, wide: Wide, size: c_int) -> c_int;
    fn WideCharToMultiByte(
        page: u32,
        flags: u32,
        wide: Wide,
        length: c_int,
        text: *mut c_char,
        size: c_int,
        _: usize,
        _: usize,
    ) -> c_int;
    fn GetStdHandle(which: u32) -> *mut c_void;
    fn WriteFile(file: *mut c_void, text: Text, length: u32, written: *mut u32, _: usize) -> c_int;
}

unsafe extern "C" {
    /// The C runtime's headers make `sprintf` of this. On x86-64, `arguments` is an array with a word for each.
    fn __stdio_common_vsprintf(
        _: u64,
        text: *mut c_char,
        size: usize,
        format: Text,
        _: usize,
        arguments: *const usize,
    ) -> c_int;
    fn calloc(count: usize, size: usize) -> *mut c_void;
    fn strlen(text: Text) -> usize;
    fn fflush(stream: *mut c_void) -> c_int;
    fn abort() -> !;
    fn _exit(status: c_int) -> !;
}

macro_rules! text {
    ($format:literal $(, $argument:expr)*) => {{
        let arguments = [$($argument as usize),*];
        let text = buffer::<c_char>();
        __stdio_common_vsprintf(0, text, LONGEST_TEXT as usize - 1, $format.as_ptr(), 0, arguments.as_ptr());
        text.cast_const()
    }};
}

/// Zeros with room for the longest text.
fn buffer<T>() -> *mut T {
    // SAFETY: these calls have no conditions.
    unsafe {
        let memory = calloc(LONGEST_TEXT as usize, size_of::<T>());
        if memory.is_null() { abort() } else { memory.cast() }
    }
}

/// The loader takes no forward slashes.
unsafe fn wide(text: Text) -> Wide {
    let result = buffer::<u16>();
    // SAFETY: the text ends in a zero, and the buffer has the stated size.
    unsafe {
        for at in 0..MultiByteToWideChar(UTF_8, 0, text, -1, result, LONGEST_TEXT) as usize {
            if *result.add(at) == u16::from(b'/') {
                *result.add(at) = b'\\'.into();
            }
        }
    }
    result
}

unsafe fn narrow(text: Wide) -> Text {
    let result = buffer();
    // SAFETY: the text ends in a zero, and the buffer has the stated size.
    unsafe { WideCharToMultiByte(UTF_8, 0, text, -1, result, LONGEST_TEXT - 1, 0, 0) };
    result
}

unsafe fn open_if_loaded(file: Text) -> *mut c_void {
    let mut library = null_mut();
    // SAFETY: the string ends in a zero.
    unsafe { GetModuleHandleExW(0, wide(file).cast(), &mut library) };
    library
}

unsafe fn open_file(file: Text, is_path: bool) -> *mut c_void {
    // SAFETY: the string ends in a zero.
    unsafe { LoadLibraryExW(wide(file), 0, if is_path { SEARCH_BESIDE_LIBRARY } else { 0 }) }
}

unsafe fn address_of(library: *mut c_void, name: Text) -> *mut c_void {
    // SAFETY: the library is open, and the string ends in a zero.
    unsafe { GetProcAddress(library, name) }
}

fn loaders_error() -> Text {
    // SAFETY: the buffer has the stated size.
    unsafe {
        let code = GetLastError();
        let message = buffer();
        FormatMessageW(SYSTEMS_MESSAGE_ON_ONE_LINE, 0, code, 0, message, LONGEST_TEXT / 2, 0);
        text!(c"%s(error %d)", narrow(message), code)
    }
}

unsafe fn exists(path: Text) -> bool {
    // SAFETY: the string ends in a zero.
    unsafe { GetFileAttributesW(wide(path)) != u32::MAX }
}

fn variable(name: &CStr) -> Text {
    let value = buffer();
    // SAFETY: the name ends in a zero, and the buffer has the stated size.
    unsafe {
        if GetEnvironmentVariableW(wide(name.as_ptr()), value, LONGEST_TEXT) == 0 { null() } else { narrow(value) }
    }
}

unsafe fn end_with(message: Text) -> ! {
    // SAFETY: the string ends in a zero.
    unsafe {
        fflush(null_mut());
        let line = text!(c"error: %s\n", message);
        WriteFile(GetStdHandle(STANDARD_ERROR), line, strlen(line) as u32, &mut 0, 0);
        _exit(MISSING_LIBRARY)
    }
}

/// The folder of the program, or of the DLL that holds the module.
unsafe fn own_folder() -> Text {
    let path = buffer::<u16>();
    let mut own = null_mut();
    // SAFETY: the address lies in a module, and the buffer has the stated size.
    unsafe {
        GetModuleHandleExW(FROM_ADDRESS, own_folder as *const c_void, &mut own);
        let mut end = GetModuleFileNameW(own, path, LONGEST_TEXT - 1) as usize;
        while end > 0 && *path.add(end) != u16::from(b'\\') {
            end -= 1;
        }
        *path.add(end) = 0;
        narrow(path)
    }
}
