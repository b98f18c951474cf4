//! The methods that [`Build`] and [`Cmake`] both have.

use super::{Build, Cmake};
use cudagen_config::dependency::Dependency;
use cudagen_config::{Cudart, Enums, Load, Split};
use std::path::Path;

/// Each entry has `Build`'s documentation, then `Cmake`'s if that says more than to see the other, then the method, its
/// manifest key, and its change to the settings.
macro_rules! setters {
    (
        changing $settings:ident;
        $(
            $(#[doc = $doc:literal])*
            $(#[cmake = $cmake_doc:literal])?
            fn $name:ident($($parameter:ident: $ty:ty),*) for $key:literal: $change:expr;
        )*
    ) => {
        impl Build {$(
            $(#[doc = $doc])*
            pub fn $name(&mut self, $($parameter: $ty),*) -> &mut Self {
                self.set($key, |$settings| $change)
            }
        )*}

        impl Cmake {$(
            #[doc = doc_for_cmake!($name $($cmake_doc)?)]
            pub fn $name(&mut self, $($parameter: $ty),*) -> &mut Self {
                self.set(|$settings| $change)
            }
        )*}
    };
}

macro_rules! doc_for_cmake {
    ($name:ident) => {
        concat!("See [`Build::", stringify!($name), "`](crate::Build::", stringify!($name), ").")
    };
    ($name:ident $own:literal) => {
        $own
    };
}

setters! {
    changing settings;

    /// Adds a folder to search for headers.
    #[cmake = "Adds a folder that every source of the project searches for headers."]
    fn include(folder: impl AsRef<Path>) for "include":
        settings.common.include.push(folder.as_ref().into());

    /// Adds an argument for nvcc.
    #[cmake = "Adds an argument for nvcc."]
    fn flag(flag: impl AsRef<str>) for "flags":
        settings.common.flags.extend_from_setting([flag]);

    /// Adds an argument for the host compiler.
    #[cmake = "Adds an argument for the host compiler."]
    fn host_flag(flag: impl AsRef<str>) for "host-flags":
        settings.common.host_flags.push(flag.as_ref().into());

    /// Sets the C++ standard. The default is `c++17`.
    #[cmake = "Sets the C++ standard, where the project does not."]
    fn std(standard: &str) for "std":
        settings.common.std = Some(standard.into());

    /// Sets the architectures, such as `"80;90"`. `CUDAGEN_ARCH` and its kin override this.
    fn arch(list: &str) for "arch":
        settings.common.arch = Some(list.into());

    /// Builds only for the selected architectures that qualify, such as `">=80"` or `"90a"`.
    fn requires(requirement: &str) for "requires":
        settings.common.requires = Some(requirement.into());

    /// Leaves the module out unless this Cargo feature is on.
    fn required_feature(feature: &str) for "required-features":
        settings.common.required_features.push(feature.into());

    /// Leaves the module out where no toolkit is found, which is otherwise an error.
    fn optional(on: bool) for "optional":
        settings.common.optional = Some(on);

    /// Takes the module's API from `FOLDER/NAME.rs`, which `cargo cudagen bindings` writes.
    fn bindings(folder: impl AsRef<Path>) for "bindings":
        settings.bindings.folder = Some(folder.as_ref().into());

    /// Takes the module from the packs in this folder where one fits. `cargo cudagen prebuild` writes them.
    fn prebuilt(folder: impl AsRef<Path>) for "prebuilt":
        settings.common.prebuilt = Some(folder.as_ref().into());

    /// Downloads a pack that is not in that folder from this address, in which `{file}` stands for its name.
    fn prebuilt_url(url: &str) for "prebuilt-url":
        settings.common.prebuilt_url = Some(url.into());

    /// Offers the module's headers, macros and relocatable device code to the crates that depend on this one.
    fn export(on: bool) for "export":
        settings.common.export = on;

    /// Takes what the dependency with this `links` name offers.
    fn uses(links: &str) for "uses":
        settings.common.uses.push(links.into());

    /// Searches these folders of a git commit for headers.
    ///
    /// `cargo cudagen fetch URL COMMIT` must have got it, unless [`download`](Self::download) is on.
    ///
    /// ```no_run
    /// # let (url, commit) = ("", "");
    /// cudagen::Build::new().dependency("cutlass", url, commit, ["include", "tools/util/include"]);
    /// ```
    fn dependency(name: &str, url: &str, commit: &str, include: impl IntoIterator<Item: AsRef<Path>>)
        for "dependencies":
        settings.common.dependencies.insert(name.into(), Dependency::of_commit(url, commit, include));

    /// Lets a build fetch the module's git dependencies by itself.
    fn download(on: bool) for "dependencies":
        settings.common.downloads = Some(on);

    /// Accepts only toolkits that meet a version requirement, such as `">=12.4"`.
    fn cuda(requirement: &str) for "cuda":
        settings.common.cuda = Some(requirement.into());

    /// Uses this toolkit folder or nvcc. `CUDAGEN_TOOLKIT`, `CUDACXX` and `NVCC` override it.
    fn toolkit(path: impl AsRef<Path>) for "toolkit":
        settings.common.toolkit = Some(path.as_ref().into());

    /// Binds what this header declares, in place of the `extern "C"` functions that the sources define.
    #[cmake = "Binds what this header declares, as the targets' users would see it."]
    fn header(path: impl AsRef<Path>) for "headers":
        settings.library.headers.push(path.as_ref().into());

    /// Binds only the declarations whose names match this glob or another that is allowed.
    fn allow(glob: &str) for "allow":
        settings.bindings.selection.allow.push(glob.into());

    /// Leaves out the declarations whose names match a glob.
    fn block(glob: &str) for "block":
        settings.bindings.selection.block.push(glob.into());

    /// Chooses what the enums of a static library become.
    fn enums(style: Enums) for "enums":
        settings.bindings.enums = style;

    /// With `false`, a static library is only linked, and its declarations are left to you.
    fn bind(on: bool) for "bind":
        settings.library.is_unbound = !on;

    /// Links one of the toolkit's libraries, such as `cublas`, or `cuda` for the driver.
    #[cmake = "Links a toolkit library that the project uses without saying so."]
    fn link(library: &str) for "link":
        settings.library.link.push(library.into());

    /// Chooses how a static library gets the CUDA runtime.
    #[cmake = "Chooses the CUDA runtime, where the project does not."]
    fn cudart(cudart: Cudart) for "cudart":
        settings.library.cudart = cudart;

    /// Chooses when the program loads the shared libraries of the driver and the toolkit.
    fn load(load: Load) for "load":
        settings.library.load = load;

    /// Links every object of a static library, also one that only registers itself when the program starts.
    #[cmake = "Links every object of the static libraries that the project builds, also one that nothing refers to."]
    fn whole_archive(on: bool) for "whole-archive":
        settings.library.whole_archive = on;

    /// Binds the `constexpr` values, enums and macros whose names match a glob, as `pub const`.
    fn constant(glob: &str) for "constants":
        settings.bindings.constants.push(glob.into());

    /// Uses a Rust type of your own for a C++ type. Size and alignment are checked at compile time.
    fn map_type(cpp_name: &str, rust_path: &str) for "types":
        settings.bindings.types.insert(cpp_name.into(), rust_path.into());

    /// Whether an edit compiles only the kernels that it changes. `false` also makes a fatbin's bytes public.
    #[cmake = "Whether an edit compiles only the kernels that it changes."]
    fn incremental(on: bool) for "incremental":
        settings.common.incremental = Some(on);

    /// Spreads each source's kernels over cores. `CUDAGEN_SPLIT` overrides this.
    #[cmake = "Spreads each source's kernels over cores. `CUDAGEN_SPLIT` overrides this."]
    fn split(split: Split) for "split":
        settings.common.split = Some(split);
}
