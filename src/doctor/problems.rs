//! Everything that the doctor can find, each with its fix.

use super::report::{Check, Severity};

#[derive(PartialEq)]
pub struct Problem {
    /// For scripts.
    pub id: &'static str,
    pub check: Check,
    pub severity: Severity,
    pub what: &'static str,
    pub fix: &'static str,
}

macro_rules! problems {
    ($($name:ident: $check:ident, $severity:ident, $what:literal, $fix:literal;)*) => {
        $(pub const $name: &Problem = &Problem {
            id: stringify!($name),
            check: Check::$check,
            severity: Severity::$severity,
            what: $what,
            fix: $fix,
        };)*
        #[cfg(test)]
        const ALL: &[&Problem] = &[$($name),*];
    };
}

problems! {
    NO_CLUSTER: Config, Warning, "No cluster is configured, so only this host was checked",
        "Run `dfs cluster start` for one on this host, or `dfs login` for one elsewhere.";
    BAD_CONFIG: Config, Error, "The client's configuration cannot be used",
        "Correct it, point DFS_CONFIG at the right file, or have `dfs login` write a new one.";
    BAD_TOKEN: Config, Error, "The cluster refuses this client",
        "Have the superuser run `dfs token create USER`, and give the token to `dfs login` or in DFS_TOKEN.";
    NOT_SUPERUSER: Config, Warning, "The nodes were not examined, since only the superuser may ask",
        "Run this again with the superuser's token in DFS_TOKEN.";
    CLUSTER_DOWN: Tcp, Error, "No namenode can be reached",
        "Start the namenodes (`dfs cluster start` for a local cluster). If they run, check the addresses and the fingerprint in client.toml, and open their TCP port.";
    NO_LEADER: Nodes, Error, "No namenode serves requests",
        "Start a majority of the namenodes, open their TCP port to each other, and read their logs.";
    SILENT_NODE: Nodes, Error, "A node does not answer the leading namenode",
        "Start or resume it, open the namenodes' TCP port to it, and read its log. If it is gone for good, use `dfs admin remove-node`.";
    NOT_READY: Nodes, Error, "A node runs, but cannot do its work",
        "Fix the other findings about it, and read its log.";
    GATEWAY_DOWN: Nodes, Warning, "This host cannot reach one of the cluster's gateways",
        "Start it (`dfs cluster start` for a local cluster) and open its TCP port to this host, or correct dfs.webhdfs.client.own.gateways in client.toml.";
    NO_DATANODE: Nodes, Error, "No datanode has joined, so nothing can be stored",
        "Start one with `dfs datanode --join`.";
    TCP_BLOCKED: Tcp, Error, "A node cannot reach a namenode over TCP",
        "Open the namenode's TCP port in every firewall on the way. If the address is wrong, restart the namenode with --advertise.";
    CLIENT_TCP_BLOCKED: Tcp, Warning, "This host cannot reach one of the namenodes, and will be cut off if that one leads",
        "Start it and open its TCP port to this host, or correct its address in client.toml.";
    UDP_BLOCKED: Udp, Error, "A datanode cannot be reached over UDP",
        "Open its port for UDP, both ways, in every firewall and security group. If the address is wrong, restart the datanode with --advertise.";
    MTU_TOO_SMALL: Mtu, Error, "A route's MTU is too small for QUIC",
        "Raise it to 1280 or more: `ip link set dev DEVICE mtu 1500`.";
    MTU_SMALL: Mtu, Warning, "A route's MTU is small, which slows transfers",
        "Raise it to what the network carries: `ip link set dev DEVICE mtu 1500`.";
    MTU_MISMATCH: Mtu, Warning, "Packets as large as the route allows are lost on the way",
        "Give the hosts, switches and tunnels on the path one MTU. TCP may hang until then.";
    SMALL_BUFFERS: Buffers, Warning, "The kernel caps UDP buffers below 4 MiB, which slows transfers",
        "Run `sysctl -w net.core.rmem_max=8388608 net.core.wmem_max=8388608` on the host, keep that in /etc/sysctl.d/, and restart its nodes.";
    CLOCK_DRIFT: Clocks, Warning, "A clock is seconds away from the others, so logs and job timelines mislead",
        "Turn on time synchronisation there: `timedatectl set-ntp true`.";
    CLOCK_WRONG: Clocks, Error, "A clock is so far from the others that things may expire at the wrong time",
        "Turn on time synchronisation there: `timedatectl set-ntp true`.";
    DISK_FAILED: Disks, Error, "A directory cannot be written to",
        "Check its mount, its owner, its free space and `dmesg`. It comes back into use by itself.";
    DISK_FULL: Disks, Error, "A disk is full",
        "Delete files and run `dfs expunge -immediate`, free other space on the disk, or add a datanode.";
    DISK_NEARLY_FULL: Disks, Warning, "A disk has less than a tenth free",
        "Delete files and run `dfs expunge -immediate`, free other space on the disk, or add a datanode.";
    DISK_NOT_DURABLE: Disks, Warning, "A directory is on a file system that may lose what was synced",
        "Move it to a local disk with ext4 or XFS; in a container, to a volume.";
    FILE_LIMIT_LOW: Files, Warning, "The limit on open files is low",
        "Raise the hard limit to 65536 or more (`LimitNOFILE=` in the systemd unit, `--ulimit nofile=` for Docker, or /etc/security/limits.conf), and restart the node.";
    FILE_LIMIT_REACHED: Files, Error, "A process is running out of descriptors",
        "Raise the hard limit (`LimitNOFILE=` in the systemd unit, `--ulimit nofile=` for Docker, or /etc/security/limits.conf), and restart the node.";
    MIXED_VERSIONS: Versions, Warning, "Not everything runs the same version of dfs",
        "Install one binary everywhere, and restart the nodes one at a time.";
    NO_SANDBOX: Sandbox, Warning, "Tasks cannot be confined, so only the superuser's jobs and those of dfs.worker.trusted.users run",
        "Allow user namespaces (`sysctl -w user.max_user_namespaces=15000`; on Ubuntu also `kernel.apparmor_restrict_unprivileged_userns=0`), or run the datanode as root on Linux 5.13 or later, with a binary that all users may execute.";
    NO_WORKER: Sandbox, Warning, "A datanode runs no tasks",
        "Free some space in its directory. The worker then starts by itself.";
    MISSING_BLOCKS: Blocks, Error, "Some blocks cannot be read",
        "Bring back the datanodes and disks that are away. `dfs fsck /` names the files.";
    WEAK_BLOCKS: Blocks, Warning, "Some blocks have too few good replicas",
        "Repair mends them by itself, given as many datanodes with room as their replication. If this lasts, add one, or use `dfs setrep`.";
    RESTORE_PENDING: Blocks, Warning, "The namespace was restored, and nothing is deleted until that is accepted",
        "Check the files, then run `dfs admin accept-restore`.";
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_manual_lists_every_problem() {
        let path = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/doctor.md");
        let page = std::fs::read_to_string(path).unwrap();
        for problem in super::ALL {
            assert!(page.contains(&format!("`{}`", problem.id.to_lowercase())), "{}", problem.id);
        }
    }
}
