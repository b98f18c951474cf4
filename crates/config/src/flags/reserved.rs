//! Refuses the options of nvcc that would fight with those that cudagen adds.

use super::{Flag, Flags, Opt};
use cudagen_base::error::{Error, ErrorKind, Result};
use cudagen_base::files;
use cudagen_base::shell::Shell;
use std::collections::BTreeSet;
use std::path::Path;

const PLACES_OUTPUTS: &str = "cudagen places the outputs itself";

/// The options outside the table with which nvcc writes something else than it was asked for, or no usable code.
#[rustfmt::skip]
const OTHER_OUTPUTS: &[&str] = &[
    "--cuda", "-cuda", "--device-w", "-dw", "--device-link", "-dlink", "--run", "-run",
    "--tilebc", "-tilebc", "--tilecubin", "-tilecubin", "--tilefatbin", "-tilefatbin", "--relocatable-link", "-r",
    "--generate-dependencies", "-M", "--generate-nonsystem-dependencies", "-MM", "--output-directory", "-odir",
    "--fdevice-syntax-only", "-fdevice-syntax-only", "--dryrun", "-dryrun", "--clean-targets", "-clean",
    "--list-gpu-code", "-code-ls", "--list-gpu-arch", "-arch-ls", "--help", "-h", "--version", "-V",
];

impl Flags {
    /// Checks the `flags` setting. The error names the setting to use instead.
    pub fn refuse_reserved(&self) -> Result<()> {
        for flag in &self.all {
            match flag.option {
                Opt::GpuArchitecture | Opt::GpuCode | Opt::GenerateCode => flag.refuse("set `arch` or `requires`"),
                Opt::RelocatableDeviceCode | Opt::DeviceC => flag.refuse("set `rdc`"),
                Opt::DeviceLto | Opt::Lto => flag.refuse("set `lto`"),
                Opt::Compile => flag.refuse("set `kind`"),
                Opt::KeepDir | Opt::Dependencies | Opt::NonsystemDependencies | Opt::DependencyOutput => {
                    flag.refuse(PLACES_OUTPUTS)
                }
                _ => flag.refuse_other_output(),
            }?;
        }
        Ok(())
    }

    /// Checks all that nvcc gets, from its variables and from option files too. Their paths start at `root`.
    pub fn refuse_other_outputs(&self, root: &Path) -> Result<()> {
        let mut pending = self.all.clone();
        let mut seen = BTreeSet::new();
        while let Some(flag) = pending.pop() {
            flag.refuse_other_output().map_err(|error| {
                error.detail("It comes from NVCC_PREPEND_FLAGS, NVCC_APPEND_FLAGS or an options file.")
            })?;
            for file in
                flag.values.iter().filter(|file| flag.option == Opt::OptionsFile && seen.insert(file.to_string()))
            {
                // nvcc itself reports a file that it cannot read.
                let words = files::read_text(&root.join(file)).ok().and_then(|text| Shell::HOST.split(&text));
                pending.extend(Self::nvcc(words.unwrap_or_default()).all);
            }
        }
        Ok(())
    }
}

impl Flag {
    fn refuse_other_output(&self) -> Result<()> {
        let name = self.arguments[0].split('=').next().unwrap_or_default();
        match self.option {
            Opt::Ptx | Opt::Cubin | Opt::Fatbin | Opt::Lib | Opt::Link | Opt::Ltoir => self.refuse("set `kind`"),
            Opt::OutputFile | Opt::Preprocess => self.refuse(PLACES_OUTPUTS),
            _ if name.ends_with("-optix-ir") => {
                self.refuse("OptiX also takes the PTX of a module with `kind = \"ptx\"`")
            }
            _ if OTHER_OUTPUTS.contains(&name) => self.refuse("nvcc would not write the code that `kind` asks for"),
            _ => Ok(()),
        }
    }

    fn refuse(&self, instead: &str) -> Result<()> {
        Err(Error::new(ErrorKind::Config, format!("`{}` cannot be among the nvcc flags", self.arguments[0]))
            .fix(format!("remove it; {instead}")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_option_that_changes_the_output_is_refused_by_name_wherever_it_is() {
        for option in ["--optix-ir", "-ltoir", "-dw", "-M", "--tilefatbin", "-fdevice-syntax-only", "-odir=x"] {
            let error = Flags::nvcc(["-O3", option]).refuse_reserved().unwrap_err();
            assert_eq!(error.summary(), format!("`{option}` cannot be among the nvcc flags"));
        }
        assert!(Flags::nvcc(["-Xcompiler", "-M", "-lcuda", "-MP", "--enable-tile"]).refuse_reserved().is_ok());

        let folder = tempfile::tempdir().unwrap();
        files::write(&folder.path().join("outer"), "-optf outer -arch=sm_80 -optf inner").unwrap();
        let check = || Flags::nvcc(["--options-file=outer"]).refuse_other_outputs(folder.path());
        assert!(check().is_ok());
        files::write(&folder.path().join("inner"), "-O3\n--cubin").unwrap();
        assert!(check().unwrap_err().summary().contains("`--cubin`"));
    }
}
