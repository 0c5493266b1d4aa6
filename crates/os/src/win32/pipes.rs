//! Named pipes that only our user can open, and pipes that are read without waiting.

use std::{
    io::{self, PipeReader, PipeWriter},
    os::windows::io::AsRawHandle,
    ptr::{null, null_mut},
};

use tokio::net::windows::named_pipe::{NamedPipeServer, ServerOptions};
use windows_sys::Win32::System::Pipes::{CreatePipe, GetNamedPipeServerProcessId, PeekNamedPipe};

use super::{check, own, processes::Process, security::SecurityDescriptor};

/// Makes a name that no other process has taken.
pub(crate) fn new_name() -> io::Result<String> {
    let mut random = [0; 16];
    getrandom::fill(&mut random).map_err(|error| io::Error::other(error.to_string()))?;
    Ok(format!(r"\\.\pipe\guichet-{:032x}", u128::from_ne_bytes(random)))
}

/// Makes one instance of a pipe, which serves one client of this machine and of our user.
pub(crate) fn create_private(name: &str, is_first: bool) -> io::Result<NamedPipeServer> {
    let descriptor = SecurityDescriptor::for_our_user_alone()?;
    let mut attributes = descriptor.attributes();
    let mut options = ServerOptions::new();
    options.first_pipe_instance(is_first).reject_remote_clients(true);
    // SAFETY: The attributes and their descriptor are alive during the call.
    unsafe { options.create_with_security_attributes_raw(name, (&raw mut attributes).cast()) }
}

/// Any user can take a pipe's name once its server has gone, so a client asks who is at the other end.
pub(crate) fn check_server_is_our_user(pipe: &impl AsRawHandle) -> io::Result<()> {
    let mut id = 0;
    // SAFETY: The call checks the handle, and the pointer has room for the id.
    check(unsafe { GetNamedPipeServerProcessId(pipe.as_raw_handle(), &mut id) })?;
    if Process::open(id)?.is_of_our_user()? { Ok(()) } else { Err(io::ErrorKind::PermissionDenied.into()) }
}

pub(crate) fn create_unnamed(buffer_bytes: u32) -> io::Result<(PipeReader, PipeWriter)> {
    let mut reader = null_mut();
    let mut writer = null_mut();
    // SAFETY: Each pointer has room for a handle, and the two handles are ours alone.
    unsafe {
        check(CreatePipe(&mut reader, &mut writer, null(), buffer_bytes))?;
        Ok((own(reader)?.into(), own(writer)?.into()))
    }
}

/// Says how many bytes can be read without waiting. It fails once every writer has closed the pipe and it is empty.
pub(crate) fn available_bytes(pipe: &impl AsRawHandle) -> io::Result<usize> {
    let mut bytes = 0;
    // SAFETY: The call checks the handle, and is asked only for the count.
    check(unsafe { PeekNamedPipe(pipe.as_raw_handle(), null_mut(), 0, null_mut(), &mut bytes, null_mut()) })?;
    Ok(bytes as usize)
}
