//! Tests on real processes. They share one binary, since each further one is slow to link.

mod backup;
mod campaign;
mod client;
mod cluster;
mod disks;
mod faulty_disk;
mod fleet;
mod floods;
mod flows;
mod formats;
mod gateway;
mod group;
pub mod harness;
mod health;
mod hosts;
mod jobs;
mod jobs_engine;
mod namenode_disk;
mod partitions;
mod remote;
mod replicas;
mod sandbox;
mod scheduling;
mod shell;
mod slots;
mod streaming;
mod watching;
