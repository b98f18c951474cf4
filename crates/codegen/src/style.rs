//! What the launchers for cudarc and those for the bare driver spell differently.

use cudagen_config::Launcher;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Style {
    /// cudarc's streams and buffers.
    Cudarc,
    /// Raw streams and addresses.
    Driver,
}

impl Style {
    /// Returns `None` for a module without launchers.
    pub fn of(launcher: Launcher) -> Option<Self> {
        match launcher {
            Launcher::Cudarc => Some(Self::Cudarc),
            Launcher::Driver => Some(Self::Driver),
            _ => None,
        }
    }

    /// The type of a launcher's first parameter.
    pub fn stream(self) -> &'static str {
        match self {
            Self::Cudarc => "&CudaStream",
            Self::Driver => "*mut ::core::ffi::c_void",
        }
    }

    /// The names that a launcher's signature takes from the runtime.
    pub fn imports(self) -> &'static str {
        match self {
            Self::Cudarc => "self as runtime, CudaFunction, CudaStream, DevicePtr, DevicePtrMut, Error, Launch",
            Self::Driver => "self as runtime, Error, Launch",
        }
    }
}
