//! Changes files on a server's behalf, so that a policy can refuse a name before anything has that name.
//!
//! Landlock forbids the server every change, and seccomp hands its calls to a thread of Guichet's. That thread finds the
//! folder that the call means, asks the policy, and acts through the folder's handle. So the server gains nothing by
//! swapping a path or a link meanwhile. A call that the thread does not carry out goes on to the kernel, which reports its
//! fault or refuses it.

mod caller;
mod operations;
mod request;
mod restriction;

use std::{io, thread};

use guichet_os::seccomp::{Answer, Listener, Notification};
use rustix::thread::{CapabilitySet, CapabilitySets, UnshareFlags, set_capabilities};

pub(super) use self::restriction::restrict_this_process;
use self::{
    caller::Caller,
    request::{Request, is_checked_by_landlock},
};
use crate::server::WritePolicy;

/// A sandbox that has one can change no file until it is started.
pub struct FileBroker(pub(super) Listener);

impl FileBroker {
    /// Starts the thread, which ends with the sandbox's last process.
    pub fn start(self, policy: WritePolicy) -> io::Result<()> {
        thread::Builder::new().name("file-broker".to_owned()).spawn(move || {
            if let Err(error) = self.serve(&policy) {
                tracing::error!(%error, "A local server can no longer write any file.");
            }
        })?;
        Ok(())
    }

    fn serve(&self, policy: &WritePolicy) -> io::Result<()> {
        // The server has Guichet's user, but none of root's powers. So must this thread.
        let none = CapabilitySet::empty();
        set_capabilities(None, CapabilitySets { effective: none, permitted: none, inheritable: none })?;
        // The thread takes each caller's umask, which must not become that of all Guichet.
        #[expect(deprecated, reason = "the call is unsafe only for a flag that is not given here")]
        rustix::thread::unshare(UnshareFlags::FS)?;
        while let Some(call) = self.0.receive()? {
            let answer = match self.carry_out(&call, policy) {
                Ok(answer) => answer,
                Err(_) if is_checked_by_landlock(&call) => Answer::Continue,
                Err(error) => Answer::Failure(error),
            };
            if let Err(error) = self.0.answer(&call, answer) {
                tracing::debug!(%error, "A local server's process ended during a system call.");
            }
        }
        Ok(())
    }

    fn carry_out(&self, call: &Notification, policy: &WritePolicy) -> io::Result<Answer> {
        let caller = Caller::open(call.thread_id)?;
        if !self.0.is_waiting(call) {
            return Err(io::ErrorKind::NotFound.into());
        }
        operations::carry_out(Request::read(call, &caller)?, &caller, policy)
    }
}
