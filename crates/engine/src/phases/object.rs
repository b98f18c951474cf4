//! Compiles a CUDA source to an object, in two halves that are cached apart.

use super::device::{Device, Units};
use super::edits::Draft;
use super::embed;
use super::host::{Hollow, Host};
use super::job::{Job, Request};
use super::preprocess::Text;
use super::stub::{Stub, UNNAMED_SUFFIX};
use cudagen_base::{locked, search};
use cudagen_exec::Digest;
use cudagen_nvcc::attempt::{Attempt, declined};
use std::collections::BTreeSet;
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
    let halves = Halves::preprocess(&job)?;
    request.claim.weigh(halves.units.cost());
    halves.object()
}

/// A source that is preprocessed for the host and for every architecture.
pub(super) struct Halves<'a> {
    job: &'a Job<'a>,
    pub units: Units<'a>,
    pub host: Host<'a>,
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

    pub fn object(&self) -> Attempt<Object> {
        let (device, hollow) = self.compile()?;
        let named = self.with_own_namespace(hollow.object.0, &device);
        let bytes = embed::with_images(named, &device.images, device.stub.can_register_apart())
            .ok_or_else(|| declined("its object is not plain ELF"))?;
        let of_device = self.units.printed(&device);
        let printed = [
            &self.job.tools.script.remarks,
            &of_device.by_preprocessor,
            &self.host.text.summary.warnings,
            &hollow.of_translator,
            &of_device.by_compilers,
            &hollow.of_compiler,
        ];
        let mut seen = BTreeSet::new();
        let read = self.texts().flat_map(|text| &text.summary.read).filter(|path| seen.insert(path.as_os_str()));
        Ok(Object { bytes, printed: printed.map(String::as_str).concat(), read: read.cloned().collect() })
    }

    /// The host's compiler needs the stub, which the device's front end writes. All else runs side by side.
    fn compile(&self) -> Attempt<(Device, Hollow)> {
        let Self { job, units, host } = self;
        let stub_unit = units.stub_unit().ok_or_else(|| declined("no architecture has its stub"))?;
        let compile_host = |stub: &Stub, is_edit| {
            host.compile(
                &Stub { code: units.all[stub_unit].text.markers_for_user(&stub.code), ..stub.clone() },
                is_edit,
            )
        };
        if let Some(device) = units.cached() {
            let hollow = compile_host(&device.stub, false)?;
            return Ok((device, hollow));
        }
        let jobs = &job.executor.jobs;
        let (drafts, translated) = jobs.join(units.cost(), || units.draft(), || host.translate());
        let drafts = drafts?;
        translated?;
        let early_stub = Stub::of(drafts[stub_unit].front_end());
        let is_edit = drafts.iter().any(Draft::is_edit);
        let drafts = Mutex::new(drafts);
        let finish = || units.finish(std::mem::take(&mut *locked(&drafts)));
        let (device, early) = jobs.join(units.cost(), finish, || compile_host(&early_stub, is_edit));
        let device = device?;
        let hollow = if device.stub == early_stub { early? } else { compile_host(&device.stub, false)? };
        Ok((device, hollow))
    }

    fn with_own_namespace(&self, mut object: Vec<u8>, device: &Device) -> Vec<u8> {
        let mut content = vec![&object[..]];
        content.extend(device.images.iter().map(|(image, _)| &image.0[..]));
        let name = self.job.namespace(Digest::of_fields(&content).as_bytes());
        let mut from = 0;
        while let Some(offset) = search::find(&object[from..], UNNAMED_SUFFIX) {
            from += offset + UNNAMED_SUFFIX.len();
            object[from - UNNAMED_SUFFIX.len()..from].copy_from_slice(name.as_bytes());
        }
        object
    }
}
