//! Keeps glibc's allocator from holding on to memory that is no longer used. Other allocators need no help.
#![expect(unsafe_code, reason = "the standard library has no such calls")]

/// By default each of up to eight threads a core gets an arena, and what is freed in one is of no use to the others.
///
/// Call it before any thread is started.
pub fn limit_arenas() {
    #[cfg(target_env = "gnu")]
    if std::env::var_os("MALLOC_ARENA_MAX").is_none() {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        // SAFETY: it takes no pointer, and only sets a number under the allocator's own lock.
        unsafe { libc::mallopt(libc::M_ARENA_MAX, cores.div_ceil(2).try_into().unwrap_or(1)) };
    }
}

/// For after work that has used and freed tens of megabytes, which would otherwise be kept for good.
pub fn return_freed_memory() {
    // SAFETY: it takes no pointer, and may be called from any thread at any time.
    #[cfg(target_env = "gnu")]
    unsafe {
        libc::malloc_trim(0);
    }
}
