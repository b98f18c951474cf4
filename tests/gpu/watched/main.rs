//! Answers each line of its input, while `cargo cudagen watch` changes its kernels.

use cudarc::driver::{CudaContext, DevicePtr, sys};

macro_rules! modules {
    ($($name:ident)*) => {$(mod $name { include!(concat!(env!("OUT_DIR"), "/cudagen/", stringify!($name), ".rs")); })*};
}
modules!(typed bare plain linked driven);

type Outcome<T> = Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// A context of its own stands for another GPU.
fn launch_for_ever() -> Outcome<()> {
    let context = CudaContext::new_non_primary(0, 0)?;
    let stream = context.new_stream()?;
    let kernels = typed::Kernels::load(&context)?;
    let mut out = stream.alloc_zeros::<i32>(1)?;
    let mut last = 0;
    loop {
        unsafe { kernels.steady(&stream, typed::Launch::new(1, 1), &mut out) }?;
        let version = stream.clone_dtoh(&out)?[0];
        if std::mem::replace(&mut last, version) != version {
            println!("a thread has version {version}");
        }
    }
}

fn main() -> Outcome<()> {
    let context = typed::usable_context(0)?;
    unsafe { context.disable_event_tracking() };
    let stream = context.new_stream()?;
    let handle = stream.cu_stream().cast();
    let typed = typed::Kernels::load(&context)?;
    let bare = bare::Kernels::load()?;
    let mut out = stream.alloc_zeros::<i32>(2)?;
    let second = bare::Raw::at(out.device_ptr(&stream).0 + 4);
    typed.gain()?.write(&stream, &3)?;
    unsafe { bare.gain()?.write(handle, &3) }?;
    let config = typed::Launch::new(1, 1).shared_bytes(60_000);
    let mut graphs = Vec::new();
    for line in std::io::stdin().lines() {
        match line?.as_str() {
            "thread" => {
                std::thread::spawn(|| println!("a thread has failed: {:?}", launch_for_ever()));
                println!("= started");
            }
            "capture" => {
                stream.begin_capture(sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_THREAD_LOCAL)?;
                unsafe { typed.digits(&stream, config, &mut out) }?;
                graphs.extend(stream.end_capture(sys::CUgraphInstantiate_flags(0))?);
                graphs[0].launch()?;
                println!("= {}", stream.clone_dtoh(&out)?[0]);
            }
            way => unsafe {
                let way = way.parse()?;
                typed.digits(&stream, config, &mut out)?;
                bare.digits(handle, bare::Launch::new(1, 1).shared_bytes(60_000), second)?;
                let from_cpp = [plain::plain(way), linked::linked(way), driven::driven(way)];
                println!("= {:?}", [&stream.clone_dtoh(&out)?[..], &from_cpp].concat());
            },
        }
    }
    Ok(())
}
