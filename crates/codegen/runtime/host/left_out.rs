type Cause = &'static str;

const LEFT_OUT: Cause = "this program was built without its CUDA code\nfix: build it with a CUDA toolkit";

const fn can_run_on(_major: i32, _minor: i32) -> bool {
    false
}

const fn load() -> Result<(), Cause> {
    Err(LEFT_OUT)
}

const fn context(_ordinal: usize) -> Result<*mut core::ffi::c_void, Cause> {
    Err(LEFT_OUT)
}
