//! Describes a source's kernels and variables, over all the architectures it was built for.

use super::lowered::{self, Lowered};
use super::measure::Known;
use super::{View, aliases, demangle, is_system, probe_of_source, ptx};
use crate::base::error::{Error, ErrorKind, Result};
use crate::interface::{Interface, Kernel, Parameter, Shape, Variable};
use crate::nvcc::Nvcc;
use crate::plan::Source;
use std::collections::HashMap;

pub(crate) fn describe(nvcc: &Nvcc, source: &Source, views: &[View]) -> Result<Interface> {
    let mut merged = Interface::default();
    // Architectures nearly always agree, and then nvcc need not be asked again.
    let mut settled: Vec<(Interface, Interface)> = Vec::new();
    for view in views {
        let contents = ptx::parse(view.ptx);
        let mut lowered = lowered::parse(view.lowered, nvcc.session.machine.target.is_windows());
        let mut known = Known::new(std::mem::take(&mut lowered.types));
        let mut interface = signatures(nvcc, contents, &lowered, view.stub, &mut known);
        interface.types = known.reached(&mut interface);

        let questions = Interface { kernels: Vec::new(), ..interface.clone() };
        if let Some((_, answers)) = settled.iter().find(|(asked, _)| *asked == questions) {
            interface = Interface { kernels: interface.kernels, ..answers.clone() };
        } else {
            if let Err(error) =
                known.settle(&mut interface, || probe_of_source(nvcc, source, view.arch, view.preprocessed))
            {
                interface
                    .warnings
                    .push(format!("the types of {} are not all checked against nvcc's figures: {error}", source.path));
            }
            interface.types = known.reached(&mut interface);
            interface.aliases = aliases(nvcc, &lowered, &interface.types);
            settled.push((questions, interface.clone()));
        }
        add(&mut merged, interface, view).map_err(|what| {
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

/// The PTX decides what exists; the lowered C gives its types.
fn signatures(nvcc: &Nvcc, contents: ptx::Contents, lowered: &Lowered, stub: &str, known: &mut Known) -> Interface {
    let stubs = stub_signatures(stub);
    let mut interface = Interface::default();
    for entry in contents.entries {
        let found = lowered.kernels.get(&entry.symbol).filter(|list| list.len() == entry.parameters.len());
        let mut parameters =
            found.cloned().ok_or_else(|| "nvcc's intermediate files do not show its parameters".to_owned());
        if let Ok(parameters) = &mut parameters {
            let signature = stubs.get(&entry.symbol).cloned().unwrap_or_else(|| demangle::signature(&entry.symbol));
            restore(parameters, &signature, known);
        }
        let bounds = entry.max_threads.into_iter().collect();
        interface.kernels.push(Kernel {
            name: known.spell(&entry.symbol),
            symbol: entry.symbol,
            parameters,
            layouts: entry.parameters,
            architectures: Vec::new(),
            bounds,
        });
    }
    for (symbol, layout) in contents.variables {
        if let Some(found) = lowered.variables.get(&symbol).filter(|found| !is_system(nvcc, &found.file)) {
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
        parameters
            .iter_mut()
            .zip(spellings)
            .for_each(|(parameter, spelling)| known.restore(&mut parameter.ty, spelling));
    }
}

/// An `extern "C"` kernel's symbol has no types in it, but the name of its host stub does.
fn stub_signatures(stub: &str) -> HashMap<String, String> {
    let mangled = stub.split("__device_stub_").skip(1).filter_map(|rest| rest.split('(').next());
    let mangled: std::collections::BTreeSet<_> = mangled.filter(|symbol| symbol.starts_with("_Z")).collect();
    // A mangled kernel has a stub under its own symbol, which is also the one that is registered.
    let unmangled = mangled.into_iter().filter(|symbol| !stub.contains(&format!(", {symbol},")));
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
fn add(merged: &mut Interface, interface: Interface, view: &View) -> Result<(), String> {
    for (tag, definition) in interface.types {
        match merged.types.get(&tag) {
            Some(old) if old.shape != Shape::Incomplete && definition.shape == Shape::Incomplete => {}
            Some(old) if old.shape != Shape::Incomplete && *old != definition => {
                return Err(format!("the layout of `{}`", demangle::name(&tag)));
            }
            _ => drop(merged.types.insert(tag, definition)),
        }
    }
    let types_of = |kernel: &Kernel| kernel.parameters.iter().flatten().map(|p| p.ty.clone()).collect::<Vec<_>>();
    let mut positions: HashMap<_, _> = merged.kernels.iter().map(|kernel| kernel.symbol.clone()).zip(0..).collect();
    for kernel in interface.kernels {
        let index = *positions.entry(kernel.symbol.clone()).or_insert_with(|| {
            merged.kernels.push(kernel.clone());
            merged.kernels.len() - 1
        });
        let old = &mut merged.kernels[index];
        if old.layouts != kernel.layouts || types_of(old) != types_of(&kernel) {
            return Err(format!("the signature of `{}`", demangle::name(&kernel.symbol)));
        }
        old.architectures.push(view.arch.to_string());
        old.bounds.extend(kernel.bounds.first().filter(|bound| !old.bounds.contains(bound)));
    }
    for mut variable in interface.variables {
        match merged.variables.iter_mut().find(|old| old.symbol == variable.symbol) {
            Some(old) if old.ty != variable.ty => return Err(format!("the type of `{}`", demangle::name(&old.symbol))),
            Some(old) => old.architectures.push(view.arch.to_string()),
            None => {
                variable.architectures.push(view.arch.to_string());
                merged.variables.push(variable);
            }
        }
    }
    merged.aliases.extend(interface.aliases);
    merged.warnings.extend(interface.warnings);
    Ok(())
}
