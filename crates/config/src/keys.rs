//! The manifest's keys: which kinds of module use each, and which setting it changes.

use super::value::Value;
use super::{Cudart, Enums, Kind, Launcher, Load, Settings, instances};
use cudagen_base::error::{Error, ErrorKind, Result};
use cudagen_base::text::{join, nearest};

const ALL: &[Kind] = &[Kind::Fatbin, Kind::Ptx, Kind::Static, Kind::Cmake];
const COMPILED: &[Kind] = &[Kind::Fatbin, Kind::Ptx, Kind::Static];
const ASSEMBLED: &[Kind] = &[Kind::Fatbin, Kind::Static];
const BOUND: &[Kind] = &[Kind::Fatbin, Kind::Static, Kind::Cmake];
const LINKED: &[Kind] = &[Kind::Static, Kind::Cmake];
const IMAGES: &[Kind] = &[Kind::Fatbin, Kind::Ptx];
const FATBIN: &[Kind] = &[Kind::Fatbin];
const CMAKE: &[Kind] = &[Kind::Cmake];

const RUNTIMES: &[(&str, Cudart)] = &[("static", Cudart::Static), ("shared", Cudart::Shared), ("none", Cudart::None)];
const ENUMS: &[(&str, Enums)] = &[("newtype", Enums::Newtype), ("constants", Enums::Constants)];
const LOADS: &[(&str, Load)] = &[("eager", Load::Eager), ("lazy", Load::Lazy)];

struct Key {
    name: &'static str,
    kinds: &'static [Kind],
    apply: fn(&mut Settings, &Value) -> Result<()>,
}

/// Each row is a key, the kinds that use it, and the statement that applies a value to the settings.
macro_rules! keys {
    (|$settings:ident, $value:ident| $($name:literal, $kinds:ident => $statement:expr;)*) => {
        const KEYS: &[Key] = &[$(Key {
            name: $name,
            kinds: $kinds,
            apply: |$settings, $value| {
                $statement;
                Ok(())
            },
        }),*];
    };
}

