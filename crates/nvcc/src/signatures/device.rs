//! Describes a source's kernels and variables, over all the architectures it was built for.

use super::lowered::{self, Lowered};
use super::measure::Known;
use super::probe::Probe;
use super::tile;
use super::{View, ptx};
use crate::Nvcc;
use crate::tools::cicc::Intermediates;
use cudagen_base::collections::Collect;
use cudagen_base::error::{Error, ErrorKind, Result};
use cudagen_config::arch::Arch;
use cudagen_config::plan::Source;
use cudagen_cpp::interface::{Demands, Interface, Kernel, Parameter, Shape, Type, Types, Variable};
use cudagen_cpp::{demangle, outline, tokens};
use std::collections::{BTreeMap, HashMap, HashSet};

pub fn describe(nvcc: &Nvcc, source: &Source, views: &[View]) -> Result<Interface> {
    let mut merged = Interface::default();
    let is_system = |file: &str| nvcc.is_system(file);
    // Architectures nearly always agree, and then nvcc need not be asked again.
    let mut measured: Vec<(Interface, Interface)> = Vec::new();
    for view in views {
        let Intermediates { lowered, stub, ptx } = view.intermediates;
        let mut lowered = lowered::parse(lowered, nvcc.toolchain.target.is_windows());
        let mut known = Known::new(std::mem::take(&mut lowered.types));
        let mut contents = ptx::parse(ptx);
        if view.arch.capability >= tile::OLDEST {
            // The compiler chooses a tile kernel's threads, and CUDA wants it launched with blocks of one.
            let demands = Some(Demands { block: vec![1; 3], ..Demands::default() });
            let entry = |symbol: &String| ptx::Entry {
                symbol: symbol.clone(),
                demands: demands.clone(),
                ..ptx::Entry::default()
            };
            contents.entries.extend(lowered.tiles.iter().map(entry));
        } else if let Some(symbol) = lowered.tiles.first()
            && views.iter().all(|view| view.arch.capability < tile::OLDEST)
        {
            return Err(super::tile::refusal(symbol, &source.path, "it needs the architecture 80 or later")
                .fix("set `requires = \">=80\"` on its module, or select such an architecture"));
        }
        let mut interface = signatures(contents, &lowered, stub, &mut known, &is_system);
        interface.types = known.reached(&mut interface);

        let questions = Interface { kernels: Vec::new(), ..interface.clone() };
        if let Some((_, answers)) = measured.iter().find(|(asked, _)| *asked == questions) {
            interface = Interface { kernels: interface.kernels, ..answers.clone() };
        } else {
            known.complete(&mut interface, || probe(nvcc, source, view)).map_err(|error| match error.kind() {
                ErrorKind::OutOfMemory => error,
                _ => error.within(&source.path).fix(
                    "report this; meanwhile, move the code that nvcc names out of the source, \
                     or set `kind = \"ptx\"`, which binds no types",
                ),
            })?;
            interface.types = known.reached(&mut interface);
            interface.aliases = aliases(&lowered, &interface.types, &is_system);
            measured.push((questions, interface.clone()));
        }
        add(&mut merged, interface, view.arch).map_err(|what| {
            Error::new(
                ErrorKind::Bindings,
                format!("{}: {what} is not the same for {} as for a lower architecture", source.path, view.arch),
            )
            .detail("One Rust declaration has to serve every architecture.")
            .fix("keep `__CUDA_ARCH__` out of kernel parameters and the types that they use")
        })?;
    }
    Ok(merged)
}

/// A probe on the source, without the function bodies that take nearly all of the compiler's time.
fn probe<'a>(nvcc: &'a Nvcc, source: &'a Source, view: &View) -> Probe<'a> {
    let tokens = tokens::split(view.preprocessed);
    let functions = outline::functions(&tokens);
    let costly = functions
        .iter()
        .filter(|function| function.global || function.extern_c && !function.evaluated && !function.hidden);
    Probe {
        nvcc,
        flags: &source.flags,
        arch: view.arch,
        source: outline::without_bodies(view.preprocessed, &tokens, costly),
    }
}

/// The typedefs that are worth a Rust alias: the user's own, and the toolkit's public names.
fn aliases(lowered: &Lowered, reached: &Types, is_system: &dyn Fn(&str) -> bool) -> BTreeMap<String, Type> {
    let mut aliases = BTreeMap::new();
    for (name, (ty, file)) in &lowered.typedefs {
        let wanted = match ty {
            Type::Scalar(_) => !is_system(file),
            Type::Named(tag) => {
                tag != name && reached.contains_key(tag) && (name.starts_with("CU") || !is_system(file))
            }
            _ => false,
        };
        if wanted && !name.starts_with("__") && !demangle::name(name).contains(['<', '(']) {
            aliases.insert(name.clone(), ty.clone());
        }
    }
    aliases
}

