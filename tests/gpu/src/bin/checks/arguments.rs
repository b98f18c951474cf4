use crate::{Outcome, Skipped, Stream};
use gpu_tests::features::{self, ErrorKind, Held, Kernels, Launch, Raw, float4, sim_Mode, sim_Step};
use half::f16;

crate::checks!(
    struct_by_value,
    enum_float4_and_half,
    template_instances_and_overloads,
    null_aliased_and_untyped_pointers,
    constant_table_and_other_variables,
    kernel_of_another_architecture,
);

fn struct_by_value(stream: &Stream) -> Outcome {
    let k = Kernels::load(stream.context())?;
    let mut values = stream.clone_htod(&[1f32, 2.0])?;
    let weights = stream.clone_htod(&[10f32, 100.0])?;
    let weights = Held::reading(stream, &weights);
    let offset = float4 { w: 0.5, ..Default::default() };
    let step = sim_Step { enabled: true, amount: 3.0, mode: sim_Mode::Multiply, offset, weights: weights.address() };
    unsafe { k.sim_apply(stream, Launch::new(1, 2), step, &mut values) }?;
    assert_eq!(stream.clone_dtoh(&values)?, [30.5, 600.5]);
    Ok(())
}

fn enum_float4_and_half(stream: &Stream) -> Outcome {
    let k = Kernels::load(stream.context())?;
    let mut out = stream.alloc_zeros::<f16>(1)?;
    let v = float4 { x: 10.0, y: -1.0, z: -1.0, w: 20.0 };
    unsafe { k.mixed(stream, Launch::new(1, 1), 1, v, sim_Mode::Multiply, f16::from_f32(0.5), 100.0, &mut out) }?;
    assert_eq!(stream.clone_dtoh(&out)?, [f16::from_f32(136.5)]);
    Ok(())
}

fn template_instances_and_overloads(stream: &Stream) -> Outcome {
    let k = Kernels::load(stream.context())?;
    let one = Launch::new(1, 1);
    let mut floats = stream.alloc_zeros::<f32>(1)?;
    let mut ints = stream.alloc_zeros::<i32>(1)?;
    unsafe {
        k.fill_f32_ptr(stream, one, &mut floats)?;
        k.scale_f32_3(stream, one, &mut floats)?;
        k.fill_i32_ptr(stream, one, &mut ints)?;
        k.scale_i32_4(stream, one, &mut ints)?;
    }
    assert_eq!((stream.clone_dtoh(&floats)?, stream.clone_dtoh(&ints)?), (vec![6.0], vec![4]));
    Ok(())
}

fn null_aliased_and_untyped_pointers(stream: &Stream) -> Outcome {
    let k = Kernels::load(stream.context())?;
    let x = stream.clone_htod(&[0f32, 1.0, 2.0])?;
    let mut y = stream.alloc_zeros::<f32>(2)?;
    unsafe { k.add(stream, Launch::new(1, 2), &x.slice(1..), &Raw::null(stream), &mut y) }?;
    let both = Held::writing(stream, &mut y);
    unsafe { k.add(stream, Launch::new(1, 2), &both.raw(), &both.raw(), &mut both.raw()) }?;
    drop(both);
    let mut bits = stream.alloc_zeros::<u32>(2)?;
    unsafe { k.copy_bytes(stream, Launch::new(1, 8), &y, &mut bits) }?;
    assert_eq!(stream.clone_dtoh(&bits)?, [202f32.to_bits(), 204f32.to_bits()]);
    Ok(())
}

fn constant_table_and_other_variables(stream: &Stream) -> Outcome {
    let k = Kernels::load(stream.context())?;
    k.table()?.write(stream, &[1.0, 2.0, 3.0, 4.0])?;
    k.table()?.write_slice(stream, &[0.5])?;
    k.first_bias()?.write(stream, &10)?;
    k.second_bias()?.write(stream, &20)?;
    k.managed()?.write(stream, &100)?;
    let mut out = stream.alloc_zeros::<f32>(4)?;
    let mut bias = stream.alloc_zeros::<i32>(1)?;
    unsafe { k.look_up(stream, Launch::new(1, 4), &mut out) }?;
    unsafe { k.read_bias(stream, Launch::new(1, 1), &mut bias) }?;
    assert_eq!((stream.clone_dtoh(&out)?, stream.clone_dtoh(&bias)?), (vec![110.5, 112.0, 113.0, 114.0], vec![20]));
    assert_eq!((k.launches()?.read(stream)?, k.primes()?.to_vec(stream)?), (12, vec![2, 3, 5]));
    assert_eq!(k.table()?.write_slice(stream, &[0.0; 5]).unwrap_err().kind(), ErrorKind::Limit);
    Ok(())
}

fn kernel_of_another_architecture(stream: &Stream) -> Outcome {
    let k = Kernels::load(stream.context())?;
    if !features::SYMBOLS.contains(&"_Z11turing_onlyv") || stream.context().compute_capability()?.0 < 8 {
        return Err(Skipped("it needs code for 75, and a later GPU").into());
    }
    let error = k.function("turing_only").unwrap_err();
    println!("        {error}");
    assert!(error.kind() == ErrorKind::Unavailable && !k.has("turing_only") && k.has("mixed"));
    Ok(())
}
