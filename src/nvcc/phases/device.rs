//! The device half of a source: all its architectures, from text to images.

use super::edits::{Draft, History, Lowered, Origin};
use super::front_end::Unit;
use super::host::Stub;
use super::image::Bundled;
use super::script::{Command, Target};
use super::{Job, host, image};
use crate::base::codec::{Bytes, codec};
use crate::base::error::{Error, Result};
use crate::base::locked;
use crate::exec::Key;
use crate::interface::Interface;
use crate::nvcc::signatures::Intermediates;
use crate::nvcc::stage::Stage;
use crate::plan::Format;
use std::collections::BTreeSet;
use std::sync::Mutex;

/// Past this many images, the patches are made into one.
pub(super) const MOST_IMAGES: usize = 64;
/// The same where architectures have different patches, so that some pieces are in several images.
const MOST_OVERLAPPING_IMAGES: usize = 4;

/// A source's device code. It is cached as one value, so that an unchanged source looks up no single phase.
pub(super) struct Device {
    /// The first image serves every kernel that no other one lists.
    pub images: Vec<(Bytes, BTreeSet<String>)>,
    /// This is empty unless the code is an object's.
    pub stub: Stub,
    /// The warnings for each unit, as the compilers gave them for its text.
    warnings: Vec<String>,
    pub interface: Interface,
    histories: Vec<History>,
    /// The key of what it was made with, apart from the text.
    setup: Key,
}
codec! { struct Device { images, stub, warnings, interface, histories, setup } }

/// A source's texts, one for each architecture or for several that agree.
pub(super) struct Units<'a> {
    job: &'a Job<'a>,
    pub all: Vec<Unit<'a>>,
}

impl<'a> Job<'a> {
    pub(super) fn units(&'a self) -> Result<Units<'a>> {
        let targets = Vec::from_iter(&self.script.targets);
        let texts = Error::gather(self.executor.jobs.map(&targets, |_| u64::MAX, |target| self.device_text(target)))?;
        let mut all: Vec<Unit> = Vec::new();
        let mut ordered: Vec<_> = targets.into_iter().zip(texts).collect();
        ordered.sort_by_key(|(target, _)| (target.name.trim_end_matches(char::is_alphabetic).len(), &target.name));
        for (target, text) in ordered {
            match all.iter_mut().find(|unit| unit.text.key() == text.key() && share_ptx(unit.targets[0], target)) {
                Some(unit) => {
                    unit.targets.push(target);
                    unit.text.watched.extend(text.watched);
                    unit.text.summary.read.extend(text.summary.read);
                    unit.text.summary.warnings += &text.summary.warnings;
                }
                None => all.push(Unit { job: self, text, targets: vec![target] }),
            }
        }
        Ok(Units { job: self, all })
    }
}

/// For equal text, the front end gives the plain 8.x architectures the same PTX but for its `.target` line.
fn share_ptx(first: &Target, other: &Target) -> bool {
    let is_plain_8 = |target: &Target| matches!(target.name.as_bytes(), [b'8', b'0'..=b'9']);
    let rest = |command: &Command| {
        Vec::from_iter(command.arguments.iter().filter(|word| !word.starts_with("compute_")).cloned())
    };
    is_plain_8(first) && is_plain_8(other) && rest(&first.compile) == rest(&other.compile)
}

fn has_too_many_images(lowered: &[Lowered]) -> bool {
    let images = image::layout(lowered).len();
    images > if lowered.iter().any(|one| one.pieces.len() < images) { MOST_OVERLAPPING_IMAGES } else { MOST_IMAGES }
}

impl Units<'_> {
    /// All that the device half depends on apart from the text and the strategy.
    fn setup(&self) -> Key {
        let job = self.job;
        let targets =
            job.script.targets.iter().map(|target| (job.front_end_inputs(target), &target.assemblies, &target.part));
        let groups = Vec::from_iter(self.all.iter().map(|unit| unit.targets.len()));
        // A fatbin with line information holds the source's path.
        let path = job.has_line_info().then_some(job.source);
        Key::of(&(Vec::from_iter(targets), groups, &job.script.bundle, job.format, job.signatures_key(), path))
    }

