//! What the kernel knows of this process, under the names that Prometheus's own libraries use.

use std::fs;

use dfs_protocol::Version;
use rustix::process::{Resource, getrlimit};

use crate::Scrape;

/// In seconds since 1970.
pub struct Started(u64);

impl Default for Started {
    fn default() -> Self {
        Self(dfs_protocol::now_ms() / 1000)
    }
}

pub fn open_file_limit() -> u64 {
    getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX)
}

/// Counting takes a descriptor, so a process that has none left counts as being at its limit.
pub fn open_files() -> u64 {
    match fs::read_dir("/proc/self/fd") {
        Ok(entries) => entries.count().saturating_sub(1) as u64,
        Err(error) if error.raw_os_error() == Some(rustix::io::Errno::MFILE.raw_os_error()) => {
            open_file_limit()
        }
        Err(_) => 0,
    }
}

pub fn measure(scrape: &mut Scrape, started: &Started) {
    scrape.gauges(
        "dfs_build_info",
        "The version of this binary.",
        [([("version", Version::own().to_string())], 1)],
    );
    scrape.gauge("process_start_time_seconds", "When the process started.", started.0);
    scrape.gauge("process_open_fds", "Open descriptors.", open_files());
    scrape.gauge("process_max_fds", "The limit on open descriptors.", open_file_limit());
    let stat = fs::read_to_string("/proc/self/stat").unwrap_or_default();
    // Numbered as in proc(5). The second is the name, which may hold anything.
    let field = |number: usize| -> Option<u64> {
        stat.rsplit_once(')')?.1.split_whitespace().nth(number - 3)?.parse().ok()
    };
    if let [Some(user), Some(system), Some(threads), Some(pages)] = [14, 15, 20, 24].map(field) {
        let seconds = (user + system) as f64 / rustix::param::clock_ticks_per_second() as f64;
        scrape.seconds_counter("process_cpu_seconds", "CPU time, without that of tasks.", seconds);
        scrape.gauge("process_threads", "Threads.", threads);
        let bytes = pages * rustix::param::page_size() as u64;
        scrape.gauge("process_resident_memory_bytes", "Resident memory.", bytes);
    }
}
