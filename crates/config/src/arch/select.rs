//! Turns a request into numbers, given what nvcc supports and which GPUs are there.

use super::request::{Images, Request, Subject};
use super::{Arch, Capability, Features, Requirement, Version, names};
use cudagen_base::collections::Collect;
use cudagen_base::error::{Error, ErrorKind, Result};
use cudagen_base::text::join;
use std::collections::BTreeSet;
use std::fmt;

/// What choosing needs to know about the machine.
pub struct Available<'a> {
    pub toolkit: String,
    pub supported: &'a BTreeSet<Arch>,
    /// The list is empty when cross-compiling, because the build machine's GPUs say nothing about the target's.
    pub gpus: Vec<Capability>,
    /// Why the list is empty and how to fix that, where a broken driver is the reason.
    pub driver_fault: Option<(&'a str, &'a str)>,
}

/// The chosen architectures: which get machine code, and which get PTX.
#[derive(Clone, Debug)]
pub struct Architectures {
    entries: Vec<(Arch, Images)>,
    origin: String,
    portable: bool,
    /// The toolkit that compiles for them, where it is known.
    pub(super) toolkit: Option<Version>,
    /// The architectures of each part of a module, if its parts chose their own.
    pub(super) parts: Vec<Self>,
    /// Choices made on the user's behalf that they should hear about.
    #[doc(hidden)]
    pub warnings: Vec<String>,
}

impl Architectures {
    /// The architectures that get machine code, lowest first.
    pub fn machine_code(&self) -> Vec<Arch> {
        self.sorted(|images| images != Images::PtxOnly)
    }

    /// The architectures that get PTX, lowest first.
    pub fn ptx(&self) -> Vec<Arch> {
        let asked = self.sorted(|images| matches!(images, Images::PtxOnly | Images::Both));
        if !asked.is_empty() {
            return asked;
        }
        let plain = self.sorted(|images| images == Images::Code).into_iter();
        plain.filter(|arch| arch.features == Features::Plain).max().into_iter().collect()
    }

    /// Every architecture that gets machine code or PTX, lowest first. Never empty.
    pub fn all(&self) -> Vec<Arch> {
        self.sorted(|_| true)
    }

    /// The lowest capability that the build serves.
    pub fn minimum(&self) -> Capability {
        self.lowest().capability
    }

    /// Which setting chose this list.
    pub fn origin(&self) -> &str {
        &self.origin
    }

    /// One `-gencode=arch=compute_X,code=…` word for each image.
    pub fn gencode(&self) -> Vec<String> {
        let code = self.machine_code().into_iter().map(|arch| gencode(arch, "sm"));
        code.chain(self.ptx().into_iter().map(|arch| gencode(arch, "compute"))).collect()
    }

    /// The list as `CMAKE_CUDA_ARCHITECTURES` spells it.
    pub fn cmake(&self) -> String {
        let code = self.machine_code();
        let ptx = self.ptx();
        let entries = self.all().into_iter().map(|arch| match (code.contains(&arch), ptx.contains(&arch)) {
            (true, true) => arch.to_string(),
            (true, false) => format!("{arch}-real"),
            (false, _) => format!("{arch}-virtual"),
        });
        join(entries, ";")
    }

    /// The name of each image, as in `sm_90` for machine code and `compute_90` for PTX.
    #[doc(hidden)]
    pub fn image_names(&self) -> Vec<String> {
        let code = self.machine_code().into_iter().map(|arch| format!("sm_{arch}"));
        code.chain(self.ptx().into_iter().map(|arch| format!("compute_{arch}"))).collect()
    }

    /// The selected architectures for which `built` has no machine code, nor PTX where that counts.
    #[doc(hidden)]
    pub fn lacking_in(&self, built: &Self, ptx_counts: bool) -> Vec<Arch> {
        let code = built.machine_code();
        let ptx = built.ptx();
        let is_served = |(wanted, images): &&(Arch, Images)| {
            let has_features = |arch: &&Arch| arch.features >= wanted.features;
            *images != Images::PtxOnly
                && code
                    .iter()
                    .filter(has_features)
                    .any(|arch| arch.code_of_toolkit_runs_on(built.toolkit, wanted.capability))
                || (ptx_counts || *images == Images::PtxOnly)
                    && ptx.iter().filter(has_features).any(|arch| arch.ptx_runs_on(wanted.capability))
        };
        cudagen_base::distinct(self.entries.iter().filter(|entry| !is_served(entry)).map(|(arch, _)| *arch))
    }

