//! The arguments that nvcc gets for a module's sources and for its device link.

use super::quoting::{for_host_compiler, for_preprocessor};
use super::{Format, Planner, Profile, Recipe, ambient};
use crate::arch::{Architectures, gencode};
use crate::flags::{Flags, Opt};
use crate::sources::Language;
use crate::{Common, DeviceLinking};
use std::path::Path;

impl Planner<'_> {
    /// Everything but the architectures, the action, the input and the outputs. The user's flags come last, and win.
    pub(super) fn source_flags(&self, common: &Common, recipe: &Recipe, language: Language) -> Flags {
        let profile = self.profile;
        let user = &common.flags;
        let mut arguments = for_preprocessor(common.preprocessor_options(Path::new("")));
        if language != Language::C && !user.has(Opt::Std) {
            arguments.push(format!("-std={}", common.std.as_deref().unwrap_or("c++17")));
        }
        if language == Language::Cuda {
            arguments.extend(profile.device_debug.map(str::to_owned));
            if recipe.relocatable {
                arguments.push("-rdc=true".to_owned());
            }
        }
        let mut host_flags = Vec::new();
        let mut last_folders = Vec::new();
        if self.target.is_msvc() {
            // `/FS` lets parallel jobs share the PDB file that a user's own `-g` or `/Zi` asks for.
            host_flags.extend(["/Zc:preprocessor", "/FS", "-D_USE_MATH_DEFINES"].map(str::to_owned));
        }
        // Only host code follows the profile. Device code is always optimised.
        if recipe.format == Format::Object {
            if !user.has(Opt::Optimize) {
                arguments.push(format!("-O{}", profile.host_optimisation));
            }
            if profile.host_debug && !user.has(Opt::Debug) {
                arguments.push(Profile::host_debug_flag(self.target).to_owned());
            }
            host_flags.push(profile.object_flag(self.target).to_owned());
            if !self.target.is_msvc() {
                // The linker can then drop a function that nothing calls, and with it whatever only that one needs.
                host_flags.extend(["-ffunction-sections", "-fdata-sections"].map(str::to_owned));
            }
            let given = if language == Language::C { &profile.c_flags } else { &profile.cxx_flags };
            for flag in ambient::accepted(given, common).iter() {
                match flag.option {
                    // nvcc would put these folders in front of the module's own.
                    Opt::IncludePath => last_folders.extend(flag.values.iter().map(|folder| format!("-I{folder}"))),
                    // nvcc's own front end would not hear of this standard, and would read the source by another.
                    Opt::Std if language == Language::Cuda => {}
                    _ => host_flags.extend_from_slice(&flag.arguments),
                }
            }
            // rustc's linker cannot read gcc's intermediate code, so the objects need machine code beside it.
            let mut own = common.host_flags.iter().cloned().chain(user.handed_on(Opt::CompilerOptions));
            if !self.target.is_msvc() && own.any(|flag| ambient::asks_for_lto(&flag)) {
                host_flags.push("-ffat-lto-objects".to_owned());
            }
        }
        arguments.extend(host_flags.iter().chain(&common.host_flags).map(|flag| for_host_compiler(flag)));
        let flags = match language {
            Language::C => Flags::nvcc(arguments).with(user.without(Opt::Std)),
            Language::Cuda | Language::Cxx => Flags::nvcc(arguments).with(user.arguments()),
        };
        flags.with(for_preprocessor(last_folders))
    }

    pub(super) fn device_link_flags(&self, common: &Common, recipe: &Recipe, architectures: &Architectures) -> Flags {
        let form = match recipe.format {
            Format::Object => for_host_compiler(self.profile.object_flag(self.target)),
            Format::Fatbin | Format::Ptx | Format::Cubin => "-fatbin".to_owned(),
        };
        Flags::nvcc(["-dlink"])
            .with((recipe.linking == DeviceLinking::Optimised).then_some("-dlto"))
            .with(architectures.machine_code().into_iter().map(|arch| gencode(arch, "sm")))
            .with([form])
            // `-x cu` would make nvcc take the objects for source.
            .with(common.flags.without(Opt::Language))
    }
}

/// The `-gencode` arguments with which each source is compiled.
pub(super) fn gencode_list(recipe: &Recipe, architectures: &Architectures) -> Vec<String> {
    if recipe.linking != DeviceLinking::Optimised {
        return architectures.gencode();
    }
    // A fatbin's PTX never reaches the linked image, but signatures are checked against it.
    let ptx = if recipe.format == Format::Fatbin { architectures.all() } else { architectures.ptx() };
    let for_link = architectures.machine_code().into_iter().map(|arch| gencode(arch, "lto"));
    for_link.chain(ptx.into_iter().map(|arch| gencode(arch, "compute"))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::plan::Signatures;
    use crate::toolchain::Target;
    use cudagen_base::environment::Environment;
    use cudagen_base::text::join;

    fn flags_for(format: Format, language: Language, user: &[&str], variables: &[(&str, &str)]) -> String {
        let target = Target { triple: "x86_64-unknown-linux-gnu".into(), host: "x86_64-unknown-linux-gnu".into() };
        let profile = Profile::read(&Environment::new(variables.iter().copied(), "/".into()), &target).unwrap();
        let planner = Planner { root: Path::new("/"), target: &target, profile: &profile };
        let common = Common { flags: Flags::nvcc(user.iter().copied()), ..Common::default() };
        let linking = DeviceLinking::None;
        let signatures = Signatures::None;
        let recipe = Recipe {
            format,
            linking,
            relocatable: false,
            signatures,
            strategy: crate::plan::Strategy::WHOLE,
            needs_code: true,
        };
        let flags = planner.source_flags(&common, &recipe, language);
        join(flags.arguments().filter(|flag| !flag.ends_with("-sections")), " ")
    }

    #[test]
    fn the_profile_reaches_host_code_only() {
        let dev = [("OPT_LEVEL", "0"), ("DEBUG", "true"), ("CXXFLAGS", "-Wl,-z")];
        assert_eq!(flags_for(Format::Fatbin, Language::Cuda, &[], &dev), "-std=c++17");
        let expected = r"-std=c++17 -O0 -g -Xcompiler=-fPIC -Xcompiler=-Wl\,-z";
        assert_eq!(flags_for(Format::Object, Language::Cuda, &[], &dev), expected);
        assert_eq!(flags_for(Format::Ptx, Language::Cuda, &[], &[("CUDAGEN_DEBUG", "full")]), "-std=c++17 -G");
    }

    #[test]
    fn a_packagers_folders_come_last_and_its_standard_never_splits_a_cuda_source() {
        let conda = [("CXXFLAGS", "-I/conda -std=c++14 -flto -pipe")];
        let expected = "-std=c++17 -O3 -Xcompiler=-fPIC -Xcompiler=-pipe -Iown -I/conda";
        assert_eq!(flags_for(Format::Object, Language::Cuda, &["-Iown"], &conda), expected);
    }

    #[test]
    fn the_users_flags_replace_the_defaults_and_c_gets_no_standard() {
        let user = ["-std", "c++20", "-O1"];
        assert_eq!(flags_for(Format::Object, Language::Cuda, &user, &[]), "-Xcompiler=-fPIC -std c++20 -O1");
        assert_eq!(flags_for(Format::Object, Language::C, &user, &[]), "-Xcompiler=-fPIC -O1");
    }
}
