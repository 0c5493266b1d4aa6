//! The system calls that a sandbox refuses, though its namespaces would let them through.

use std::{collections::BTreeMap, io, sync::LazyLock};

use seccompiler::{
    BackendError, BpfProgram, SeccompAction, SeccompCmpArgLen::Dword, SeccompCmpOp, SeccompCondition, SeccompFilter,
    SeccompRule,
};

/// Where a kernel has the x32 calls, each has a second number.
const X32: i64 = 0x4000_0000;

/// Gives the filter in the form that bubblewrap reads.
pub(crate) fn program() -> io::Result<&'static [u8]> {
    static PROGRAM: LazyLock<Result<Vec<u8>, String>> = LazyLock::new(|| {
        let program = compile().map_err(|error| error.to_string())?;
        Ok(program
            .iter()
            .flat_map(|step| [&step.code.to_ne_bytes()[..], &[step.jt, step.jf], &step.k.to_ne_bytes()].concat())
            .collect())
    });
    PROGRAM.as_deref().map_err(|error| io::Error::other(error.clone()))
}

fn compile() -> Result<BpfProgram, BackendError> {
    let unless = |argument, values: [i32; 2]| {
        let differs = values.map(|value| SeccompCondition::new(argument, Dword, SeccompCmpOp::Ne, value as u64));
        SeccompRule::new(differs.into_iter().collect::<Result<_, _>>()?)
    };
    let when = |argument, test, value: i32| {
        SeccompRule::new(vec![SeccompCondition::new(argument, Dword, test, value as u64)?])
    };
    let mut rules = BTreeMap::from([
        // A Unix socket can be reached through a read-only folder, and vsock has no namespace.
        (libc::SYS_socket, vec![unless(0, [libc::AF_INET, libc::AF_INET6])?]),
        // One of a pair for datagrams can still send to a path. A raw one is the same thing.
        (libc::SYS_socketpair, vec![when(1, SeccompCmpOp::MaskedEq(0xe), libc::SOCK_DGRAM)?]),
        // This call would hide the process's open files from the watch.
        (libc::SYS_prctl, vec![when(0, SeccompCmpOp::Eq, libc::PR_SET_DUMPABLE)?]),
    ]);
    let keyrings = [libc::SYS_add_key, libc::SYS_keyctl, libc::SYS_request_key];
    let uncounted = [libc::SYS_fallocate, libc::SYS_shmget, libc::SYS_msgget, libc::SYS_semget];
    let kernel = [libc::SYS_io_uring_setup, libc::SYS_bpf, libc::SYS_perf_event_open, libc::SYS_userfaultfd];
    rules.extend([&keyrings[..], &uncounted, &kernel].concat().into_iter().map(|call| (call, Vec::new())));
    rules.extend(Vec::from_iter(rules.keys().map(|call| (call | X32, Vec::new()))));
    // With this error, the C library does without `fallocate`.
    let refusal = SeccompAction::Errno(libc::EOPNOTSUPP as u32);
    SeccompFilter::new(rules, SeccompAction::Allow, refusal, std::env::consts::ARCH.try_into()?)?.try_into()
}
