//! What the runtime says after a kernel has failed an `assert`. This is a program of its own, because the failure
//! leaves its process without a usable context.

use cudarc::driver::CudaContext;
use gpu_tests::features::{ErrorKind, Kernels, Launch};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let context = CudaContext::new(0)?;
    let stream = context.default_stream();
    let k = Kernels::load(&context)?;
    let one = Launch::new(1, 1);
    unsafe { k.assert_positive(&stream, one, 0) }?;
    assert!(stream.synchronize().is_err());

    // The first kernel is loaded, and the image of the second is not.
    let launches = unsafe { [k.assert_positive(&stream, one, 1), k.bounded(&stream, one)] };
    for result in launches.into_iter().chain([k.preload()]) {
        let error = result.unwrap_err();
        println!("{error}");
        assert_eq!(error.kind(), ErrorKind::Driver);
        assert!(error.to_string().contains("an earlier kernel failed an `assert`"));
    }
    assert!(k.has("assert_positive") && k.has("bounded") && !k.has("absent"));
    assert!(context.compute_capability()?.0 < 8 || !k.has("turing_only"));
    println!("ok      after_assert");
    Ok(())
}
