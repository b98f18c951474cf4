//! `cargo cudagen cmake`

mod bridge;
mod generate;
mod modules;
mod needs;
mod owned;
mod rust_crate;
mod targets;
mod uses;

use super::say;
use cudagen_base::environment::Environment;
use cudagen_base::error::Result;
use cudagen_base::messages::Messages;
use std::path::PathBuf;

/// How a user builds a CMake project. Visual Studio, which is the default on Windows, cannot use NVIDIA's wheels.
pub(super) const BUILD: &str = if cfg!(windows) {
    "cmake -S . -B build -G Ninja; cmake --build build"
} else {
    "cmake -S . -B build && cmake --build build"
};

const MODULE: &str = include_str!("../../../templates/cmake-module/Cudagen.cmake");
const FINDER: &str = include_str!("../../../templates/cmake-module/find.cmake");

/// The hidden ones are what `Cudagen.cmake` calls. Projects keep their copy of it, so these must keep working.
#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// Write a stand-alone CMake project for a package's modules, or for a folder of sources
    Generate(generate::Arguments),
    /// Write Cudagen.cmake, for include() and for find_package(Cudagen)
    Module {
        /// The folder to write it to
        #[arg(value_name = "DIR")]
        folder: PathBuf,
    },
    #[command(hide = true)]
    Detect(bridge::Known),
    #[command(hide = true)]
    Fatbin { arguments: PathBuf },
    #[command(hide = true)]
    Crate(rust_crate::Arguments),
}

pub(super) fn module_text() -> String {
    owned::signed(MODULE)
}

pub(super) fn run(env: &Environment, messages: &Messages, command: &Command) -> Result<()> {
    match command {
        Command::Generate(arguments) => generate::run(env, messages, arguments),
        Command::Module { folder } => {
            let texts = [("Cudagen.cmake", MODULE), ("FindCudagen.cmake", FINDER), ("CudagenConfig.cmake", FINDER)];
            owned::write(&texts.map(|(name, text)| (env.absolute(folder).join(name), text)))?;
            say(format_args!("wrote {}", folder.join("Cudagen.cmake").display()));
            Ok(())
        }
        Command::Detect(known) => bridge::detect(env, messages, known),
        Command::Fatbin { arguments } => bridge::fatbin(env, messages, arguments),
        Command::Crate(arguments) => rust_crate::build(env, arguments),
    }
}
