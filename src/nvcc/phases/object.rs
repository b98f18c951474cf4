//! Compiles a CUDA source to an object, in two halves that are cached apart.

use super::device::{Device, Units};
use super::edits::Draft;
use super::host::{Host, Stub, can_register_apart};
use super::{Job, declined, embed};
use crate::base::error::Result;
use crate::config::flags::Flags;
use crate::exec::{Claim, Executor, Tool};
use crate::nvcc::header_folders::HeaderFolders;
use crate::plan::{Format, Strategy};
use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Mutex;

/// One call of `nvcc -c`. It runs in the executor's folder, which is part of no key unless the object records it.
#[derive(Clone, Copy)]
pub(crate) struct Request<'a> {
    pub executor: &'a Executor<'a>,
    /// nvcc. Its identity must cover the toolkit, the host compiler and the variables that they read.
    pub tool: &'a Tool,
    /// Every argument but `-c`, the source, `-o` and those for a dependency file. Option files must be spelled out.
    pub flags: &'a Flags,
    /// The path as the compiler is given it.
    pub source: &'a str,
    /// The user's include path, where a new file could hide one that was read.
    pub search_path: &'a [PathBuf],
    pub header_folders: &'a HeaderFolders,
    /// Tells this object from others of the same source in one program. It should be the same in every checkout.
    pub name: &'a str,
    /// The project's folders. In device code, `__FILE__` leaves them out, so that checkouts share that code.
    pub bases: &'a [PathBuf],
    pub strategy: Strategy,
    pub claim: &'a Claim<'a>,
}

pub(crate) struct Object {
    pub bytes: Vec<u8>,
    /// What nvcc would have printed.
    pub printed: String,
    /// The source and the files that it included, as the preprocessor spelled them.
    pub read: Vec<PathBuf>,
}

/// Returns `None` where plain nvcc has to do the work, as for a source with an error. The executor is told why.
pub(crate) fn compile(request: &Request) -> Option<Object> {
    let build = |job: Job| {
        let (units, host) = job.texts()?;
        job.claim.weigh(units.cost());
        job.object(&units, &host)
    };
    let built = Job::new(request, Format::Object).and_then(build);
    built.inspect_err(|error| super::explain_failure(request.executor, request.source, error)).ok()
}

impl<'a> Job<'a> {
    pub(super) fn texts(&'a self) -> Result<(Units<'a>, Host<'a>)> {
        let steps = self.script.host.as_ref().ok_or_else(|| declined("it has no host half"))?;
        let (units, host) = self.executor.jobs.join(u64::MAX, || self.units(), || Host::new(self, steps));
        Ok((units?, host?))
    }

    pub(super) fn object(&self, units: &Units, host: &Host) -> Result<Object> {
        let stub_unit = units.stub_unit().ok_or_else(|| declined("no architecture has its stub"))?;
        let for_user =
            |stub: &Stub| Stub { code: units.all[stub_unit].text.markers_for_user(&stub.code), ..stub.clone() };
        let (device, early): (Device, _) = match units.cached() {
            Some(device) => (device, None),
            None => {
                // The host's compiler needs the stub, which the device's front end writes.
                let (jobs, cost) = (&self.executor.jobs, units.cost());
                let (drafts, translated) = jobs.join(cost, || units.draft(), || host.translate());
                let (drafts, ()) = (drafts?, translated?);
                let (stub, is_edit) = (drafts[stub_unit].front_end().stub(), drafts.iter().any(Draft::is_edit));
                let drafts = Mutex::new(drafts);
                let finish = || units.finish(std::mem::take(&mut *crate::base::locked(&drafts)));
                let (device, hollow) = jobs.join(cost, finish, || host.compile(&for_user(&stub), is_edit));
                (device?, Some((stub, hollow?)))
            }
        };
        let hollow = match early {
            Some((stub, hollow)) if stub == device.stub => hollow,
            _ => host.compile(&for_user(&device.stub), false)?,
        };
        let bytes = embed::with_images(hollow.object.0, &device.images, can_register_apart(&device.stub.code));
        let bytes = bytes.ok_or_else(|| declined("its object is not plain ELF"))?;

        let (preprocessed, compiled) = units.printed(&device);
        let [translated, of_host] = [&hollow.of_translator, &hollow.of_compiler].map(|said| self.folders.shown(said));
        let printed =
            [&self.script.remarks, &preprocessed, &host.text.summary.warnings, &translated, &compiled, &of_host];
        let texts = units.all.iter().map(|unit| &unit.text).chain([&host.text]);
        let mut seen = BTreeSet::new();
        let read =
            texts.flat_map(|text| &text.summary.read).filter(|path| seen.insert(path.as_os_str())).cloned().collect();
        Ok(Object { bytes, printed: printed.map(String::as_str).concat(), read })
    }
}
