//! A handle that one child may inherit passes to every child that starts meanwhile. So the child inherits none, and
//! opens private named pipes instead.

use std::{io, process::Command, time::Duration};

use tokio::{
    io::{DuplexStream, copy, duplex},
    net::windows::named_pipe::NamedPipeServer,
    time::timeout,
};

use crate::win32::{
    pipes::{create_private, new_name},
    processes::set_inherited,
};

/// A child that has not opened its pipe by then has failed to start.
const OPEN_TIMEOUT: Duration = Duration::from_secs(120);
const BUFFER_BYTES: usize = 1 << 16;

pub type PipeReader = DuplexStream;
pub type PipeWriter = DuplexStream;

#[derive(Default)]
pub struct InheritedHandles(());

impl InheritedHandles {
    /// Adds a pipe that the child reads. It returns our end, and the path by which the child opens its own.
    pub fn add_pipe_to_child(&mut self) -> io::Result<(PipeWriter, String)> {
        open_pipe(async |mut pipe, mut far_end| copy(&mut far_end, &mut pipe).await)
    }

    /// Adds a pipe that the child writes to. It returns our end, and the path by which the child opens its own.
    pub fn add_pipe_from_child(&mut self) -> io::Result<(PipeReader, String)> {
        open_pipe(async |mut pipe, mut far_end| copy(&mut pipe, &mut far_end).await)
    }

    pub(in crate::process) fn pass_to(self, _: &mut Command) -> io::Result<()> {
        Ok(())
    }
}

/// Our end works at once, and `carry` joins it to the pipe when the child has opened that.
fn open_pipe<Carrying: Future<Output = io::Result<u64>> + Send>(
    carry: impl FnOnce(NamedPipeServer, DuplexStream) -> Carrying + Send + 'static,
) -> io::Result<(DuplexStream, String)> {
    let name = new_name()?;
    let pipe = create_private(&name, true)?;
    let (ours, far_end) = duplex(BUFFER_BYTES);
    tokio::spawn(async move {
        if let Ok(Ok(())) = timeout(OPEN_TIMEOUT, pipe.connect()).await {
            // Either side learns of a failure when its end is closed.
            let _ = carry(pipe, far_end).await;
        }
    });
    Ok((ours, name))
}

/// Keeps our standard streams from every child that is not given them. A server that held its client's pipes would keep
/// that client waiting for ever.
pub fn keep_parents_handles_from_children() {
    // A stream that is missing cannot be inherited.
    let _ = set_inherited(&io::stdin(), false);
    let _ = set_inherited(&io::stdout(), false);
    let _ = set_inherited(&io::stderr(), false);
}