    /// The key of the source compiled whole, or else as the strategy allows.
    fn key(&self, is_whole: bool) -> Key {
        let texts = Vec::from_iter(self.all.iter().map(|unit| unit.text.key()));
        Key::of(&(self.setup(), texts, (!is_whole).then_some(self.job.strategy)))
    }

    pub fn cached(&self) -> Option<Device> {
        let cache = &self.job.executor.cache;
        let whole = self.job.takes_whole_results().then(|| cache.get(self.key(true))).flatten();
        let device = whole.or_else(|| cache.get(self.key(false)))?;
        self.job.executor.served(&Stage::DeviceHalf.of(self.job.source));
        self.remember(&device);
        Some(device)
    }

    /// Makes a build the one that later edits are compared with.
    fn remember(&self, device: &Device) {
        let cache = &self.job.executor.cache;
        for (unit, history) in self.all.iter().zip(&device.histories).filter(|_| self.job.strategy.incremental) {
            if cache.get(unit.history_key()).as_ref() != Some(history) {
                cache.put(unit.history_key(), history);
            }
        }
    }

    pub fn cost(&self) -> u64 {
        self.job.expected_time(&self.all[0].text)
    }

    /// Runs the front end as far as is needed to know the kernels.
    pub fn draft(&self) -> Result<Vec<Draft>> {
        let cost = self.cost();
        Error::gather(self.job.executor.jobs.map(&self.all, |unit| cost + unit.targets.len() as u64, Unit::draft))
    }

    /// The index of the unit whose front end writes the host's stub.
    pub fn stub_unit(&self) -> Option<usize> {
        let target = &self.job.script.targets[self.job.script.host.as_ref()?.stub_target];
        self.all.iter().position(|unit| unit.targets.iter().any(|member| member.name == target.name))
    }

    pub fn finish(&self, drafts: Vec<Draft>) -> Result<Device> {
        let (job, cost) = (self.job, self.cost());
        let drafts: Vec<_> = self.all.iter().zip(drafts).map(|(unit, draft)| (unit, Mutex::new(Some(draft)))).collect();
        let finish =
            |(unit, draft): &(&Unit, Mutex<Option<Draft>>)| locked(draft).take().map(|draft| unit.finish(draft));
        let mut lowered = Error::gather(job.executor.jobs.map(&drafts, |_| cost, finish).into_iter().flatten())?;
        let stub = self.stub_unit().map(|index| lowered[index].front_end.stub()).unwrap_or_default();
        if has_too_many_images(&lowered) {
            for (unit, one) in self.all.iter().zip(&mut lowered) {
                unit.join_patches(one)?;
            }
        }
        if let Some(reason) = self.needs_one_image(&lowered, &stub.code) {
            self.join_pieces(&mut lowered, reason)?;
        }

        let (bundled, interface) =
            job.executor.jobs.join(cost, || job.images(&self.all, &lowered), || self.interface(&lowered));
        let mut bundled = bundled?;
        if bundled.has_doubtful_warning {
            self.join_pieces(&mut lowered, "ptxas has a warning that names no kernel")?;
            bundled = job.images(&self.all, &lowered)?;
        }
        let Bundled { mut images, warnings: of_ptxas, .. } = bundled;
        if job.format == Format::Ptx {
            images = vec![Bytes(lowered[0].whole_ptx()?.into_bytes())];
        }
        let key = self.key(lowered.iter().all(|one| one.origin == Origin::Whole));
        let said = |((unit, one), of_ptxas): ((&Unit, &Lowered), String)| {
            one.front_end.warnings.repeat(unit.targets.len()) + &of_ptxas
        };
        let device = Device {
            images: images.into_iter().zip(image::layout(&lowered).into_values()).collect(),
            stub,
            warnings: self.all.iter().zip(&lowered).zip(of_ptxas).map(said).collect(),
            interface: interface?,
            histories: self.all.iter().zip(&lowered).map(|(unit, one)| one.history(unit, key)).collect(),
            setup: self.setup(),
        };
        job.executor.cache.put(key, &device);
        self.remember(&device);
        Ok(device)
    }