    /// Reads the names that `Display` gives.
    #[doc(hidden)]
    pub fn from_image_names(names: &str, origin: &str) -> Option<Self> {
        let mut code = Vec::new();
        let mut ptx = Vec::new();
        for name in names.split(", ") {
            match name.split_once('_')? {
                ("sm", arch) => code.push(Arch::parse(arch)?),
                ("compute", arch) => ptx.push(Arch::parse(arch)?),
                _ => return None,
            }
        }
        Self::exactly(&code, &ptx, origin)
    }

    #[doc(hidden)]
    pub fn lowest(&self) -> Arch {
        self.all()[0]
    }

    fn sorted(&self, keep: impl Fn(Images) -> bool) -> Vec<Arch> {
        let kept = self.entries.iter().filter(|(_, images)| keep(*images)).map(|(arch, _)| *arch);
        kept.into_set().into_iter().collect()
    }

    /// A selection of these images and no others. Returns `None` if there are none.
    #[doc(hidden)]
    pub fn exactly(machine_code: &[Arch], ptx: &[Arch], origin: &str) -> Option<Self> {
        let code = machine_code.iter().map(|arch| (*arch, Images::CodeOnly));
        let entries: Vec<_> = code.chain(ptx.iter().map(|arch| (*arch, Images::PtxOnly))).collect();
        (!entries.is_empty()).then(|| Self { entries, ..Self::empty(origin) })
    }

    fn empty(origin: &str) -> Self {
        Self {
            entries: Vec::new(),
            origin: origin.to_owned(),
            portable: false,
            toolkit: None,
            parts: Vec::new(),
            warnings: Vec::new(),
        }
    }

    /// A selection of just the PTX of the lowest architecture.
    #[doc(hidden)]
    pub fn lowest_as_ptx(&self) -> Self {
        Self { entries: vec![(self.lowest(), Images::PtxOnly)], ..self.clone() }
    }

    #[doc(hidden)]
    pub fn as_ptx(&self) -> Self {
        Self { entries: self.all().into_iter().map(|arch| (arch, Images::PtxOnly)).collect(), ..self.clone() }
    }

    /// The selection without its PTX, as a device link gives. Returns `None` if nothing is left.
    #[doc(hidden)]
    pub fn without_ptx(&self) -> Option<Self> {
        let entries: Vec<_> = self.machine_code().into_iter().map(|arch| (arch, Images::CodeOnly)).collect();
        (!entries.is_empty()).then(|| Self { entries, ..self.clone() })
    }

    #[doc(hidden)]
    pub fn select(request: &Request, available: &Available) -> Result<Self> {
        let mut chosen = Self::empty(&request.origin);
        for (subject, images) in &request.entries {
            chosen.add(subject, *images, available)?;
        }
        chosen.checked(available)
    }

    /// The part of this list that a module with `requires` is built for, if any.
    #[doc(hidden)]
    pub fn satisfying(&self, requirement: &Requirement, available: &Available) -> Result<Option<Self>> {
        let mut entries = self.entries.clone();
        if self.portable {
            entries.extend(requirement.lowest(available.supported).map(|arch| (arch, Images::Code)));
        }
        let adapt = |(arch, images)| Some((requirement.adapt(arch)?, images));
        let entries: Vec<_> = entries.into_iter().filter_map(adapt).collect();
        if entries.is_empty() {
            return Ok(None);
        }
        let origin = format!("{} with `requires = \"{requirement}\"`", self.origin);
        Self { entries, origin, ..self.clone() }.checked(available).map(Some)
    }