/// The PTX decides what exists; the lowered C gives its types.
fn signatures(
    contents: ptx::Contents,
    lowered: &Lowered,
    stub: &str,
    known: &mut Known,
    is_system: &dyn Fn(&str) -> bool,
) -> Interface {
    let stubs = stub_signatures(stub);
    let mut interface = Interface::default();
    for entry in contents.entries {
        let is_tile = lowered.tiles.contains(&entry.symbol);
        let found = lowered.kernels.get(&entry.symbol).filter(|list| is_tile || list.len() == entry.parameters.len());
        let mut parameters =
            found.cloned().ok_or_else(|| "nvcc's intermediate files do not show its parameters".to_owned());
        if let Ok(parameters) = &mut parameters {
            let signature = stubs.get(&entry.symbol).cloned().unwrap_or_else(|| demangle::signature(&entry.symbol));
            restore(parameters, &signature, known);
        }
        let bounds = entry.max_threads.into_iter().collect();
        interface.kernels.push(Kernel {
            name: known.spell(&entry.symbol),
            parameters,
            layouts: entry.parameters,
            architectures: Vec::new(),
            bounds,
            is_tile,
            line: lowered.lines.get(&entry.symbol).copied().unwrap_or(0),
            demands: Vec::from_iter(entry.demands.map(|demands| (String::new(), demands))),
            symbol: entry.symbol,
        });
    }
    for (symbol, layout) in contents.variables {
        if let Some(found) = lowered.variables.get(&symbol).filter(|found| !is_system(&found.file)) {
            interface.variables.push(Variable {
                symbol,
                ty: found.ty.clone(),
                read_only: found.read_only,
                layout,
                architectures: Vec::new(),
            });
        }
    }
    interface
}

fn restore(parameters: &mut [Parameter], signature: &str, known: &mut Known) {
    let spellings = demangle::last_list(signature);
    if spellings.len() == parameters.len() {
        for (parameter, spelling) in parameters.iter_mut().zip(spellings) {
            known.restore(&mut parameter.ty, spelling);
        }
    }
}

/// An `extern "C"` kernel's symbol has no types in it, but the name of its host stub does.
fn stub_signatures(stub: &str) -> HashMap<String, String> {
    let mangled = stub.split("__device_stub_").skip(1).filter_map(|rest| rest.split('(').next());
    let mangled: std::collections::BTreeSet<_> = mangled.filter(|symbol| symbol.starts_with("_Z")).into_set();
    // A mangled kernel has a stub under its own symbol, which is also the one that is registered.
    let registered: HashSet<_> =
        stub.split(", ").filter(|argument| argument.starts_with("_Z")).map(|rest| rest.split(',').next()).collect();
    let unmangled = mangled.into_iter().filter(|symbol| !registered.contains(&Some(symbol)));
    let entry = |symbol| {
        let signature = demangle::signature(symbol);
        (
            signature.split('(').next().and_then(|name| name.rsplit("::").next()).unwrap_or_default().to_owned(),
            signature,
        )
    };
    unmangled.map(entry).collect()
}

