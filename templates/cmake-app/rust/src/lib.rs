use std::ffi::{CString, c_char};

mod ops {
    include!(concat!(env!("OUT_DIR"), "/cudagen/ops.rs"));
}

/// Replaces each value with `2 * value + 1`, on the GPU. Gives null, or what went wrong.
///
/// # Safety
/// `values` must point to `n` floats.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn double_and_add_one(values: *mut f32, n: usize) -> *const c_char {
    if let Err(error) = ops::usable_context(0) {
        return CString::new(error.to_string()).unwrap_or_default().into_raw();
    }
    let values = unsafe { std::slice::from_raw_parts_mut(values, n) };
    let mut results = vec![1.0; n];
    let status = unsafe { ops::saxpy(2.0, values.as_ptr(), results.as_mut_ptr(), n) };
    if status != ops::cudaError::cudaSuccess {
        return unsafe { ops::explain(status) };
    }
    values.copy_from_slice(&results);
    std::ptr::null()
}
