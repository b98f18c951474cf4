use crate::{Outcome, Stream};
use gpu_tests::corpus::{self, Kernels, Launch, Raw};
use half::{bf16, f16};

crate::checks!(
    corpus_affine,
    corpus_add_in_half,
    corpus_cast_to_bf16,
    corpus_softmax,
    corpus_where,
    corpus_argsort,
    corpus_dequantize,
    corpus_lookup_by_name,
);

const N: usize = 1024;

fn input() -> Vec<f32> {
    (0..N).map(|i| (i * 389 % N) as f32 / 128.0 - 4.0).collect()
}

fn assert_close(gpu: Vec<f32>, cpu: impl Iterator<Item = f32>) {
    let cpu: Vec<_> = cpu.collect();
    assert_eq!(gpu.len(), cpu.len());
    gpu.iter().zip(cpu).for_each(|(gpu, cpu)| assert!((gpu - cpu).abs() <= 1e-5 * cpu.abs(), "{gpu} is not {cpu}"));
}

fn corpus_affine(stream: &Stream) -> Outcome {
    let k = Kernels::load(stream.context())?;
    let x = stream.clone_htod(&input())?;
    let mut out = stream.alloc_zeros(N)?;
    unsafe { k.affine_f32(stream, Launch::for_elements(N), N, 0, &Raw::null(stream), &x, &mut out, 3.0, 0.5) }?;
    assert_close(stream.clone_dtoh(&out)?, input().iter().map(|x| x * 3.0 + 0.5));
    Ok(())
}

fn corpus_add_in_half(stream: &Stream) -> Outcome {
    let halves: Vec<_> = input().into_iter().map(f16::from_f32).collect();
    let k = Kernels::load(stream.context())?;
    let x = stream.clone_htod(&halves)?;
    let mut out = stream.alloc_zeros(N)?;
    unsafe { k.badd_f16(stream, Launch::for_elements(N), N, 0, &Raw::null(stream), &x, &x, &mut out) }?;
    assert!(stream.clone_dtoh(&out)?.into_iter().eq(halves.iter().map(|x| *x + *x)));
    Ok(())
}

fn corpus_cast_to_bf16(stream: &Stream) -> Outcome {
    let k = Kernels::load(stream.context())?;
    let x = stream.clone_htod(&input())?;
    let mut out = stream.alloc_zeros(N)?;
    unsafe { k.cast_f32_bf16(stream, Launch::for_elements(N), N, 0, &Raw::null(stream), &x, &mut out) }?;
    assert!(stream.clone_dtoh(&out)?.into_iter().eq(input().into_iter().map(bf16::from_f32)));
    Ok(())
}

fn corpus_softmax(stream: &Stream) -> Outcome {
    let k = Kernels::load(stream.context())?;
    let x = stream.clone_htod(&input())?;
    let mut out = stream.alloc_zeros(N)?;
    unsafe { k.softmax_f32(stream, Launch::new(1, (1, 32)), &x, &mut out, N as i32) }?;
    let total: f32 = input().iter().map(|x| x.exp()).sum();
    assert_close(stream.clone_dtoh(&out)?, input().iter().map(|x| x.exp() / total));
    Ok(())
}

fn corpus_where(stream: &Stream) -> Outcome {
    let k = Kernels::load(stream.context())?;
    let x = stream.clone_htod(&input())?;
    let mask: Vec<_> = (0..N).map(|i| u8::from(i % 3 == 0)).collect();
    let mask = stream.clone_htod(&mask)?;
    let ones = stream.clone_htod(&[1f32; N])?;
    let shape_and_strides = stream.clone_htod(&[N, 1, 1, 1])?;
    let mut out = stream.alloc_zeros(N)?;
    unsafe { k.where_u8_f32(stream, Launch::for_elements(N), N, 1, &shape_and_strides, &mask, &x, &ones, &mut out) }?;
    assert_close(stream.clone_dtoh(&out)?, input().iter().enumerate().map(|(i, x)| if i % 3 == 0 { *x } else { 1.0 }));
    Ok(())
}

fn corpus_argsort(stream: &Stream) -> Outcome {
    let k = Kernels::load(stream.context())?;
    let values = input();
    let x = stream.clone_htod(&values)?;
    let mut order = stream.alloc_zeros(N)?;
    let launch = Launch::new(1, N as u32).shared_bytes(4 * N as u32);
    unsafe { k.asort_asc_f32(stream, launch, &x, &mut order, N as i32, N as i32) }?;
    let mut expected: Vec<_> = (0..N as u32).collect();
    expected.sort_by(|a, b| values[*a as usize].total_cmp(&values[*b as usize]));
    assert_eq!(stream.clone_dtoh(&order)?, expected);
    Ok(())
}

fn corpus_dequantize(stream: &Stream) -> Outcome {
    // A q8_0 block is a half-precision scale and 32 signed bytes.
    let quantised = |i: usize| (i % 251) as u8;
    let block = |block: usize| {
        f16::from_f32(0.25).to_le_bytes().into_iter().chain((32 * block..32 * block + 32).map(quantised))
    };
    let bytes: Vec<u8> = (0..N / 32).flat_map(block).collect();
    let k = Kernels::load(stream.context())?;
    let x = stream.clone_htod(&bytes)?;
    let mut out = stream.alloc_zeros(N)?;
    unsafe { k.dequantize_block_q8_0_f32(stream, Launch::new(N as u32 / 256, 32), &x, &mut out, N as i32 / 32) }?;
    assert_close(stream.clone_dtoh(&out)?, (0..N).map(|i| f32::from(quantised(i) as i8) * 0.25));
    Ok(())
}

fn corpus_lookup_by_name(stream: &Stream) -> Outcome {
    let k = Kernels::load(stream.context())?;
    let found = corpus::SYMBOLS.iter().filter(|symbol| k.has(symbol)).count();
    println!("        the driver finds {found} of {} kernels", corpus::SYMBOLS.len());
    assert!(found >= if stream.context().compute_capability()? == (9, 0) { 755 } else { 591 });
    Ok(())
}
