//! A Python module that runs a generic kernel on PyTorch's tensors and its current stream.

use kernels::{Kernels, Launch, Raw};
use pyo3::exceptions::{PyRuntimeError, PyTypeError, PyValueError};
use pyo3::prelude::*;
use std::sync::LazyLock;

mod kernels {
    include!(concat!(env!("OUT_DIR"), "/cudagen/kernels.rs"));
}

/// One value serves every GPU and every thread.
static KERNELS: LazyLock<Result<Kernels, kernels::Error>> = LazyLock::new(Kernels::load);

type Tensor<'py> = Bound<'py, PyAny>;

/// A tensor as a pointer argument, with the length that the kernel's `@requires` line checks.
fn raw<T>(tensor: &Tensor) -> PyResult<Raw<T>> {
    Ok(Raw::at(tensor.call_method0("data_ptr")?.extract()?).with_len(tensor.call_method0("numel")?.extract()?))
}

fn launch<T: kernels::swiglu::T>(stream: usize, [gate, value, out]: [&Tensor; 3]) -> PyResult<()> {
    let failed = |error: &kernels::Error| PyRuntimeError::new_err(error.to_string());
    let instance = KERNELS.as_ref().map_err(failed)?.swiglu::<T>().map_err(|error| failed(&error))?;
    let n = out.call_method0("numel")?.extract()?;
    // SAFETY: the stream is PyTorch's, and the tensors are contiguous, hold `T`, and lie on that stream's GPU.
    unsafe { instance.launch(stream as _, Launch::for_elements(n), raw(gate)?, raw(value)?, raw(out)?, n) }
        .map_err(|error| failed(&error))
}

/// Returns `silu(gate) * value`.
#[pyfunction]
fn forward<'py>(gate: &Tensor<'py>, value: &Tensor<'py>) -> PyResult<Tensor<'py>> {
    let torch = gate.py().import("torch")?;
    let cuda = torch.getattr("cuda")?;
    let device = gate.getattr("device")?;
    let dtype = gate.getattr("dtype")?;
    if !gate.getattr("is_cuda")?.is_truthy()?
        || value.getattr("device")?.ne(&device)?
        || value.getattr("dtype")?.ne(&dtype)?
    {
        return Err(PyValueError::new_err("both tensors must have one type, and lie on one GPU"));
    }
    let launch = match dtype.to_string().as_str() {
        "torch.float32" => launch::<f32>,
        "torch.float16" => launch::<kernels::__half>,
        "torch.bfloat16" => launch::<kernels::__nv_bfloat16>,
        other => return Err(PyTypeError::new_err(format!("there is no kernel for {other}"))),
    };
    let gate = gate.call_method0("contiguous")?;
    let value = value.call_method0("contiguous")?;
    let out = torch.call_method1("empty_like", (&gate,))?;
    let stream = cuda.call_method1("current_stream", (&device,))?.getattr("cuda_stream")?.extract()?;

    // PyTorch's default stream is null on every GPU, so the thread's device decides which one is meant.
    let guard = cuda.call_method1("device", (&device,))?;
    guard.call_method0("__enter__")?;
    let launched = launch(stream, [&gate, &value, &out]);
    guard.call_method1("__exit__", ((), (), ()))?;
    launched.map(|()| out)
}

#[pymodule]
fn swiglu(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(forward, module)?)
}
