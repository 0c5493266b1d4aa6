//! The first thing that runs in a server's sandbox is this binary. It opens a port in the sandbox's own network, hands
//! that to Guichet, and becomes the server. So the proxy needs no process in there, and no way out. The listener of the
//! file broker goes the same way.

use std::{
    collections::BTreeMap,
    io::{self, IoSlice, IoSliceMut},
    mem::MaybeUninit,
    net::{Ipv4Addr, TcpListener},
    os::{fd::AsFd, unix::process::CommandExt},
    path::PathBuf,
    process::Command,
};

use guichet_os::process::{inherited::keep_parents_handles_from_children, stdio::ChildInput};
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer, SendAncillaryMessage, SendFlags,
    recvmsg, sendmsg,
};
use tokio::io::Interest;

use super::broker::{FileBroker, restrict_this_process};
use crate::server::PROXY_PORT;

/// The argument that makes the binary call [`run`]. The order's path follows it and then, if the server's changes are
/// to go through the broker, its scratch folders.
pub(super) const ARGUMENT: &str = "__serve";

/// Joins the variables, an empty word and the command, with a zero byte between each two.
pub(super) fn encode_order(variables: &BTreeMap<String, String>, command: &[String]) -> io::Result<Vec<u8>> {
    let mut words = Vec::from_iter(variables.iter().map(|(name, value)| format!("{name}={value}")));
    words.push(String::new());
    words.extend_from_slice(command);
    if words.iter().any(|word| word.contains('\0')) {
        return Err(io::Error::other("An argument or a variable holds a zero byte."));
    }
    Ok(words.join("\0").into_bytes())
}

/// Becomes the server, and returns only if that could not be started.
pub(super) fn run() -> io::Error {
    match prepare() {
        Ok(mut command) => {
            let error = command.exec();
            io::Error::other(format!("{} cannot be run: {error}", command.get_program().display()))
        }
        Err(error) => error,
    }
}

fn prepare() -> io::Result<Command> {
    let order = std::fs::read_to_string(std::env::args_os().nth(2).unwrap_or_default())?;
    let mut words = order.split('\0');
    let variables = Vec::from_iter(words.by_ref().map_while(|word| word.split_once('=')));
    let mut command = Command::new(words.next().unwrap_or_default());
    command.args(words).env_clear().envs(variables);

    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, PROXY_PORT))?;
    let scratch_folders = Vec::from_iter(std::env::args_os().skip(3).map(PathBuf::from));
    let broker = if scratch_folders.is_empty() { None } else { Some(restrict_this_process(&scratch_folders)?) };
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(2))];
    let mut attached = SendAncillaryBuffer::new(&mut space);
    let handles = Vec::from_iter([listener.as_fd()].into_iter().chain(broker.as_ref().map(AsFd::as_fd)));
    attached.push(SendAncillaryMessage::ScmRights(&handles));
    sendmsg(io::stdin(), &[IoSlice::new(b"\n")], &mut attached, SendFlags::empty())?;
    // One of them is this binary, which the server could change through it.
    keep_parents_handles_from_children();
    Ok(command)
}

/// Takes the proxy's port from a sandbox that has just been started, and its broker if the plan asked for one. This
/// fails if the sandbox ends first.
pub async fn receive_handles(input: &ChildInput) -> io::Result<(tokio::net::TcpListener, Option<FileBroker>)> {
    let receive = || {
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(2))];
        let mut attached = RecvAncillaryBuffer::new(&mut space);
        recvmsg(input, &mut [IoSliceMut::new(&mut [0])], &mut attached, RecvFlags::CMSG_CLOEXEC)?;
        let handles = match attached.drain().next() {
            Some(RecvAncillaryMessage::ScmRights(mut handles)) => handles.next().map(|port| (port, handles.next())),
            _ => None,
        };
        handles.ok_or(io::Error::from(io::ErrorKind::UnexpectedEof))
    };
    let (port, broker) = input.async_io(Interest::READABLE, receive).await?;
    let listener = TcpListener::from(port);
    listener.set_nonblocking(true)?;
    Ok((tokio::net::TcpListener::from_std(listener)?, broker.map(|handle| FileBroker(handle.into()))))
}
