//! The system calls that a sandbox refuses or hands to Guichet, though its namespaces would let them through.

use std::{collections::BTreeMap, io, sync::LazyLock};

use seccompiler::{
    BackendError, BpfProgram, SeccompAction, SeccompCmpArgLen::Dword, SeccompCmpOp, SeccompCondition, SeccompFilter,
    SeccompRule,
};

/// Where a kernel has the x32 calls, each has a second number.
const X32: i64 = 0x4000_0000;

/// The C library has no name for this call yet.
const SYS_FCHMODAT2: i64 = 452;

type Filter = LazyLock<Result<Vec<u8>, String>>;

/// Gives the filter of every sandbox, in the form that bubblewrap reads.
pub(crate) fn program() -> io::Result<&'static [u8]> {
    static PROGRAM: Filter = LazyLock::new(|| encode(compile()));
    PROGRAM.as_deref().map_err(|error| io::Error::other(error.clone()))
}

/// Gives the filter that keeps a program from leaving a set-user-id file in one of the owner's folders.
pub(crate) fn no_setuid_program() -> io::Result<&'static [u8]> {
    static PROGRAM: Filter = LazyLock::new(|| encode(compile_no_setuid()));
    PROGRAM.as_deref().map_err(|error| io::Error::other(error.clone()))
}

/// Gives the filter that hands calls to a listener. Each of `open_calls` has the place of its flags, and is handed over
/// only if it may change a file.
pub(crate) fn notifying_program(
    open_calls: &[(i64, u8)],
    other_calls: &[i64],
) -> Result<Vec<libc::sock_filter>, BackendError> {
    let mut rules = BTreeMap::from_iter(other_calls.iter().map(|call| (*call, Vec::new())));
    for &(call, flags) in open_calls {
        for flag in [libc::O_WRONLY, libc::O_RDWR, libc::O_CREAT, libc::O_TRUNC] {
            rules.entry(call).or_default().push(SeccompRule::new(vec![has_bits(flags, flag.cast_unsigned())?])?);
        }
    }
    // The compiler has no action for a listener, so another one stands in for that.
    let steps = compile_with(rules, SeccompAction::Trace(0))?.into_iter().map(|step| {
        let is_stand_in = u32::from(step.code) == libc::BPF_RET && step.k == libc::SECCOMP_RET_TRACE;
        let k = if is_stand_in { libc::SECCOMP_RET_USER_NOTIF } else { step.k };
        libc::sock_filter { code: step.code, jt: step.jt, jf: step.jf, k }
    });
    Ok(steps.collect())
}

fn encode(program: Result<BpfProgram, BackendError>) -> Result<Vec<u8>, String> {
    let program = program.map_err(|error| error.to_string())?;
    Ok(program
        .iter()
        .flat_map(|step| [&step.code.to_ne_bytes()[..], &[step.jt, step.jf], &step.k.to_ne_bytes()].concat())
        .collect())
}

fn compile_no_setuid() -> Result<BpfProgram, BackendError> {
    // Each call is listed with the place of its mode. That of `open` counts only under the flags just before it.
    let mut changing = vec![(libc::SYS_fchmod, 1), (libc::SYS_fchmodat, 2), (SYS_FCHMODAT2, 2), (libc::SYS_mknodat, 2)];
    let mut opening = vec![(libc::SYS_openat, 3)];
    #[cfg(target_arch = "x86_64")]
    {
        changing.extend([(libc::SYS_chmod, 1), (libc::SYS_creat, 1), (libc::SYS_mknod, 1)]);
        opening.push((libc::SYS_open, 2));
    }
    // A filter cannot read the mode of this call, and its callers fall back on the older one.
    let mut rules = BTreeMap::from([(libc::SYS_openat2, Vec::new())]);
    for bit in [libc::S_ISUID, libc::S_ISGID] {
        for &(call, mode) in &changing {
            rules.entry(call).or_default().push(SeccompRule::new(vec![has_bits(mode, bit)?])?);
        }
        for &(call, mode) in &opening {
            for flag in [libc::O_CREAT, libc::O_TMPFILE] {
                let conditions = vec![has_bits(mode - 1, flag.cast_unsigned())?, has_bits(mode, bit)?];
                rules.entry(call).or_default().push(SeccompRule::new(conditions)?);
            }
        }
    }
    refuse(rules, libc::ENOSYS)
}

fn has_bits(argument: u8, bits: u32) -> Result<SeccompCondition, BackendError> {
    SeccompCondition::new(argument, Dword, SeccompCmpOp::MaskedEq(bits.into()), bits.into())
}

fn refuse(rules: BTreeMap<i64, Vec<SeccompRule>>, error: i32) -> Result<BpfProgram, BackendError> {
    compile_with(rules, SeccompAction::Errno(error.cast_unsigned()))
}

fn compile_with(mut rules: BTreeMap<i64, Vec<SeccompRule>>, action: SeccompAction) -> Result<BpfProgram, BackendError> {
    rules.extend(Vec::from_iter(rules.keys().map(|call| (call | X32, Vec::new()))));
    SeccompFilter::new(rules, SeccompAction::Allow, action, std::env::consts::ARCH.try_into()?)?.try_into()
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
    // With this error, the C library does without `fallocate`.
    refuse(rules, libc::EOPNOTSUPP)
}
