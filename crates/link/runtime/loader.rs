// Opens the libraries behind a module's stubs. It becomes an object of its own, which no Rust library is linked for, so
// it may call only the C library and must not panic. It takes no lock, because `dlopen` holds one while constructors run.

use core::ffi::{CStr, c_char, c_int, c_ulong, c_void};
use core::ptr::{null, null_mut};
use core::sync::atomic::{AtomicPtr, Ordering};

const RTLD_LAZY: c_int = 1;
const RTLD_NOLOAD: c_int = 4;
const AT_PHDR: c_ulong = 3;
/// The status with which the loader ends a program that lacks a library.
const MISSING_LIBRARY: c_int = 127;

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

/// A C string on the heap, whose address is therefore even. A program makes only a few, and frees none.
type Text = *const c_char;

macro_rules! text {
    ($format:literal $(, $argument:expr)*) => {{
        let mut text = null();
        if asprintf(&mut text, $format.as_ptr() $(, $argument)*) < 0 { abort() } else { text }
    }};
}

struct Library {
    file: &'static CStr,
    dependencies: &'static [&'static CStr],
    /// The functions that the module's own code calls.
    needed: &'static [&'static CStr],
    link_in_home: &'static CStr,
    /// For the driver, the least that `cuDriverGetVersion` must give.
    oldest_driver: c_int,
    fix: &'static CStr,
    /// The handle, or the message with [`FAILED`] in its address. It is null until the first try, which stands for good.
    outcome: AtomicPtr<c_void>,
}

const FAILED: usize = 1;

#[repr(C)]
struct Slot {
    target: AtomicPtr<c_void>,
    name: Text,
    library: u32,
    /// Whether a call does nothing where the library is missing.
    is_optional: u32,
}

/// Returns null, or what is wrong with the first library that does not load.
fn load_all(libraries: &[Library]) -> Text {
    libraries.iter().find_map(|library| library.load().err()).unwrap_or(null())
}

/// Finds a stub's function, or ends the program.
fn resolve(libraries: &[Library], slot: &Slot) -> *mut c_void {
    extern "C" fn do_nothing() -> usize {
        0
    }
    // SAFETY: the stubs were written with the libraries, and every name ends in a zero.
    unsafe {
        let library = libraries.get_unchecked(slot.library as usize);
        let target = match library.load().and_then(|handle| library.function(handle, slot.name)) {
            Ok(function) => function,
            Err(_) if slot.is_optional != 0 => do_nothing as *mut c_void,
            Err(message) => {
                fflush(null_mut());
                dprintf(2, c"error: %s\n".as_ptr(), message);
                _exit(MISSING_LIBRARY)
            }
        };
        slot.target.store(target, Ordering::Release);
        target
    }
}

impl Library {
    fn load(&self) -> Result<*mut c_void, Text> {
        let mut outcome = self.outcome.load(Ordering::Acquire);
        if outcome.is_null() {
            // SAFETY: the library is one that the program would otherwise have been linked to.
            outcome = unsafe { self.open().and_then(|handle| self.checked(handle)) }
                .unwrap_or_else(|message| message.cast_mut().cast::<c_void>().map_addr(|address| address | FAILED));
            let first = self.outcome.compare_exchange(null_mut(), outcome, Ordering::AcqRel, Ordering::Acquire);
            outcome = first.err().unwrap_or(outcome);
        }
        match outcome.addr() & FAILED {
            0 => Ok(outcome),
            _ => Err(outcome.map_addr(|address| address & !FAILED).cast()),
        }
    }

