//! The modules under test. All of them are linted with the crate, the corpus's 755 launchers too.

macro_rules! modules {
    ($($name:ident)*) => {$(
        pub mod $name {
            include!(concat!(env!("OUT_DIR"), "/cudagen/", stringify!($name), ".rs"));
        }
    )*};
}

modules!(features checked bare lazy hopper attributes tensor_map text linked optimised host twin_8 twin_16 twin_32 twin_64 corpus);

#[test]
fn every_kernel_of_the_corpus_has_a_typed_launcher() {
    let code = include_str!(concat!(env!("OUT_DIR"), "/cudagen/corpus.rs"));
    assert_eq!((corpus::ARCHITECTURES, corpus::SYMBOLS.len()), (&["sm_90", "compute_90"][..], 755));
    for symbol in corpus::SYMBOLS {
        assert!(
            code.contains(&format!("pub unsafe fn {symbol}(")) || code.contains(&format!("pub unsafe fn {symbol}<")),
            "{symbol}"
        );
    }
}
