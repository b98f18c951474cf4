// Opens the libraries behind a module's stubs. It becomes an object of its own, which no Rust library is linked for, so
// it may call only the system and must not panic. It takes no lock, because the loader holds one while constructors run.
// `linux.rs` or `windows.rs` stands in front of it.

use core::ffi::{CStr, c_char, c_int, c_void};
use core::ptr::{null, null_mut};
use core::sync::atomic::{AtomicPtr, Ordering};

/// The status with which Linux's loader ends a program that lacks a library.
const MISSING_LIBRARY: c_int = 127;

/// A C string on the heap, whose address is therefore even. A program makes only a few, and frees none.
type Text = *const c_char;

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
            Err(message) => end_with(message),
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
            let mut places = text!(c"%s, and where the loader looks, as in %s", own, SEARCH_PATH.as_ptr());
            let mut said = c"".as_ptr();
            // A second copy of the driver or the runtime would know nothing of the first one's state.
            let mut handle = open_if_loaded(file);
            if handle.is_null() {
                handle = self.open_in(own, &mut said);
            }
            if handle.is_null() {
                handle = open_noting_errors(file, false, &mut said);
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
            if !exists(path) {
                return null_mut();
            }
            for file in self.dependencies {
                if open_if_loaded(file.as_ptr()).is_null() {
                    open_file(text!(c"%s/%s", folder, file.as_ptr()), true);
                }
            }
            open_noting_errors(path, true, said)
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
            let function = address_of(handle, name);
            if function.is_null() {
                Err(self.too_old(text!(c"it lacks `%s`\n  the loader said: %s", name, loaders_error())))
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

unsafe fn open_noting_errors(file: Text, is_path: bool, said: &mut Text) -> *mut c_void {
    // SAFETY: every string ends in a zero.
    unsafe {
        let handle = open_file(file, is_path);
        if handle.is_null() {
            *said = text!(c"%s\n  the loader said: %s", *said, loaders_error());
        }
        handle
    }
}

/// cudagen's home, for a program that `cargo install` has placed, and that has therefore been built on this machine.
unsafe fn home_of_installed_program(folder: Text) -> Option<Text> {
    // SAFETY: every string ends in a zero.
    unsafe {
        if !exists(text!(c"%s/../.crates.toml", folder)) {
            return None;
        }
        let below = |name: &CStr, rest: &CStr| {
            let value = variable(name);
            (!value.is_null() && *value != 0).then(|| text!(c"%s%s", value, rest.as_ptr()))
        };
        below(c"CUDAGEN_HOME", c"")
            .or_else(|| below(c"XDG_DATA_HOME", c"/cudagen"))
            .or_else(|| below(USUAL_HOME[0], USUAL_HOME[1]))
    }
}
