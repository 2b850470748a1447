//! Gives memory back to the system once a burst of work is over.

use std::cell::Cell;
use std::time::{Duration, Instant};

/// Long enough that a busy node seldom faults back in what it has just given up.
const PERIOD: Duration = Duration::from_secs(3);

/// A thread keeps its freed pages until it ends. With tokio's ten seconds, the one job of each
/// heartbeat keeps ten spare threads alive in turn.
pub const SPARE_THREAD_LIFETIME: Duration = Duration::from_millis(500);

/// For a thread that is about to sleep. The allocator only tidies up while it is being called, so
/// an idle node would keep the buffers of its last transfer for good.
pub fn release_now_and_then() {
    thread_local!(static LAST: Cell<Instant> = Cell::new(Instant::now()));
    if LAST.get().elapsed() >= PERIOD {
        mimalloc::collect(true);
        LAST.set(Instant::now());
    }
}

/// The allocator turns huge pages off for the whole process, which keeps an idle node small. Since
/// Linux 6.18 they can be left on for the buffers that ask for them, as those of direct writes do.
pub fn allow_huge_pages_on_request() {
    const EXCEPT_ADVISED: libc::c_ulong = 1 << 1;
    let (disable, unused): (libc::c_ulong, libc::c_ulong) = (1, 0);
    #[allow(unsafe_code)]
    // SAFETY: the call takes only numbers. An older kernel refuses it, and nothing changes.
    unsafe {
        libc::prctl(libc::PR_SET_THP_DISABLE, disable, EXCEPT_ADVISED, unused, unused);
    }
}
