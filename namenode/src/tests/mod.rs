//! Tests of a whole namenode, through its protocol.

mod harness;
mod model;
mod recovery;
mod replicas;
mod security;
mod writing;