/// Adds one architecture's view, or says what disagrees with the earlier ones.
fn add(merged: &mut Interface, interface: Interface, arch: Arch) -> Result<(), String> {
    for (tag, definition) in interface.types {
        match merged.types.get(&tag) {
            Some(old) if old.shape != Shape::Incomplete && definition.shape == Shape::Incomplete => {}
            Some(old) if old.shape != Shape::Incomplete && *old != definition => {
                return Err(format!("the layout of `{}`", demangle::name(&tag)));
            }
            _ => {
                merged.types.insert(tag, definition);
            }
        }
    }
    let types_of = |kernel: &Kernel| kernel.parameters.iter().flatten().map(|p| p.ty.clone()).collect::<Vec<_>>();
    let mut positions: HashMap<_, _> = merged.kernels.iter().map(|kernel| kernel.symbol.clone()).zip(0..).collect();
    for kernel in interface.kernels {
        let index = *positions.entry(kernel.symbol.clone()).or_insert(merged.kernels.len());
        if index == merged.kernels.len() {
            merged.kernels.push(Kernel { demands: Vec::new(), ..kernel.clone() });
        }
        let old = &mut merged.kernels[index];
        if old.layouts != kernel.layouts || types_of(old) != types_of(&kernel) {
            return Err(format!("the signature of `{}`", demangle::name(&kernel.symbol)));
        }
        old.architectures.push(arch.to_string());
        old.bounds.extend(kernel.bounds.first().filter(|bound| !old.bounds.contains(bound)));
        old.demands.extend(kernel.demands.into_iter().map(|(_, demands)| (arch.to_string(), demands)));
    }
    let positions: HashMap<_, _> = merged.variables.iter().map(|variable| variable.symbol.clone()).zip(0..).collect();
    for mut variable in interface.variables {
        match positions.get(&variable.symbol).map(|index: &usize| &mut merged.variables[*index]) {
            Some(old) if old.ty != variable.ty => return Err(format!("the type of `{}`", demangle::name(&old.symbol))),
            Some(old) => old.architectures.push(arch.to_string()),
            None => {
                variable.architectures.push(arch.to_string());
                merged.variables.push(variable);
            }
        }
    }
    merged.aliases.extend(interface.aliases);
    merged.warnings.extend(interface.warnings);
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::captured;
    use cudagen_cpp::interface::{Scalar, Shape};

    fn described() -> (Interface, Lowered) {
        let mut lowered = lowered::parse(&captured("unit.gpu"), false);
        let mut known = Known::new(std::mem::take(&mut lowered.types));
        let contents = ptx::parse(&captured("unit.ptx"));
        let mut interface = signatures(contents, &lowered, &captured("unit.stub"), &mut known, &|_| false);
        interface.types = known.reached(&mut interface);
        (interface, lowered)
    }

    #[test]
    fn signatures_get_back_what_lowering_lost() {
        let (interface, lowered) = described();
        let kernel = |name| interface.kernels.iter().find(|kernel| kernel.name == name).unwrap();
        let types: Vec<_> = kernel("fill").parameters.iter().flatten().map(|parameter| parameter.ty.clone()).collect();
        let float = Type::Scalar(Scalar::Float(32));
        assert_eq!(
            types,
            [Type::pointer(float, false), Type::Scalar(Scalar::Unsigned(32)), Type::Named("_ZN3sim2OpE".into())]
        );
        assert_eq!(kernel("fill").bounds, [128]);
        assert_eq!(kernel("sim::apply<sim::Op::Mul>").layouts[0].size, 16);
        assert_eq!(Vec::from_iter(interface.types.keys()), ["_ZN3sim2OpE", "_ZN3sim6ParamsE"]);
        assert!(matches!(&interface.variables[..], [Variable { symbol, read_only: true, .. }] if symbol == "weights"));
        assert_eq!(
            Vec::from_iter(aliases(&lowered, &interface.types, &|file| file.starts_with('/')).into_keys()),
            ["count"]
        );
    }

    #[test]
    fn the_spellings_of_cicc_for_windows_are_read() {
        let mut lowered = lowered::parse(&captured("windows/aligned.gpu"), true);
        let Shape::Record(cell) = lowered.types["Cell"].shape.clone() else { panic!("`Cell` has no fields") };
        let fields = [Scalar::Float(32), Scalar::Unsigned(16), Scalar::Signed(32)].map(Type::Scalar);
        assert_eq!(Vec::from_iter(cell.fields.into_iter().map(|field| field.ty))[..3], fields);
        assert_eq!(cell.align, Some(16));

        let mut known = Known::new(std::mem::take(&mut lowered.types));
        let contents = ptx::parse(&captured("windows/aligned.ptx"));
        let interface = signatures(contents, &lowered, &captured("windows/aligned.stub"), &mut known, &|_| false);
        let types = interface.kernels[0].parameters.iter().flatten().map(|parameter| parameter.ty.clone());
        let expected = [Type::Named("Cell".into()), Type::Named("float4".into()), Type::Scalar(Scalar::Unsigned(16))];
        assert_eq!(Vec::from_iter(types)[..3], expected);
    }

    #[test]
    fn architectures_must_agree_on_a_signature() {
        let (first, _) = described();
        let mut merged = Interface::default();
        let mut different = first.clone();
        different.kernels.iter_mut().find(|kernel| kernel.name == "fill").unwrap().layouts[1].size = 8;
        let [lower, higher] = ["80", "90"].map(|name| Arch::parse(name).unwrap());
        add(&mut merged, first.clone(), lower).unwrap();
        add(&mut merged, first, higher).unwrap();
        assert_eq!(merged.kernels[0].architectures, ["80", "90"]);
        assert_eq!(add(&mut merged, different, higher).unwrap_err(), "the signature of `fill`");
    }
}
