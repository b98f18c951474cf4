//! Compiles a CUDA source to an object, in two halves that are cached apart, or for a command to its device code alone.

use super::device::{Device, Printed, Units};
use super::edits::Draft;
use super::host::{DeviceHalf, Hollow, Host};
use super::job::{Job, Request};
use super::preprocess::Text;
use super::stub::{Stub, UNNAMED_SUFFIX};
use super::{embed, host_side};
use cudagen_base::{locked, search};
use cudagen_config::plan::Format;
use cudagen_exec::Digest;
use cudagen_nvcc::attempt::{Attempt, declined};
use std::path::PathBuf;
use std::sync::Mutex;

pub struct Object {
    pub bytes: Vec<u8>,
    /// What nvcc would have printed.
    pub printed: String,
    /// The source and the files that it included, as the preprocessor spelled them.
    pub read: Vec<PathBuf>,
}

pub(crate) fn compile(request: Request) -> Attempt<Object> {
    let job = Job::new(request)?;
    if request.format != Format::Object {
        return device_code(&job);
    }
    let halves = Halves::preprocess(&job)?;
    request.claim.weigh(halves.units.cost());
    Ok(halves.finish()?.object)
}

fn device_code(job: &Job) -> Attempt<Object> {
    let units = Units::preprocess(job)?;
    job.request.claim.weigh(units.cost());
    let device = units.build()?;
    let Printed { by_preprocessor, by_compilers } = units.printed(&device);
    Ok(Object {
        bytes: device.images.into_iter().next().map(|(image, _)| image.0).unwrap_or_default(),
        printed: job.tools.script.remarks.clone() + &by_preprocessor + &by_compilers,
        read: files_read(units.all.iter().map(|unit| &unit.text)),
    })
}

fn files_read<'t, 'a: 't>(texts: impl Iterator<Item = &'t Text<'a>>) -> Vec<PathBuf> {
    let spellings = texts.flat_map(|text| &text.summary.read).map(|path| path.as_os_str());
    cudagen_base::distinct(spellings).into_iter().map(PathBuf::from).collect()
}

/// A source that is preprocessed for the host and for every architecture.
pub(super) struct Halves<'a> {
    job: &'a Job<'a>,
    pub units: Units<'a>,
    pub host: Host<'a>,
}

pub(super) struct Finished {
    pub object: Object,
    /// A fatbin with the edited kernels of a module's relocatable code. nvlink takes only one image of an object.
    pub patch: Option<Vec<u8>>,
}

impl<'a> Halves<'a> {
    pub fn preprocess(job: &'a Job<'a>) -> Attempt<Self> {
        let steps = job.tools.script.host.as_ref().ok_or_else(|| declined("it has no host half"))?;
        let (units, host) = job.executor.jobs.join(u64::MAX, || Units::preprocess(job), || Host::new(job, steps));
        Ok(Self { job, units: units?, host: host? })
    }

    pub fn texts(&self) -> impl Iterator<Item = &Text<'a>> {
        self.units.all.iter().map(|unit| &unit.text).chain([&self.host.text])
    }

    pub fn finish(&self) -> Attempt<Finished> {
        let job = self.job;
        let (compiled, host_side) = match job.tools.script.host.as_ref().filter(|_| job.request.strategy.is_watched) {
            Some(steps) => {
                job.executor.jobs.join(self.units.cost(), || self.compile(), || host_side::hash(job, steps).ok())
            }
            None => (self.compile(), None),
        };
        let (device, hollow) = compiled?;
        let named = self.with_own_names(hollow.object.0, &device);
        let (own, patch) = match &device.images[..] {
            [base, (patch, _)] if self.job.is_relocatable() => (std::slice::from_ref(base), Some(patch.0.clone())),
            all => (all, None),
        };
        let bytes =
            embed::with_images(named, own, &device.stub).ok_or_else(|| declined("its object has an unknown form"))?;
        if let Some(hash) = host_side {
            host_side::note(job, &bytes, &hash)?;
        }
        let of_device = self.units.printed(&device);
        let printed = [
            &self.job.tools.script.remarks,
            &of_device.by_preprocessor,
            &self.host.text.summary.warnings,
            &hollow.of_translator,
            &of_device.by_compilers,
            &hollow.of_compiler,
        ];
        let object = Object { bytes, printed: printed.map(String::as_str).concat(), read: files_read(self.texts()) };
        Ok(Finished { object, patch })
    }

    /// The host's compiler needs the stub, which the device's front end writes. All else runs side by side.
    fn compile(&self) -> Attempt<(Device, Hollow)> {
        let Self { job, units, host } = self;
        let stub_unit = units.stub_unit().ok_or_else(|| declined("no architecture has its stub"))?;
        let unit = &units.all[stub_unit];
        let compile_host = |stub: &Stub, is_edit, said: &str| {
            let stub = Stub { code: unit.text.markers_for_user(&stub.code), ..stub.clone() };
            host.compile(&DeviceHalf { stub: &stub, is_edit, unit, said })
        };
        if let Some(device) = units.cached() {
            let hollow = compile_host(&device.stub, false, &device.said_by_front_end)?;
            return Ok((device, hollow));
        }
        let jobs = &job.executor.jobs;
        let (drafts, translated) = jobs.join(units.cost(), || units.draft(), || host.translate_if_needed(unit));
        let drafts = drafts?;
        translated?;
        let early_stub = Stub::of(drafts[stub_unit].front_end());
        let said = drafts[stub_unit].front_end().warnings.clone();
        let is_edit = drafts.iter().any(Draft::is_edit);
        let drafts = Mutex::new(drafts);
        let finish = || units.finish(std::mem::take(&mut *locked(&drafts)));
        let (device, early) = jobs.join(units.cost(), finish, || compile_host(&early_stub, is_edit, &said));
        let device = device?;
        let hollow = if device.stub == early_stub { early? } else { compile_host(&device.stub, false, &said)? };
        Ok((device, hollow))
    }

    fn with_own_names(&self, mut object: Vec<u8>, device: &Device) -> Vec<u8> {
        let mut content = vec![&object[..]];
        content.extend(device.images.iter().map(|(image, _)| &image.0[..]));
        let name = self.job.namespace(self.job.request.object_id, Digest::of_fields(&content).as_bytes());
        search::overwrite(&mut object, UNNAMED_SUFFIX, &name);
        if let Some(id) = &device.module_id {
            self.job.rename_module(&mut object, id);
        }
        object
    }
}
