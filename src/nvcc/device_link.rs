//! The steps that join a module's sources: the device link and the archive.

use super::Nvcc;
use super::usage::{self, Usage};
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::{files, process};
use crate::plan::DeviceLink;
use crate::toolchain::Version;
use std::io::Read;
use std::path::Path;

/// In 12.0, link-time optimisation ends in "elfLink internal error" where the temporary folder's path is long.
const TAKES_LONG_PATHS: Version = Version::new(12, 6);

pub(crate) fn device_link(nvcc: &Nvcc, link: &DeviceLink, inputs: &[&Path]) -> Result<Vec<Usage>> {
    let session = nvcc.session;
    let mut key = nvcc.key("device link").with_all(&link.flags);
    for input in inputs {
        key = key.with(files::name(input)).with(files::read(input)?);
    }
    let [output, warnings] = session.store.remember(key, || {
        let scratch = nvcc.scratch()?;
        let mut command = nvcc.link_command(&scratch)?;
        // With link-time optimisation it is ptxas that reports, and otherwise nvlink.
        let optimises = link.flags.iter().any(|flag| flag == "-dlto");
        command.args(&link.flags).args(nvcc.usage_flag(optimises));
        let needs_short_path = optimises && session.machine.toolkit.version() < TAKES_LONG_PATHS;
        let short = needs_short_path.then(|| files::temporary_dir(&std::env::temp_dir())).transpose()?;
        command.envs(short.iter().map(|folder| ("TMPDIR", folder.path())));
        for (index, input) in inputs.iter().enumerate() {
            // Through the scratch folder, whose path is known to survive nvcc.
            let alias = format!("input-{index}.{}", input.extension().unwrap_or_default().display());
            files::link(input, &scratch.path(&alias))?;
            command.arg(scratch.argument(&alias));
        }
        let name = "linked";
        command.args(["-o", &scratch.argument(name)]);
        let warnings = nvcc.step(&files::name(&link.output), "link the device code", &mut command)?;
        Ok::<_, Error>([files::read(&scratch.path(name))?, warnings.into_bytes()])
    })?;
    let warnings = files::text(warnings);
    session.report.relay(&nvcc.for_reader(&warnings));
    files::write(&link.output, output).map(|()| usage::parse(&warnings, false))
}

/// Always made anew, so that a removed source leaves nothing behind in it.
pub(crate) fn archive(nvcc: &Nvcc, objects: &[&Path], output: &Path) -> Result<()> {
    let (env, target) = (nvcc.session.env, &nvcc.session.machine.target);
    target.variable_names("AR").iter().for_each(|name| drop(env.get(name)));
    let archiver = target.cc().try_get_archiver().map_err(|error| {
        Error::new(ErrorKind::Tool, format!("found no archiver for {}: {error}", target.triple))
            .fix("install binutils, or name one in AR")
    })?;
    let scratch = nvcc.scratch()?;
    let archive = scratch.path("archive");
    let mut command = env.command(archiver.get_program());
    command.args(archiver.get_args());
    if target.is_msvc() {
        command.arg("-nologo").arg(format!("-out:{}", archive.display()));
    } else {
        command.arg("crsD").arg(&archive);
    }
    process::succeed(command.args(objects), "could not make the static library")?;
    files::write(output, files::read(&archive)?)
}

/// The symbols that an archive defines, from its index: a count, that many offsets, then the names.
pub(crate) fn symbols(archive: &Path) -> Vec<String> {
    let read = || {
        let (mut file, mut header) = (std::fs::File::open(archive).ok()?, [0; 68]);
        file.read_exact(&mut header).ok().filter(|()| header[8..].starts_with(b"/ "))?;
        let mut index = Vec::new();
        file.take(std::str::from_utf8(&header[56..66]).ok()?.trim().parse().ok()?).read_to_end(&mut index).ok()?;
        let count = u32::from_be_bytes(*index.first_chunk()?) as usize;
        Some(String::from_utf8_lossy(index.get(4 + 4 * count..)?).split_terminator('\0').map(str::to_owned).collect())
    };
    read().unwrap_or_default()
}
