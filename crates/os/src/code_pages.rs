//! Takes the binary's code and constants out of this process's resident set, on Linux.
//!
//! Linux maps a file's pages in large groups, so a process that has started holds much of the binary, although it will
//! not run most of that again. The pages stay in the page cache, and each group is mapped again when it is next used.

/// A debug build keeps its pages, since a debugger's breakpoints would go with them.
pub fn release() {
    #[cfg(target_os = "linux")]
    if !cfg!(debug_assertions) {
        linux::release();
    }
}

#[cfg(target_os = "linux")]
#[expect(unsafe_code, reason = "dl_iterate_phdr and madvise are C interfaces")]
mod linux {
    use std::{
        ffi::{c_int, c_void},
        ptr, slice,
    };

    pub(super) fn release() {
        // SAFETY: The callback has the signature that the call expects, and does not read its last argument.
        unsafe { libc::dl_iterate_phdr(Some(release_first_object), ptr::null_mut()) };
    }

    /// The first object is the program itself, and a result other than zero ends the iteration.
    unsafe extern "C" fn release_first_object(object: *mut libc::dl_phdr_info, _: usize, _: *mut c_void) -> c_int {
        // SAFETY: The C library passes a valid description, which lasts as long as this call.
        let object = unsafe { &*object };
        // SAFETY: The description gives the address and the number of the program's headers.
        let headers = unsafe { slice::from_raw_parts(object.dlpi_phdr, object.dlpi_phnum.into()) };
        let page_size = rustix::param::page_size();
        for header in headers {
            if header.p_type != libc::PT_LOAD || header.p_flags & libc::PF_W != 0 {
                continue;
            }
            let address = (object.dlpi_addr + header.p_vaddr) as usize;
            let start = address.next_multiple_of(page_size);
            let page_count = (address + header.p_filesz as usize).saturating_sub(start) / page_size;
            // SAFETY: These are whole pages of a segment that nothing writes to, so the file gives the same bytes again.
            unsafe { libc::madvise(start as *mut c_void, page_count * page_size, libc::MADV_DONTNEED) };
        }
        1
    }

    #[cfg(test)]
    mod tests {
        use std::{
            fs::File,
            hint::black_box,
            os::unix::fs::FileExt,
            sync::atomic::{AtomicU8, Ordering},
        };

        static CONSTANTS: [u8; 8 << 20] = [7; 8 << 20];
        static VARIABLE: AtomicU8 = AtomicU8::new(1);

        fn is_resident(byte: &u8) -> bool {
            let page = std::ptr::from_ref(byte).addr() / rustix::param::page_size();
            let mut entry = [0; 8];
            File::open("/proc/self/pagemap").unwrap().read_exact_at(&mut entry, 8 * page as u64).unwrap();
            u64::from_ne_bytes(entry) >> 63 == 1
        }

        #[test]
        fn constants_leave_the_resident_set_and_variables_keep_their_values() {
            let constant = black_box(&CONSTANTS[CONSTANTS.len() / 2]);
            assert_eq!(*constant, 7);
            assert!(is_resident(constant));
            VARIABLE.store(2, Ordering::SeqCst);

            super::release();

            assert!(!is_resident(constant));
            assert_eq!(*black_box(constant), 7);
            assert_eq!(VARIABLE.load(Ordering::SeqCst), 2);
        }
    }
}
