//! Tests on real processes. They share one binary, since each further one is slow to link.

pub mod harness;
