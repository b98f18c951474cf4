//! Checks the device variables of a module that other crates link.
