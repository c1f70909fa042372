//! The allocator of the process.

use libmimalloc_sys::{mi_option_get, mi_option_set, mi_option_t};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// `mi_option_purge_delay`, for which the bindings have no name.
const PURGE_DELAY: mi_option_t = 15;
const DEFAULT_MILLIS: std::ffi::c_long = 1_000;
const WANTED_MILLIS: std::ffi::c_long = 50;

/// By default mimalloc keeps freed memory for a second, which adds 100 MiB to the peak of a bulk load. This leaves
/// another value alone, such as one from `MIMALLOC_PURGE_DELAY`. Call it before any thread is started.
#[expect(unsafe_code, reason = "mimalloc's options can only be set through its C interface")]
pub fn release_sooner() {
    // SAFETY: both take and give plain numbers, and check the option's. No other thread runs yet.
    unsafe {
        if mi_option_get(PURGE_DELAY) == DEFAULT_MILLIS {
            mi_option_set(PURGE_DELAY, WANTED_MILLIS);
        }
    }
}
