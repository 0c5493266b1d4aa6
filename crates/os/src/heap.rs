//! Gives the memory that this process has freed back to the system.

/// glibc keeps what each thread has freed, which after a large job is more than a server needs for all else.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[expect(unsafe_code, reason = "malloc_trim is a C interface")]
pub fn trim() {
    // SAFETY: The call takes no pointer, and may be made from any thread.
    unsafe { libc::malloc_trim(0) };
}

/// Only glibc has the call, so any other allocator is left to itself.
#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
pub fn trim() {}
