//! Compiles the wire messages, with no `protoc` to install.

const FILES: [&str; 12] = [
    "rpc.proto",
    "blocks.proto",
    "files.proto",
    "checkup.proto",
    "nodes.proto",
    "gateways.proto",
    "admin.proto",
    "admission.proto",
    "namenode.proto",
    "side_data.proto",
    "attempts.proto",
    "jobs.proto",
];

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=proto");
    let descriptors = protox::compile(FILES, ["proto"])?;
    tonic_prost_build::configure()
        .bytes(".")
        .type_attribute(".dfs.BlockId", "#[derive(PartialOrd, Ord)]")
        .btree_map(".dfs.jobs")
        .type_attribute(".dfs.jobs.JobId", "#[derive(PartialOrd, Ord)]")
        .type_attribute(".dfs.jobs.AttemptId", "#[derive(PartialOrd, Ord)]")
        .compile_fds(descriptors)?;
    Ok(())
}