    fn join_pieces(&self, lowered: &mut [Lowered], reason: &str) -> Result<()> {
        self.job.fall_back(format_args!("all kernels are assembled again, because {reason}"));
        self.all.iter().zip(lowered).try_for_each(|(unit, one)| unit.join_pieces(one))
    }

    /// Says why edited kernels cannot have images of their own, if there are any and they cannot.
    fn needs_one_image(&self, lowered: &[Lowered], stub: &str) -> Option<&'static str> {
        let (images, is_object) = (image::layout(lowered).len(), self.job.format == Format::Object);
        if lowered.iter().any(|one| one.has_leftovers) {
            Some("a kernel was removed, which could otherwise still be found by its name")
        } else if images == 1 {
            None
        } else if has_too_many_images(lowered) {
            Some("it has too many images of edited kernels")
        } else if lowered.iter().any(|one| one.has_state(is_object)) {
            Some("they share device variables")
        } else if self.shows_address_of_copy(lowered) {
            Some("the address of a constant table is used, which would differ in each image")
        } else {
            (is_object && !host::can_register_apart(stub)).then_some("nvcc registers them in an unknown way")
        }
    }

    /// The first image's tables are the ones that the host knows, so only the other images hold copies.
    fn shows_address_of_copy(&self, lowered: &[Lowered]) -> bool {
        image::layout(lowered).keys().skip(1).any(|pieces| {
            self.all.iter().zip(lowered).zip(pieces).any(|((unit, one), piece)| unit.shows_address(one, *piece))
        })
    }

    fn interface(&self, lowered: &[Lowered]) -> Result<Interface> {
        if self.job.signatures_key().is_none() {
            return Ok(Interface::default());
        }
        let same =
            lowered[0].same_signatures_as.filter(|key| lowered.iter().all(|one| one.same_signatures_as == Some(*key)));
        let earlier = same.and_then(|key| self.job.executor.cache.get::<Device>(key));
        if let Some(earlier) = earlier.filter(|earlier| earlier.setup == self.setup()) {
            return Ok(earlier.interface);
        }
        let mut views = Vec::new();
        for (unit, one) in self.all.iter().zip(lowered) {
            let (Intermediates { lowered, stub, .. }, ptx) = (&one.front_end.intermediates, one.whole_ptx()?);
            for target in &unit.targets {
                let ptx = image::retargeted(&ptx, unit.name(), &target.name).into_owned();
                views.push((
                    target.name.as_str(),
                    unit.text.content()?,
                    Intermediates { lowered: lowered.clone(), stub: stub.clone(), ptx },
                ));
            }
        }
        self.job.describe_kernels(&views)
    }

    /// What the preprocessor said, and then what the compilers did.
    pub fn printed(&self, device: &Device) -> (String, String) {
        let compiled = self.all.iter().zip(&device.warnings).map(|(unit, warnings)| unit.text.for_user(warnings));
        (self.all.iter().map(|unit| unit.text.summary.warnings.as_str()).collect(), compiled.collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_plain_8_family_shares_a_front_end() {
        let target = |name: &str| {
            let compile =
                Command { program: "cicc".into(), arguments: vec!["-arch".into(), format!("compute_{name}")] };
            Target { name: name.into(), preprocess: Command::default(), compile, assemblies: Vec::new(), part: None }
        };
        assert_eq!(
            ["75", "86", "89", "90", "100"].map(|name| share_ptx(&target("80"), &target(name))),
            [false, true, true, false, false]
        );
    }
}
