//! One way into each parser that cudagen has of its own, for `cargo xtask fuzz` and for replaying what it found.

use crate::cli::inspect::{Collector, Launch, html};
use cudagen_binary::coff::Coff;
use cudagen_config::arch::{Dialect, Request, Requirement};
use cudagen_cpp::{canonical, comments, condition, declarations, depfile};
use cudagen_link::pack::{Index, container};
use cudagen_nvcc::diagnostics;
use cudagen_nvcc::usage;

/// The parser that `name` stands for must take any bytes without a panic.
pub fn parse(name: &str, bytes: &[u8]) {
    let text = &*String::from_utf8_lossy(bytes);
    match name {
        "fatbin" => {
            let mut collector = Collector::default();
            if collector.add_all(std::io::Cursor::new(bytes)).is_ok() {
                html::page("", &collector.finish(None, Launch::default()));
            }
        }
        "coff" => {
            if let Some(object) = Coff::parse(bytes) {
                drop((object.definitions(), object.named_to_linker(), object.fingerprint()));
                drop((object.renamed(&|_| Some(".1"), Some("anchor")), object.with_section(".blob", b"new")));
            }
        }
        "depfile" => drop((depfile::parse(text), depfile::from_line_markers(text, "/nowhere".as_ref()))),
        "ptxas" => {
            drop((usage::parse(text, false), usage::parse(text, true), diagnostics::for_editors(text, "".as_ref())))
        }
        "lowered" => {
            cudagen_nvcc::signatures::parse_everything(text);
            cudagen_engine::phases::parse_everything(text);
            cudagen_codegen::names::readable(&cudagen_cpp::demangle::signature(text));
        }
        "source" => {
            drop((canonical::of(text), cudagen_cpp::msvc::normalised(text, &cudagen_base::files::with_slashes)));
            let mut found = declarations::read(text, &|_| false, true);
            let read = |_: &std::path::Path| Some(text.to_owned());
            let mut comments = comments::Comments::new("/nowhere".as_ref(), &read);
            comments.attach(&mut found);
            drop(comments.unused());
            drop(declarations::sites::read(text, &|_| false));
            drop(declarations::reach::from(&[(String::new(), text.to_owned())].into(), text, &|_| false));
            cudagen_engine::phases::parse_everything(text);
        }
        "conditions" => drop(condition::parse(text)),
        "architectures" => drop((Request::parse(text, Dialect::Cmake, ""), Requirement::parse(text))),
        "index" => drop(Index::parse(text).map(|index| index.to_json())),
        "pack" => {
            drop(container::read(&mut &*bytes, &mut |_| Ok(Box::new(std::io::sink()))));
            drop(container::read_stream(&mut &*bytes, &mut |_| Ok(Box::new(std::io::sink()))));
        }
        "timings" => crate::cli::timings::parse_everything(text),
        _ => panic!("there is no parser `{name}`"),
    }
}

/// Each folder of `tests/fixtures/fuzz` holds one parser's seeds, and the inputs that once broke it.
#[test]
fn kept_inputs_and_every_start_of_them_are_read_without_a_panic() {
    let folders = cudagen_base::files::children(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/fuzz").as_ref());
    assert_eq!(folders.len(), 11);
    for folder in folders {
        for bytes in cudagen_base::files::children(&folder).iter().map(|path| std::fs::read(path).unwrap()) {
            let step = 1 + bytes.len() / 200;
            (0..=bytes.len())
                .rev()
                .step_by(step)
                .for_each(|end| parse(&cudagen_base::files::name(&folder), &bytes[..end]));
        }
    }
}
