//! Job Objects. A process cannot leave its job, and its children are born into it.

use std::{
    io,
    os::windows::io::{AsRawHandle, OwnedHandle, RawHandle},
    ptr::{null, null_mut},
};

use windows_sys::Win32::System::{
    JobObjects::{
        AssignProcessToJobObject, CreateJobObjectW, JOB_OBJECT_LIMIT_ACTIVE_PROCESS,
        JOB_OBJECT_LIMIT_DIE_ON_UNHANDLED_EXCEPTION, JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE,
        JOB_OBJECT_LIMIT_PROCESS_MEMORY, JOBOBJECT_BASIC_ACCOUNTING_INFORMATION, JOBOBJECT_EXTENDED_LIMIT_INFORMATION,
        JobObjectBasicAccountingInformation, JobObjectExtendedLimitInformation, QueryInformationJobObject,
        SetInformationJobObject, TerminateJobObject,
    },
    Threading::GetCurrentProcess,
};

use super::{KILLED_EXIT_CODE, check, own};

pub(crate) struct Job(OwnedHandle);

impl Job {
    /// Makes a job whose processes are killed when it is dropped, or when Guichet ends in any way.
    pub(crate) fn new() -> io::Result<Self> {
        let mut limits = JOBOBJECT_EXTENDED_LIMIT_INFORMATION::default();
        limits.BasicLimitInformation.LimitFlags = JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE;
        Self::with_limits(&limits)
    }

    /// Holds this process to `max_memory_bytes`, and keeps it from starting another.
    pub(crate) fn limit_this_process(max_memory_bytes: u64) -> io::Result<()> {
        let mut limits = JOBOBJECT_EXTENDED_LIMIT_INFORMATION::default();
        limits.BasicLimitInformation.LimitFlags = JOB_OBJECT_LIMIT_PROCESS_MEMORY
            | JOB_OBJECT_LIMIT_ACTIVE_PROCESS
            | JOB_OBJECT_LIMIT_DIE_ON_UNHANDLED_EXCEPTION;
        limits.BasicLimitInformation.ActiveProcessLimit = 1;
        limits.ProcessMemoryLimit = usize::try_from(max_memory_bytes).unwrap_or(usize::MAX);
        // The handle is then closed, so the limits cannot be changed. The job lasts as long as its process.
        // SAFETY: The call only returns a constant.
        Self::with_limits(&limits)?.add(unsafe { GetCurrentProcess() })
    }

    pub(crate) fn add(&self, process: RawHandle) -> io::Result<()> {
        // SAFETY: The call checks both handles, and takes no pointer.
        check(unsafe { AssignProcessToJobObject(self.0.as_raw_handle(), process) })
    }

    pub(crate) fn kill(&self) -> io::Result<()> {
        // SAFETY: The handle is open.
        check(unsafe { TerminateJobObject(self.0.as_raw_handle(), KILLED_EXIT_CODE) })
    }

    pub(crate) fn is_empty(&self) -> io::Result<bool> {
        let mut counts = JOBOBJECT_BASIC_ACCOUNTING_INFORMATION::default();
        let size = size_of_val(&counts) as u32;
        let class = JobObjectBasicAccountingInformation;
        // SAFETY: The handle is open, and the structure is that of the class.
        check(unsafe {
            QueryInformationJobObject(self.0.as_raw_handle(), class, (&raw mut counts).cast(), size, null_mut())
        })?;
        Ok(counts.ActiveProcesses == 0)
    }

    fn with_limits(limits: &JOBOBJECT_EXTENDED_LIMIT_INFORMATION) -> io::Result<Self> {
        // SAFETY: A job needs neither rights nor a name, and its handle is ours alone.
        let job = unsafe { own(CreateJobObjectW(null(), null()))? };
        let size = size_of_val(limits) as u32;
        let class = JobObjectExtendedLimitInformation;
        // SAFETY: The handle is open, and the structure is that of the class.
        check(unsafe { SetInformationJobObject(job.as_raw_handle(), class, (&raw const *limits).cast(), size) })?;
        Ok(Self(job))
    }
}
