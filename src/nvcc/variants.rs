//! Tells which architectures see the same code.
