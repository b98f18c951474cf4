//! Which kernel each of the program's handles stands for, and which kernels have new code.

use super::code::NewImage;
use super::driver::Handle;
use super::protocol::{KernelId, Plan};
use std::collections::{HashMap, HashSet};
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError};

/// One load of an image. Each has its own variables.
pub struct Instance {
    image: String,
}

#[derive(Clone)]
pub struct Kernel {
    pub id: Arc<KernelId>,
    pub instance: Arc<Instance>,
    /// Whether its handle is a `CUkernel`, which serves every context, and not a `CUfunction`.
    pub is_of_library: bool,
}

pub struct NewCode {
    pub name: String,
    version: String,
    pub image: Arc<NewImage>,
}

#[derive(Default)]
struct State {
    /// The modules and libraries that hold the command's images.
    instances: HashMap<Handle, Arc<Instance>>,
    kernels: HashMap<Handle, Kernel>,
    new_code: HashMap<KernelId, Arc<NewCode>>,
    /// The kernels that have gone into a graph, which keeps the code that it got.
    in_graphs: HashSet<KernelId>,
    recognised_images: HashSet<String>,
    /// The symbols that were looked up in all other images.
    strangers: HashSet<String>,
}

static STATE: LazyLock<Mutex<State>> = LazyLock::new(Mutex::default);

pub fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The driver uses a handle again once it is free, so here and below, what was known of it is replaced.
pub fn note_load(handle: Handle, image: Option<String>) {
    let mut state = locked(&STATE);
    state.recognised_images.extend(image.clone());
    state.instances.remove(&handle);
    state.instances.extend(image.map(|image| (handle, Arc::new(Instance { image }))));
}

pub fn note_module_of_library(module: Handle, library: Handle) {
    let mut state = locked(&STATE);
    let instance = state.instances.get(&library).cloned();
    state.instances.remove(&module);
    state.instances.extend(instance.map(|instance| (module, instance)));
}

pub fn note_unload(handle: Handle) {
    let mut state = locked(&STATE);
    let Some(gone) = state.instances.remove(&handle) else { return };
    state.instances.retain(|_, instance| !Arc::ptr_eq(instance, &gone));
    state.kernels.retain(|_, kernel| !Arc::ptr_eq(&kernel.instance, &gone));
}

/// Fails where an edited kernel may be out of reach.
pub fn note_lookup(handle: Handle, owner: Handle, symbol: String, is_of_library: bool) -> Result<(), String> {
    let mut state = locked(&STATE);
    let Some(instance) = state.instances.get(&owner).cloned() else {
        state.kernels.remove(&handle);
        state.strangers.insert(symbol);
        return state.refuse_strangers(&state.new_code);
    };
    let id = Arc::new(KernelId { image: instance.image.clone(), symbol });
    state.kernels.insert(handle, Kernel { id, instance, is_of_library });
    Ok(())
}

pub fn note_function_of_kernel(function: Handle, kernel: Handle) {
    let mut state = locked(&STATE);
    let known = state.kernels.get(&kernel).cloned();
    state.kernels.remove(&function);
    state.kernels.extend(known.map(|known| (function, Kernel { is_of_library: false, ..known })));
}

/// The kernel of a handle with its new code, if it has any. A plan cannot come between this and the note of a graph.
pub fn edited(handle: Handle, goes_into_graph: bool) -> Option<(Kernel, Arc<NewCode>)> {
    let mut state = locked(&STATE);
    let kernel = state.kernels.get(&handle)?.clone();
    if goes_into_graph {
        state.in_graphs.insert((*kernel.id).clone());
    }
    let code = state.new_code.get(&kernel.id)?.clone();
    Some((kernel, code))
}

/// Takes all of a plan, or says why it takes none of it.
pub fn take(plan: Plan) -> Result<(), String> {
    let images = Vec::from_iter(plan.images.into_iter().map(|image| Arc::new(NewImage::new(image))));
    let mut state = locked(&STATE);
    let mut new_code = HashMap::new();
    for one in plan.replacements {
        // A kernel that has not changed keeps its loaded code, which a graph may hold.
        let kept = state.new_code.get(&one.kernel).filter(|code| code.version == one.version).cloned();
        let image = images[one.image as usize].clone();
        new_code.insert(
            one.kernel,
            kept.unwrap_or_else(|| Arc::new(NewCode { name: one.name, version: one.version, image })),
        );
    }
    for id in &state.in_graphs {
        let [old, new] = [&state.new_code, &new_code].map(|all| all.get(id));
        if let Some(code) = old.or(new).filter(|_| old.map(Arc::as_ptr) != new.map(Arc::as_ptr)) {
            return Err(format!("a CUDA graph holds `{}`", code.name));
        }
    }
    state.refuse_strangers(&new_code)?;
    state.new_code = new_code;
    Ok(())
}

impl State {
    /// A program may load an image in a form that is not recognised, and its old kernels must not run on unnoticed.
    fn refuse_strangers(&self, new_code: &HashMap<KernelId, Arc<NewCode>>) -> Result<(), String> {
        let is_in_doubt =
            |id: &KernelId| !self.recognised_images.contains(&id.image) && self.strangers.contains(&id.symbol);
        match new_code.iter().find(|(id, _)| is_in_doubt(id)) {
            Some((_, code)) => {
                Err(format!("the program has `{}` from an image that is not the build's own", code.name))
            }
            None => Ok(()),
        }
    }
}
