//! Why a build runs. The front decides this once, and nothing below the pipeline sees it.

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) enum Mode {
    /// An ordinary build.
    #[default]
    Build,
    /// A build for `cargo cudagen inspect`.
    Inspect,
    /// A build for `cargo cudagen compile-commands`.
    Database,
    /// A build for `cargo cudagen bindings`, which writes bindings that cover these architectures.
    Bindings { architectures: String },
    /// A build for `cargo cudagen prebuild`, which is as a release's in any profile.
    Prebuild,
    /// A run for `cargo cudagen prebuild --check`, which compiles nothing.
    CheckPacks,
    /// A build of the program that `cargo cudagen watch` is to run.
    Watch,
    /// A run for that command without Cargo, of which it takes only the device code.
    Reload,
}

impl Mode {
    /// Whether edited kernels may go into images of their own. Reports and committed bindings need whole images.
    pub(super) fn allows_patches(&self) -> bool {
        matches!(self, Self::Build | Self::Database) || self.is_watched()
    }

    /// Whether broken budgets and stale bindings stop the build.
    ///
    /// The other commands are how a user looks into such a failure, and the next ordinary build runs the script again.
    pub(super) fn enforces_checks(&self) -> bool {
        matches!(self, Self::Build | Self::Prebuild) || self.is_watched()
    }

    pub(crate) fn is_watched(&self) -> bool {
        matches!(self, Self::Watch | Self::Reload)
    }

    /// Whether code is wanted, and not only its declarations.
    pub(crate) fn needs_code(&self) -> bool {
        !matches!(self, Self::Bindings { .. })
    }
}
