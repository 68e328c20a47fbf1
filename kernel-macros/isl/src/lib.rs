//! Internal to `kernel-runtime`.
