//! The checks of an edited object, for the program and as a shared library.

mod ops {
    include!(concat!(env!("OUT_DIR"), "/cudagen/ops.rs"));
}

#[unsafe(no_mangle)]
pub extern "C" fn edited_object_passes() -> bool {
    unsafe { ops::check_kernels() }
}
