//! Gives the memory that this process has freed back to the system. Any allocator but glibc's is left to itself.

/// glibc keeps what each thread has freed, which after a large job is more than a server needs for all else.
pub fn trim() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    #[expect(unsafe_code, reason = "malloc_trim is a C interface")]
    // SAFETY: The call takes no pointer, and may be made from any thread.
    unsafe {
        libc::malloc_trim(0);
    }
}

/// Makes a large block go back to the system as soon as it is freed. Left alone, glibc raises its idea of large with each
/// such block, and then keeps them.
pub fn release_large_blocks() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    #[expect(unsafe_code, reason = "mallopt is a C interface")]
    // SAFETY: The call takes no pointer, and holds the allocator's lock.
    unsafe {
        const LARGE_BLOCK_BYTES: i32 = 128 << 10;
        libc::mallopt(libc::M_MMAP_THRESHOLD, LARGE_BLOCK_BYTES);
    }
}