    fn add(&mut self, subject: &Subject, images: Images, available: &Available) -> Result<()> {
        let plain = available.supported.iter().copied().filter(|arch| arch.features == Features::Plain);
        let plain: Vec<_> = plain.collect();
        let archs = match subject {
            Subject::One(arch) => vec![*arch],
            Subject::Named(_, members) => {
                let members = members.iter().copied().map(Arch::plain);
                let (known, unknown): (Vec<_>, Vec<_>) = members.partition(|arch| plain.contains(arch));
                if known.is_empty() { unknown } else { known }
            }
            Subject::Auto if available.gpus.is_empty() => {
                self.add(&Subject::Portable, images, available)?;
                let list = join(self.all(), ", ");
                if let Some((why, fix)) = available.driver_fault {
                    self.origin.push_str(" (auto: the driver does not work, so portable)");
                    self.warnings.push(format!(
                        "{why}, so building for the portable list ({list}); {fix}, or set CUDAGEN_ARCH to choose"
                    ));
                    return Ok(());
                }
                self.origin.push_str(" (auto: no GPU found, so portable)");
                self.warnings.push(format!(
                    "no GPU found, so building for the portable list ({list}); set CUDAGEN_ARCH to choose, \
                     as in CUDAGEN_ARCH=86"
                ));
                return Ok(());
            }
            Subject::Auto => {
                self.origin.push_str(" (auto: native, from this machine's GPUs)");
                return self.add_native(images, &plain, available);
            }
            Subject::Native => return self.add_native(images, &plain, available),
            Subject::Portable => {
                self.portable = true;
                let mut archs: Vec<_> = plain.into_iter().filter(|arch| !arch.capability.is_tegra()).collect();
                archs.dedup_by_key(|arch| arch.capability.major);
                archs
            }
            Subject::All | Subject::AllMajor => {
                let mut majors = plain.clone();
                majors.dedup_by_key(|arch| arch.capability.major);
                // nvcc gives PTX to the highest major's first member, not to the highest entry.
                if let (Some(highest), Images::Code) = (majors.last(), images) {
                    self.entries.push((*highest, Images::Both));
                }
                if *subject == Subject::All { plain } else { majors }
            }
        };
        self.entries.extend(archs.into_iter().map(|arch| (arch, images)));
        Ok(())
    }

    fn add_native(&mut self, images: Images, plain: &[Arch], available: &Available) -> Result<()> {
        if let Some((why, fix)) = available.driver_fault {
            return Err(Error::new(ErrorKind::Architecture, format!("{} asks for `native`, but {why}", self.origin))
                .fix(format!("{fix}, or name the architectures (CUDAGEN_ARCH=86)")));
        }
        if available.gpus.is_empty() {
            return Err(Error::new(
                ErrorKind::Architecture,
                format!("{} asks for `native`, but no GPU is visible", self.origin),
            )
            .detail("Neither the driver library nor nvidia-smi shows one, or this build is for another machine.")
            .fix("name the architectures (CUDAGEN_ARCH=86), or use `auto`, which falls back to a portable list"));
        }
        for gpu in available.gpus.iter().copied().into_set() {
            let code = plain.iter().rfind(|arch| arch.code_runs_on(gpu));
            let ptx = plain.iter().rfind(|arch| arch.ptx_runs_on(gpu) && !arch.capability.is_tegra());
            let entry = match (code, ptx) {
                (Some(arch), _) => (*arch, images),
                (None, Some(arch)) => {
                    self.warnings.push(format!(
                        "{} has no machine code for this machine's {gpu} GPU, so it gets PTX for {arch}, which the \
                         driver compiles at first use; a newer toolkit avoids that wait",
                        available.toolkit
                    ));
                    (*arch, Images::PtxOnly)
                }
                (None, None) => (Arch::plain(gpu), images),
            };
            self.entries.push(entry);
        }
        Ok(())
    }

    fn checked(self, available: &Available) -> Result<Self> {
        if let Some(arch) = self.all().into_iter().find(|arch| !available.supported.contains(arch)) {
            let hint = names::toolkit_hint(arch).map(|hint| format!(", or use another toolkit: {hint}"));
            return Err(Error::new(
                ErrorKind::Architecture,
                format!("{} cannot build for {arch}, chosen by {}", available.toolkit, self.origin),
            )
            .detail(format!("It supports: {}", join(available.supported, ", ")))
            .fix(format!("choose among those (CUDAGEN_ARCH overrides the project){}", hint.unwrap_or_default())));
        }
        let code = self.machine_code();
        let twin =
            code.iter().find(|arch| arch.features == Features::Family && code.contains(&Arch::plain(arch.capability)));
        if let Some(family) = twin {
            let plain = Arch::plain(family.capability);
            return Err(Error::new(
                ErrorKind::Architecture,
                format!("{} asks for both {plain} and {family}, which nvcc refuses", self.origin),
            )
            .fix(format!("keep {family}, whose machine code runs on the same GPUs; add {plain}-virtual for PTX")));
        }
        Ok(self)
    }
}

/// The nvcc word for one image; `code` is `sm`, `compute` or `lto`.
pub fn gencode(arch: Arch, code: &str) -> String {
    format!("-gencode=arch=compute_{arch},code={code}_{arch}")
}

impl fmt::Display for Architectures {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.image_names().join(", "))
    }
}
