//! The emitters on plain values, with no compiler.

use super::{host, images, ptx};
use crate::contents::{CompiledSource, Contents};
use crate::definitions::Bindgen;
use crate::request::{Diagnostics, Request};
use crate::unify::unify;
use crate::{Api, Generated, Remarks, Side};
use cudagen_base::error::{Error, ErrorKind, Result};
use cudagen_config::{Bindings, Launchers};
use cudagen_cpp::interface::{
    Definition, Field, Images, Interface, Kernel, Layout, Parameter, Record, Scalar, Shape, Type, Types,
};
use std::path::{Path, PathBuf};

const FLOAT: Type = Type::Scalar(Scalar::Float(32));

/// Each parameter comes with the size that the PTX gives it.
fn kernel(name: &str, parameters: &[(&str, Type, u64)]) -> Kernel {
    Kernel {
        symbol: name.into(),
        name: name.into(),
        parameters: Ok(parameters
            .iter()
            .map(|(name, ty, _)| Parameter { name: Some(name.to_string()), ty: ty.clone() })
            .collect()),
        layouts: parameters.iter().map(|&(.., size)| Layout { size, align: size }).collect(),
        architectures: vec!["90".into()],
        bounds: Vec::new(),
        demands: Vec::new(),
        line: 0,
        is_tile: false,
    }
}

fn record(field: Type) -> Definition {
    let shape = Shape::Record(Record { fields: vec![Field::new(Some("x".into()), field)], ..Record::default() });
    Definition { layout: Some(Layout { size: 4, align: 4 }), ..Definition::new(shape) }
}

fn contents<'a>(kernels: Vec<Kernel>, images: &'a Images<PathBuf>) -> Contents<'a> {
    let mut interfaces = vec![Interface { kernels, ..Interface::default() }];
    let unified = unify(&mut interfaces, &["k"], &Types::new());
    Contents::new(&[CompiledSource { index: 0, name: "k", path: "k.cu", images }], interfaces, unified, None, false)
        .unwrap()
}

fn api(contents: &mut Contents, remarks: &mut Remarks) -> Api {
    let bindgen = Bindgen { target: "", bindings: &Bindings::default(), run: &|_| panic!("scalars need no bindgen") };
    contents.api("m", &Launchers::default(), &bindgen, &Default::default(), remarks).unwrap()
}

#[test]
fn a_launcher_has_the_kernels_types_and_a_wrong_size_leaves_it_out() {
    let parameters =
        [("stream", FLOAT, 4), ("x", Type::pointer(FLOAT, true), 8), ("any", Type::pointer(Type::Void, false), 8)];
    let images = Images::new("k.fatbin".into());
    let mut remarks = Remarks::default();
    let api = api(
        &mut contents(vec![kernel("scale", &parameters), kernel("odd", &[("x", FLOAT, 8)])], &images),
        &mut remarks,
    );
    let expected = "pub unsafe fn scale<T2>(&self, stream: &CudaStream, config: impl Into<Launch>, \
                    stream_: f32, x: &impl DevicePtr<f32>, any: &mut impl DevicePtrMut<T2>) -> Result<(), Error> {";
    let methods: Vec<_> = api.methods.lines().map(str::trim).filter(|line| line.starts_with("pub ")).collect();
    assert_eq!(methods, [expected]);
    assert!(
        matches!(&remarks.warnings[..], [only] if only.contains("`odd`") && only.contains("gives 8 bytes to what reads as f32"))
    );
}

#[test]
fn an_edited_kernel_is_served_by_its_own_image() {
    let mut images = Images::new(PathBuf::from("/out/m/k.fatbin"));
    images.add("/out/m/k.0.fatbin".into(), ["b".to_owned()]);
    let mut contents = contents(vec![kernel("b", &[]), kernel("a", &[])], &images);
    let api = api(&mut contents, &mut Remarks::default());
    assert_eq!(api.images, ["k"], "committed bindings must not depend on the edits");
    assert_eq!(
        Vec::from_iter(contents.kernels.iter().map(|kernel| (kernel.method.as_str(), kernel.image))),
        [("a", 0), ("b", 1)]
    );

    let skipped = images::file("m", &Launchers::default(), &api, None);
    assert!(skipped.contains("pub static K: &[u8] = &[];") && skipped.contains("AVAILABLE: bool = false"));
}

#[test]
fn a_generated_name_yields_to_the_users_in_every_kind_of_module() {
    let images = Images::new("k.fatbin".into());
    let mut api = api(&mut contents(vec![kernel("load", &[])], &images), &mut Remarks::default());
    api.types = "pub struct Error {\n}\npub struct Error_ {\n}\npub type runs_on = u8;\n".into();
    api.constants = "pub const AVAILABLE: u8 = 1;\npub const K: u8 = 2;\n".into();
    let source = ptx::PtxSource { name: "k", path: "k.cu", ptx: None };
    for (text, expected) in [
        (
            images::file("m", &Launchers::default(), &api, None),
            &["unsafe fn load(", "pub fn load_(", "Error as Error__, ErrorKind,", "is_built: super::AVAILABLE_,"][..],
        ),
        (host::file("m", None, &api), &["const AVAILABLE_: bool", "runs_on as runs_on_,"]),
        (ptx::file("m", None, &[source], &api, Path::new("m.rs")), &["const AVAILABLE_: bool", "const K_: &str"]),
    ] {
        for part in expected {
            assert!(text.contains(part), "missing {part:?} in:\n{text}");
        }
    }
}

#[test]
fn a_path_stays_text_in_generated_code() {
    let source = ptx::PtxSource { name: "all", path: "a\nfn injected() {}", ptx: Some(Path::new("/out/m/a\".ptx")) };
    let text = ptx::file("m", None, &[source], &Api::default(), Path::new("/out/m.rs"));
    let expected =
        "#[doc = \"The PTX of `a\\nfn injected() {}`.\"]\npub const ALL_: &str = include_str!(\"m/a\\\".ptx\");\n}\n";
    assert!(text.ends_with(expected), "{text}");
}

#[test]
fn a_type_that_libclang_lays_out_otherwise_becomes_bytes() {
    let run = |request: &Request| -> Result<Generated> {
        let refusal = Diagnostics("static assertion failed: cudagen-layout-of-P;".into());
        match request.header.contains("uint8_t bytes[4]") {
            true => Ok(Generated { code: "as bytes".into(), ..Generated::default() }),
            false => Err(Error::new(ErrorKind::Bindings, "refused").caused_by(refusal)),
        }
    };
    let mut types = Types::from([("P".into(), record(FLOAT))]);
    let mut remarks = Remarks::default();
    let bindgen = Bindgen { target: "", bindings: &Bindings::default(), run: &run };
    assert_eq!(bindgen.define(&mut types, &mut Vec::new(), Side::Device, &mut remarks).unwrap(), "as bytes");
    assert!(matches!(&remarks.warnings[..], [only] if only.starts_with("`P` is bound as plain bytes")));
}
