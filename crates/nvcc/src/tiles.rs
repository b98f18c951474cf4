//! Compiles a source's `__tile_global__` kernels, which nvcc leaves out of its usual image, into one of their own.

use super::Nvcc;
use super::compiled::Compiled;
use super::one_call::{self, Listed};
use super::plain::with_input;
use super::signatures::tile::{OLDEST, refusal};
use super::stage::Stage;
use cudagen_base::codec::{Bytes, codec};
use cudagen_base::error::Result;
use cudagen_base::files;
use cudagen_config::arch::gencode;
use cudagen_config::plan::{Plan, Source};
use cudagen_cpp::demangle;

struct Image {
    bytes: Bytes,
}
codec! { struct Image { bytes } }

/// A tile kernel that can get no image is an error.
pub fn add_image(nvcc: &Nvcc, plan: &Plan, source: &Source, compiled: &mut Compiled<Vec<u8>>) -> Result<()> {
    let tile_kernels = compiled.interface.kernels.iter().filter(|kernel| kernel.is_tile);
    let symbols = Vec::from_iter(tile_kernels.map(|kernel| kernel.symbol.clone()));
    let Some(first) = symbols.first() else { return Ok(()) };
    let toolkit = &nvcc.toolchain.toolkit;
    let assembler = toolkit.root().join("bin").join(format!("tileiras{}", std::env::consts::EXE_SUFFIX));
    nvcc.messages().watch(if assembler.is_file() { &assembler } else { assembler.parent().unwrap_or(&assembler) });
    if plan.recipe.relocatable {
        return Err(refusal(first, &source.path, "tile code cannot be linked").fix("put it in a module without `rdc`"));
    }
    if let Some(symbol) = symbols.iter().find(|symbol| demangle::is_made_up(symbol)) {
        return Err(
            refusal(symbol, &source.path, "its symbol differs in each compilation").fix("give its namespace a name")
        );
    }
    if !assembler.is_file() {
        return Err(refusal(first, &source.path, "the toolkit has no tileiras")
            .fix_by_command(format!("run `cargo cudagen toolkit install {} --with tileiras`", toolkit.version())));
    }

    let forms = [(plan.architectures.machine_code(), "sm"), (plan.architectures.ptx(), "compute")];
    let codes = forms
        .iter()
        .flat_map(|(list, form)| list.iter().filter(|arch| arch.capability >= OLDEST).map(|arch| gencode(*arch, form)));
    let action = nvcc.action().arg("-tilefatbin").args(source.flags.arguments()).args(codes);
    let action = with_input(one_call::listing_includes(action).output("-o", "image"), source);
    let tracking = cudagen_exec::TrackedSource { path: &source.path, variant: "tiles", search_path: &nvcc.search_path };
    let tracked = nvcc.executor.cache.memoize_tracked(&(&action, files::tool_stamp(&assembler)), &tracking, |_| {
        // The source's warnings have come with its other kernels.
        let outputs = nvcc.run(&action, &Stage::CompileTiles.of(&source.path))?;
        let read = Listed::read(&outputs)?.included;
        Ok((Image { bytes: Bytes(outputs.bytes("image")?) }, read))
    })?;
    compiled.images.add(tracked.value.bytes.0, symbols);
    compiled.inputs.extend(tracked.watched);
    Ok(())
}
