//! Finds out which architectures a project's targets were really built for.

use super::Project;
use super::reply::{Description, Target};
use cudagen_base::collections::Collect;
use cudagen_base::text::join;
use cudagen_binary::elf::Elf;
use cudagen_binary::{archive, number};
use cudagen_config::arch::{Arch, Architectures, Capability, Features};
use cudagen_config::flags::{Flags, Opt};
use std::collections::BTreeSet;
use std::path::Path;

pub(crate) const FORCE_ADVICE: &str = "`force-arch = true` overrides the architectures that a project chooses itself";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Form {
    MachineCode,
    /// Code that a device link turns into machine code.
    Lto,
    Ptx,
}

pub(crate) type Images = BTreeSet<(Form, Arch)>;

/// The images of a target that has been built. Its flags say so exactly, unless they leave the choice to nvcc.
pub(crate) fn compiled_for(target: &Target) -> Images {
    let Some(arguments) = &target.cuda_arguments else { return Images::new() };
    in_flags(&Flags::nvcc(arguments))
        .unwrap_or_else(|| target.artifacts.iter().flat_map(|path| in_file(path)).into_set())
}

/// Returns `None` if the flags name no architecture, or one that only nvcc can resolve, such as `native`.
fn in_flags(flags: &Flags) -> Option<Images> {
    let image = |name: &str| {
        let (form, arch) = name.split_once('_')?;
        let forms = [("sm", Form::MachineCode), ("lto", Form::Lto), ("compute", Form::Ptx)];
        Some((forms.iter().find(|(known, _)| *known == form)?.1, Arch::parse(arch)?))
    };
    let lists = flags.values(Opt::GenerateCode).chain(flags.values(Opt::GpuCode));
    let names = lists.flat_map(|list| list.split(['[', ']', ',', '"', '\\'])).filter(|name| !name.starts_with("arch="));
    let mut images: Images = names.filter_map(|name| image(name.trim_start_matches("code="))).into_set();
    if let Some(name) = flags.value(Opt::GpuArchitecture).filter(|_| !flags.has(Opt::GpuCode)) {
        let (form, arch) = image(name)?;
        images.extend([(form, arch), (Form::Ptx, arch)]);
    }
    (!images.is_empty() && !flags.has(Opt::OptionsFile)).then_some(images)
}

/// The images in an object, an archive or a shared library.
fn in_file(path: &Path) -> Images {
    let bytes = std::fs::read(path).unwrap_or_default();
    let members = archive::members(&bytes).unwrap_or_default();
    let files = members.iter().map(|member| member.content).chain([&bytes[..]]);
    let sections = files.filter_map(Elf::parse).flat_map(|file| file.sections);
    let with_code = sections.filter(|section| [".nv_fatbin", "__nv_relfatbin"].contains(&section.name));
    with_code.flat_map(|section| in_fatbins(section.content).unwrap_or_default()).into_set()
}

/// A section holds fatbins one after another. Each has a header of 16 bytes, and then each image behind its own header.
fn in_fatbins(section: &[u8]) -> Option<Images> {
    const MAGIC: usize = 0xba55_ed50;
    let mut images = Images::new();
    let mut rest = section;
    while let Some(word) = number(rest, 0, 4) {
        if word != MAGIC {
            rest = &rest[4..];
            continue;
        }
        let mut entries;
        (entries, rest) = rest.get(16..)?.split_at_checked(number(rest, 8, 8)?)?;
        while !entries.is_empty() {
            let form = match number(entries, 0, 2)? {
                1 => Some(Form::Ptx),
                2 | 16 => Some(Form::MachineCode),
                8 => Some(Form::Lto),
                _ => None,
            };
            let features = match number(entries, 40, 8)? >> 20 & 3 {
                0 => Features::Plain,
                2 => Features::Family,
                _ => Features::Specific,
            };
            let capability = Capability::from_number(number(entries, 28, 4)? as u32);
            images.extend(form.map(|form| (form, Arch { capability, features })));
            entries = entries.get(number(entries, 4, 4)?.max(1)..)?.get(number(entries, 8, 8)?..)?;
        }
    }
    Some(images)
}

fn to_architectures(images: &Images) -> Option<Architectures> {
    let (ptx, code): (Vec<_>, Vec<_>) = images.iter().partition(|(form, _)| *form == Form::Ptx);
    let list = |images: Vec<&(Form, Arch)>| images.iter().map(|(_, arch)| *arch).collect::<Vec<_>>();
    Architectures::exactly(&list(code), &list(ptx), "the CMake project")
}

impl Project<'_> {
    /// Every architecture that some target has code for. Each target that differs from the selection draws a warning.
    pub(crate) fn built_for(&self, description: &Description) -> Architectures {
        let mut all = Images::new();
        let mut parts = Vec::new();
        for target in &description.targets {
            let mut images = compiled_for(target);
            if let Some(theirs) = to_architectures(&images).filter(|theirs| !self.is_selection(theirs)) {
                let advice = match self.settings.force_arch {
                    true => "`force-arch` could not override the way in which it passes them to nvcc",
                    false => FORCE_ADVICE,
                };
                self.nvcc.messages().warn(format!(
                    "the CMake project chooses its own architectures for `{}` ({theirs}) in place of {}; {advice}",
                    target.name, self.architectures
                ));
            }
            // A device link leaves only machine code.
            let mut symbols = target.artifacts.iter().flat_map(|path| archive::symbols(path));
            if symbols.any(|symbol| symbol.starts_with("__fatbinwrap_")) {
                images.retain(|(form, _)| *form != Form::Ptx);
            }
            // A program that the build only runs is no part of the module.
            if description.libraries.contains(&target.name) {
                parts.extend(to_architectures(&images));
            }
            all.extend(images);
        }
        let built = to_architectures(&all).filter(|built| !self.is_selection(built));
        built.unwrap_or_else(|| self.architectures.clone()).in_parts(parts, &self.architectures)
    }

    fn is_selection(&self, built: &Architectures) -> bool {
        built.image_names() == self.architectures.image_names()
    }

    /// What to tell a user whose build failed with this output, if the project's own architectures may be the cause.
    pub(crate) fn architecture_fix(&self, description: &Description, output: &str) -> Option<String> {
        let asked =
            description.targets.iter().filter_map(|target| in_flags(&Flags::nvcc(target.cuda_arguments.as_ref()?)));
        let others: Vec<_> =
            asked.filter_map(|images| to_architectures(&images)).filter(|own| !self.is_selection(own)).collect();
        if self.settings.force_arch {
            None
        } else if output.contains("Unsupported gpu architecture") {
            Some(format!("this toolkit cannot build for that architecture; {FORCE_ADVICE}"))
        } else {
            let lists = join(cudagen_base::distinct(others.iter().map(Architectures::to_string)), "; ");
            (!others.is_empty())
                .then(|| format!("mend what the compiler names; if it comes of building for {lists}, {FORCE_ADVICE}"))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn names(line: &str) -> Option<String> {
        Some(to_architectures(&in_flags(&Flags::nvcc(line.split(' ')))?)?.to_string())
    }

    #[test]
    fn images_in_any_spelling() {
        let line = "--generate-code=arch=compute_90a,code=[compute_90a,sm_90a] -gencode code=sm_75,arch=compute_75 -arch=sm_80";
        assert_eq!(names(line).unwrap(), "sm_75, sm_80, sm_90a, compute_80, compute_90a");
        assert_eq!(names("-arch compute_80 -code sm_80,sm_86").unwrap(), "sm_80, sm_86");
        assert_eq!((names("-O3"), names("-arch=native")), (None, None));
    }
}
