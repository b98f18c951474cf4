use basics::kernels::Launch;
use half::bf16;

// Where no chosen architecture has what the module `requires`, it is left out, and this cfg is not set.
#[cfg(cudagen_tensor)]
mod tensor {
    include!(concat!(env!("OUT_DIR"), "/cudagen/tensor.rs"));
}

const N: usize = 256;

fn main() -> basics::Result {
    let (stream, k) = basics::open_gpu()?;
    let matrix = |period: usize| (0..N * N).map(|i| bf16::from_f32((i % period) as f32 - 3.0)).collect::<Vec<_>>();
    let a = matrix(7);
    let b = matrix(11);
    let expected = |i: usize| (0..N).map(|k| a[i / N * N + k].to_f32() * b[k * N + i % N].to_f32()).sum();
    let a_gpu = stream.clone_htod(&a)?;
    let b_gpu = stream.clone_htod(&b)?;
    let mut c = stream.alloc_zeros::<f32>(N * N)?;

    unsafe { k.product_plain(&stream, Launch::for_2d((N, N), (32, 8)), &a_gpu, &b_gpu, &mut c, N as i32) }?;
    basics::compare("plain product", &stream.clone_dtoh(&c)?, expected)?;

    #[cfg(cudagen_tensor)]
    {
        // The program may have been built for other GPUs than the one that it finds, so ask that one too.
        let tensor = tensor::Kernels::load(stream.context())?;
        if tensor.has("product") {
            let launch = tensor::Launch::new((N as u32 / 16, N as u32 / 16), 32);
            let mut c = stream.alloc_zeros(N * N)?;
            unsafe { tensor.product(&stream, launch, &a_gpu, &b_gpu, &mut c, N as i32) }?;
            return basics::compare("Tensor Core product", &stream.clone_dtoh(&c)?, expected);
        }
    }
    println!("This build has no Tensor Core code for this GPU, so the plain product is the one to use.");
    Ok(())
}
