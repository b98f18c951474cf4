//! Every kind of module from a pack, device code from another crate, and one C name in three modules.

use base as _;
use cudarc::driver::{CudaContext, LaunchConfig, PushKernelArg};

macro_rules! modules {
    ($($name:ident)*) => {$(
        mod $name {
            include!(concat!(env!("OUT_DIR"), "/cudagen/", stringify!($name), ".rs"));
        }
    )*};
}
modules!(kernels text linked fast fallback project);

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let context = CudaContext::new(0)?;
    let stream = context.default_stream();
    let (major, minor) = context.compute_capability()?;
    let mut out = stream.alloc_zeros::<i32>(1)?;
    unsafe { kernels::Kernels::load(&context)?.scale(&stream, kernels::Launch::new(1, 1), &mut out, 5) }?;
    assert_eq!(stream.clone_dtoh(&out)?, [15]);

    let seven = context.load_module(text::TEXT.into())?.load_function("seven")?;
    unsafe { stream.launch_builder(&seven).arg(&mut out).launch(LaunchConfig::for_num_elems(1)) }?;
    assert_eq!(stream.clone_dtoh(&out)?, [7]);

    assert_eq!(unsafe { linked::through_both_crates() }, 12);
    assert_eq!(unsafe { (fallback::path(), project::path()) }, (2, 3));
    assert!(fallback::runs_on(major, minor) && fast::runs_on(major, minor) == (major >= 8));
    #[cfg(cudagen_fast)]
    if fast::runs_on(major, minor) {
        assert_eq!(unsafe { fast::path() }, 1);
    }
    println!("the program from packs gives the right results on {major}.{minor}");
    Ok(())
}
