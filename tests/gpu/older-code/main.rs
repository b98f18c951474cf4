//! Linked device code that was built for 8.0 alone, which a later GPU can run only through its PTX.

mod relocatable {
    include!(concat!(env!("OUT_DIR"), "/cudagen/relocatable.rs"));
}
mod optimised {
    include!(concat!(env!("OUT_DIR"), "/cudagen/optimised.rs"));
}

fn main() {
    assert_eq!([relocatable::ARCHITECTURES, optimised::ARCHITECTURES], [["sm_80", "compute_80"]; 2]);
    let mut values = [7, 7];
    let errors = unsafe { [relocatable::scale_on_gpu(&mut values[0]).0, optimised::scale_on_gpu(&mut values[1]).0] };
    assert_eq!((errors, values), ([0, 0], [21, 35]));
    assert!(relocatable::runs_on(9, 0) && optimised::runs_on(9, 0));
    println!("modules with `rdc` and `lto` for 8.0 ran, and their results are right");
}