    unsafe fn open(&self) -> Result<*mut c_void, Text> {
        let file = self.file.as_ptr();
        // SAFETY: every string ends in a zero.
        unsafe {
            let own = own_folder();
            let mut places = text!(c"%s, and where the loader looks, as in LD_LIBRARY_PATH", own);
            let mut said = c"".as_ptr();
            // A second copy of the driver or the runtime would know nothing of the first one's state.
            let mut handle = dlopen(file, RTLD_LAZY | RTLD_NOLOAD);
            if handle.is_null() {
                handle = self.open_in(own, &mut said);
            }
            if handle.is_null() {
                handle = open_noting_errors(file, &mut said);
            }
            if handle.is_null()
                && self.oldest_driver == 0
                && let Some(home) = home_of_installed_program(own)
            {
                let folder = text!(c"%s/%s", home, self.link_in_home.as_ptr());
                places = text!(c"%s, and in %s", places, folder);
                handle = self.open_in(folder, &mut said);
            }
            match handle.is_null() {
                true => {
                    Err(text!(c"could not load %s\n  looked in: %s%s\nfix: %s", file, places, said, self.fix.as_ptr()))
                }
                false => Ok(handle),
            }
        }
    }

    /// Not all of the toolkit's libraries look beside themselves for those that they need.
    unsafe fn open_in(&self, folder: Text, said: &mut Text) -> *mut c_void {
        // SAFETY: every string ends in a zero.
        unsafe {
            let path = text!(c"%s/%s", folder, self.file.as_ptr());
            if access(path, 0) != 0 {
                return null_mut();
            }
            for file in self.dependencies {
                if dlopen(file.as_ptr(), RTLD_LAZY | RTLD_NOLOAD).is_null() {
                    dlopen(text!(c"%s/%s", folder, file.as_ptr()), RTLD_LAZY);
                }
            }
            open_noting_errors(path, said)
        }
    }

    unsafe fn checked(&self, handle: *mut c_void) -> Result<*mut c_void, Text> {
        // SAFETY: every string ends in a zero, and the signature is cuda.h's.
        unsafe {
            if self.oldest_driver != 0 {
                let ask = self.function(handle, c"cuDriverGetVersion".as_ptr())?;
                let mut version = 0;
                core::mem::transmute::<*mut c_void, unsafe extern "C" fn(*mut c_int) -> c_int>(ask)(&mut version);
                if version < self.oldest_driver {
                    let what = text!(c"it supports CUDA %d.%d", version / 1000, version % 1000 / 10);
                    return Err(self.too_old(what));
                }
            }
            for name in self.needed {
                self.function(handle, name.as_ptr())?;
            }
        }
        Ok(handle)
    }

    unsafe fn function(&self, handle: *mut c_void, name: Text) -> Result<*mut c_void, Text> {
        // SAFETY: the handle is open, and the name ends in a zero.
        unsafe {
            let function = dlsym(handle, name);
            if function.is_null() {
                Err(self.too_old(text!(c"it lacks `%s`\n  the loader said: %s", name, dlerror())))
            } else {
                Ok(function)
            }
        }
    }

    unsafe fn too_old(&self, why: Text) -> Text {
        // SAFETY: every string ends in a zero.
        unsafe { text!(c"%s is too old for this program: %s\nfix: %s", self.file.as_ptr(), why, self.fix.as_ptr()) }
    }
}

unsafe fn open_noting_errors(file: Text, said: &mut Text) -> *mut c_void {
    // SAFETY: every string ends in a zero.
    unsafe {
        let handle = dlopen(file, RTLD_LAZY);
        if handle.is_null() {
            *said = text!(c"%s\n  the loader said: %s", *said, dlerror());
        }
        handle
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

/// cudagen's home, for a program that `cargo install` has placed, and that has therefore been built on this machine.
unsafe fn home_of_installed_program(folder: Text) -> Option<Text> {
    // SAFETY: every string ends in a zero.
    unsafe {
        if access(text!(c"%s/../.crates.toml", folder), 0) != 0 {
            return None;
        }
        let below = |variable: &CStr, rest: &CStr| {
            let value = secure_getenv(variable.as_ptr());
            (!value.is_null() && *value != 0).then(|| text!(c"%s%s", value, rest.as_ptr()))
        };
        below(c"CUDAGEN_HOME", c"")
            .or_else(|| below(c"XDG_DATA_HOME", c"/cudagen"))
            .or_else(|| below(c"HOME", c"/.local/share/cudagen"))
    }
}