// A module's lists and tables extend the shared ones, and its other values replace them.
keys! { |settings, value|
    "kind", ALL => settings.kind = value.choice(Kind::NAMES)?;
    "cuda", ALL => settings.common.cuda = Some(value.string()?);
    "arch", ALL => settings.common.arch = Some(value.scalars()?.join(";"));
    "requires", ALL => settings.common.requires = Some(value.scalars()?.join(";"));
    "required-features", ALL => value.append_to(&mut settings.common.required_features)?;
    "optional", ALL => settings.common.optional = Some(value.boolean()?);
    "bindings", ALL => settings.bindings.folder = Some(value.string()?.into());
    "dependencies", ALL => settings.common.dependencies.extend(value.entries(Value::dependency)?);
    "prebuilt", ALL => settings.common.prebuilt = Some(value.string()?.into());
    "prebuilt-url", ALL => settings.common.prebuilt_url = Some(value.string()?);
    "export", ALL => settings.common.export = value.boolean()?;
    "uses", ALL => value.append_to(&mut settings.common.uses)?;
    "sources", COMPILED => value.append_to(&mut settings.sources.entries)?;
    "exclude", COMPILED => value.append_to(&mut settings.sources.exclude)?;
    "include", ALL => value.append_to(&mut settings.common.include)?;
    "defines", ALL => settings.common.defines.extend(value.entries(Value::macro_value)?);
    "undefines", ALL => value.append_to(&mut settings.common.undefines)?;
    "flags", ALL => settings.common.flags.extend_from_setting(value.strings()?);
    "host-flags", ALL => value.append_to(&mut settings.common.host_flags)?;
    "std", ALL => settings.common.std = Some(value.string()?);
    "headers", LINKED => value.append_to(&mut settings.library.headers)?;
    "bind", LINKED => settings.library.is_unbound = !value.boolean()?;
    "allow", BOUND => value.append_to(&mut settings.bindings.selection.allow)?;
    "block", BOUND => value.append_to(&mut settings.bindings.selection.block)?;
    "enums", LINKED => settings.bindings.enums = value.choice(ENUMS)?;
    "link", LINKED => value.append_to(&mut settings.library.link)?;
    "cudart", LINKED => settings.library.cudart = value.choice(RUNTIMES)?;
    "load", LINKED => settings.library.load = value.choice(LOADS)?;
    "whole-archive", LINKED => settings.library.whole_archive = value.boolean()?;
    "rdc", COMPILED => settings.rdc = value.boolean()?;
    "lto", ASSEMBLED => settings.lto = value.boolean()?;
    "launcher", FATBIN => settings.launchers.launcher = value.choice(Launcher::NAMES)?;
    "cudarc-path", FATBIN => settings.launchers.cudarc_path = Some(value.string()?);
    "runtime", FATBIN => settings.launchers.runtime = Some(value.string()?);
    "instances", IMAGES => settings.sources.instances.extend(instances::read(value)?);
    "constants", ALL => value.append_to(&mut settings.bindings.constants)?;
    "types", BOUND => settings.bindings.types.extend(value.entries(Value::string)?);
    "rename", FATBIN => settings.bindings.rename.extend(value.entries(Value::string)?);
    "incremental", BOUND => settings.common.incremental = Some(value.boolean()?);
    "split", ALL => settings.common.split = Some(value.split()?);
    "deny-spills", ASSEMBLED => settings.budgets.deny_spills = Some(value.boolean()?);
    "allow-spills", ASSEMBLED => value.append_to(&mut settings.budgets.allow_spills)?;
    "max-registers", ASSEMBLED => settings.budgets.max_registers = Some(value.count()?);
    "max-stack", ASSEMBLED => settings.budgets.max_stack = Some(value.number_from(0)?);
    "dir", CMAKE => settings.cmake.dir = Some(value.string()?.into());
    "targets", CMAKE => value.append_to(&mut settings.cmake.targets)?;
    "cmake-defines", CMAKE => settings.cmake.defines.extend(value.entries(Value::cmake_value)?);
    "force-arch", CMAKE => settings.cmake.force_arch = value.boolean()?;
    "cache", CMAKE => settings.cmake.is_uncached = !value.boolean()?;
    "preset", CMAKE => settings.cmake.preset = Some(value.string()?);
    "generator", CMAKE => settings.cmake.generator = Some(value.string()?);
}

/// The kinds of module that use a key. A setting that only the builders have counts for all.
pub(crate) fn kinds_that_use(name: &str) -> &'static [Kind] {
    KEYS.iter().find(|key| key.name == name).map_or(ALL, |key| key.kinds)
}

/// Fails if this kind of module would ignore a setting.
pub fn check_use(key: &str, kind: Kind) -> Result<()> {
    let users = kinds_that_use(key);
    if users.contains(&kind) {
        return Ok(());
    }
    let names = join(users.iter().map(|kind| kind.name()), " or ");
    Err(Error::new(ErrorKind::Config, format!("`{key}` means nothing to a {} module", kind.name()))
        .fix(format!("remove it, or build a {names} module")))
}

/// Applies one entry of a manifest's table to the settings.
pub fn apply(value: &Value, settings: &mut Settings) -> Result<()> {
    if let Some(key) = KEYS.iter().find(|key| key.name == value.key) {
        return (key.apply)(settings, value);
    }
    let names = || KEYS.iter().map(|key| key.name);
    let fix = match nearest(value.key, names().chain(["module", "workspace"])) {
        Some("workspace") if value.key == "workspace" => "it belongs in [package.metadata.cudagen] itself".to_owned(),
        Some(name) if name != value.key => format!("did you mean `{name}`?"),
        _ if value.is_table() => format!("a module's table is [package.metadata.cudagen.module.{}]", value.key),
        _ => "remove it, or use one of those".to_owned(),
    };
    Err(value
        .error(format!("unknown key `{}`", value.key))
        .detail(format!("the keys are: {}", join(names(), ", ")))
        .fix(fix))
}
