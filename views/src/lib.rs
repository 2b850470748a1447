//! Nodes, jobs and flows as they are described to programs. The shell's `--json` and the API of the
//! web pages both come from here.

pub mod cluster;
pub mod flow;
pub mod job;
