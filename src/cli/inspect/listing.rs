//! One kernel's PTX or machine code as text.

use super::read::{Form, Image, cubin};
use super::{InputFile, Inspection, each_image};
use cudagen_base::environment::Environment;
use cudagen_base::error::{Error, ErrorKind, Result};
use cudagen_base::text::nearest;
use cudagen_base::{files, process};
use cudagen_config::arch::Capability;
use cudagen_cpp::demangle;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

/// The one symbol that a symbol, a signature or a name stands for.
pub(crate) fn symbol(inspection: &Inspection, wanted: &str) -> Result<String> {
    let symbols: BTreeSet<_> =
        inspection.images.iter().flat_map(|image| &image.kernels).map(|kernel| &kernel.symbol).collect();
    let spellings: [fn(&str) -> String; 5] =
        [str::to_owned, demangle::signature, demangle::name, demangle::unqualified, |symbol| {
            cudagen_codegen::names::readable(&demangle::name(symbol))
        }];
    let fitting = |spell: &fn(&str) -> String| {
        let fits = |symbol: &&&String| spell(symbol).replace(' ', "") == wanted.replace(' ', "");
        Some(symbols.iter().filter(fits).collect::<Vec<_>>()).filter(|found| !found.is_empty())
    };
    match spellings.iter().find_map(fitting).as_deref() {
        Some([only]) => Ok(only.to_string()),
        Some(several) => Err(Error::new(ErrorKind::Input, format!("`{wanted}` fits {} kernels", several.len()))
            .list(
                "such as",
                several.iter().take(20).map(|symbol| format!("{} ({symbol})", demangle::signature(symbol))),
            )
            .fix("give the whole signature, or the symbol")),
        None => {
            let names: Vec<_> = symbols.iter().map(|symbol| demangle::name(symbol)).collect();
            let guess = nearest(wanted, names.iter().map(String::as_str)).map(|name| format!("did you mean `{name}`?"));
            Err(Error::new(ErrorKind::Input, format!("there is no kernel `{wanted}`"))
                .fix(guess.unwrap_or("`inspect --all` lists them".into())))
        }
    }
}

/// Joins what `text` makes of each image of this form that `gpu` could run.
fn collect(
    paths: &[InputFile],
    form: Form,
    gpu: Option<Capability>,
    mut text: impl FnMut(&Image) -> Result<Option<String>>,
) -> Result<String> {
    let mut parts = Vec::new();
    for InputFile { path, .. } in paths {
        each_image(path, &mut |image| {
            let toolkit = || super::read::cubin::parse(&image.content, image.arch.capability()).ok()?.toolkit;
            let runs = |gpu| match form {
                Form::Ptx => image.arch.ptx_runs_on(gpu),
                Form::MachineCode | Form::Lto => image.arch.code_of_toolkit_runs_on(toolkit(), gpu),
            };
            if image.form == form && gpu.is_none_or(runs) {
                let part = text(&image)?.map(|text| format!("// {}\n{}\n", form.name(image.arch), text.trim_end()));
                parts.extend(part.filter(|part| !parts.contains(part)));
            }
            Ok(())
        })?;
    }
    Ok(parts.join("\n"))
}

fn for_gpu(gpu: Option<Capability>) -> String {
    gpu.map(|gpu| format!(" that runs on capability {gpu}")).unwrap_or_default()
}

pub(crate) fn ptx(paths: &[InputFile], symbol: &str, gpu: Option<Capability>) -> Result<String> {
    let text = collect(paths, Form::Ptx, gpu, |image| {
        Ok(entry(&String::from_utf8_lossy(&image.content), symbol).map(str::to_owned))
    })?;
    if text.is_empty() {
        return Err(Error::new(
            ErrorKind::Input,
            format!("there is no PTX of `{}`{}", demangle::name(symbol), for_gpu(gpu)),
        )
        .fix("use `--sass`, or build with PTX, as in CUDAGEN_ARCH=90+PTX"));
    }
    Ok(text)
}

/// Inside a fatbin, PTX has lost its indentation, so only the braces tell where a kernel ends.
fn entry<'a>(ptx: &'a str, symbol: &str) -> Option<&'a str> {
    let head = format!(".entry {symbol}(");
    let is_definition = |at: &usize| ptx[*at..].split('{').next().is_some_and(|head| !head.contains(")\n;"));
    let at = ptx.match_indices(&head).map(|(at, _)| at).find(is_definition)?;
    let mut depth = 0i64;
    let end = ptx[at..].bytes().position(|byte| {
        depth += i64::from(byte == b'{') - i64::from(byte == b'}');
        byte == b'}' && depth == 0
    })?;
    Some(&ptx[ptx[..at].rfind('\n').map_or(0, |end| end + 1)..=at + end])
}

/// `find` locates one of the toolkit's programs.
pub(crate) fn sass(
    env: &Environment,
    find: &dyn Fn(&str) -> Result<Option<PathBuf>>,
    paths: &[InputFile],
    symbol: &str,
    gpu: Option<Capability>,
) -> Result<String> {
    let tool = |name| {
        find(name)?.ok_or_else(|| {
            Error::new(ErrorKind::Tool, format!("`--sass` needs {name}, which is neither in a toolkit nor on PATH"))
                .fix("run `cargo cudagen toolkit install`, which brings cuobjdump and nvdisasm")
        })
    };
    let cuobjdump = tool("cuobjdump")?;
    let nvdisasm = tool("nvdisasm")?;
    let folder = files::temporary_dir(&std::env::temp_dir())?;
    let text = collect(paths, Form::MachineCode, gpu, |image| {
        if !cubin::parse(&image.content, image.arch.capability())?.kernels.iter().any(|(name, _)| name == symbol) {
            return Ok(None);
        }
        let file = folder.path().join("image.cubin");
        files::write(&file, &image.content)?;
        let mut command = env.command(&cuobjdump);
        command
            .env("NVDISASM_PATH", nvdisasm.parent().unwrap_or(Path::new("")))
            .args(["-sass", "-fun", symbol])
            .arg(file);
        let listing = process::succeed(&mut command, "cuobjdump could not read the machine code")
            .map_err(|error| {
                error.fix("use the toolkit that built it (`--toolkit`), or choose another architecture (`--gpu`)")
            })?
            .stdout;
        // The encodings are dropped, because they double the lines and the width.
        let lines = listing.lines().map(|line| line.split("/* 0x").next().unwrap_or_default().trim());
        Ok(Some(
            lines.filter(|line| line.starts_with("/*") || line.starts_with("Function")).collect::<Vec<_>>().join("\n"),
        ))
    })?;
    if text.is_empty() {
        return Err(Error::new(
            ErrorKind::Input,
            format!("there is no machine code of `{}`{}", demangle::name(symbol), for_gpu(gpu)),
        )
        .fix("`inspect` without `--sass` shows which images there are"));
    }
    Ok(text)
}
