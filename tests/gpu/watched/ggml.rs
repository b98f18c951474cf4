//! Has ggml compute `3 * (a × b)` for each line of its input, on a GPU if this machine can, and otherwise on the CPU.

use ggml::*;

mod ggml {
    include!(concat!(env!("OUT_DIR"), "/cudagen/ggml.rs"));
}

const SIDE: i64 = 64;

fn main() {
    let has_gpu = usable_context(0).inspect_err(|error| println!("{error}")).is_ok();
    let ones = vec![1.0f32; (SIDE * SIDE) as usize];
    unsafe {
        let backend = if has_gpu { ggml_backend_cuda_init(0) } else { ggml_backend_cpu_init() };
        let context =
            ggml_init(ggml_init_params { mem_size: 1 << 24, mem_buffer: std::ptr::null_mut(), no_alloc: true });
        let [a, b] = [(); 2].map(|()| ggml_new_tensor_2d(context, ggml_type::GGML_TYPE_F32, SIDE, SIDE));
        let result = ggml_scale(context, ggml_mul_mat(context, a, b), 3.0);
        let graph = ggml_new_graph(context);
        ggml_build_forward_expand(graph, result);
        ggml_backend_alloc_ctx_tensors(context, backend);
        for tensor in [a, b] {
            ggml_backend_tensor_set(tensor, ones.as_ptr().cast(), 0, size_of_val(&ones[..]));
        }
        for _ in std::io::stdin().lines() {
            let mut first = 0.0f32;
            ggml_backend_graph_compute(backend, graph);
            ggml_backend_tensor_get(result, (&raw mut first).cast(), 0, size_of::<f32>());
            println!("= {first} on {:?}", std::ffi::CStr::from_ptr(ggml_backend_name(backend)));
        }
    }
}
