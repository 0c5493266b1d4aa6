//! An endpoint is a file that holds the random name of a named pipe.
//!
//! A pipe cannot be closed in one direction, so a connection has two. The client writes to the endpoint's pipe, after it
//! has read from it the name of a second one, from which it then reads.

use std::{
    fs::{self, File},
    io::{self, ErrorKind, Read, Write},
    net::Shutdown,
    os::windows::fs::OpenOptionsExt,
    path::Path,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt},
    net::windows::named_pipe::{ClientOptions, NamedPipeClient, NamedPipeServer},
    sync::mpsc,
    task::AbortHandle,
    time::{sleep, timeout},
};
use windows_sys::Win32::{Foundation::ERROR_PIPE_BUSY, Storage::FileSystem::SECURITY_IDENTIFICATION};

use crate::win32::pipes::{check_server_is_our_user, create_private, new_name};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const RETRY_DELAY: Duration = Duration::from_millis(2);
const ACCEPT_RETRY_DELAY: Duration = Duration::from_millis(100);
const PAIR_BUFFER_BYTES: usize = 1 << 16;

pub type OwnedReadHalf = Box<dyn AsyncRead + Send + Sync + Unpin>;

/// Shutting this down closes its pipe, which the other side reads as the end of its input.
pub struct OwnedWriteHalf(Option<Box<dyn AsyncWrite + Send + Sync + Unpin>>);

pub struct Stream {
    input: OwnedReadHalf,
    output: OwnedWriteHalf,
}

pub struct Listener {
    connections: tokio::sync::Mutex<mpsc::Receiver<Stream>>,
    task: AbortHandle,
}

#[derive(Clone)]
pub struct BlockingStream {
    input: Arc<File>,
    output: Arc<Mutex<Option<File>>>,
}

/// The caller must hold the folder's lock, because an endpoint that is there already is replaced.
pub fn listen(folder: &Path, name: &str) -> io::Result<Listener> {
    let pipe_name = new_name()?;
    let first = create_private(&pipe_name, true)?;
    fs::write(folder.join(name), &pipe_name)?;
    let (sender, connections) = mpsc::channel(1);
    let task = tokio::spawn(accept_clients(first, pipe_name, sender)).abort_handle();
    Ok(Listener { connections: connections.into(), task })
}

pub async fn connect(folder: &Path, name: &str) -> io::Result<Stream> {
    let pipe_name = fs::read_to_string(folder.join(name))?;
    let connecting = async {
        let mut output = open_pipe(&pipe_name).await?;
        let mut second_name = vec![0; pipe_name.len()];
        output.read_exact(&mut second_name).await?;
        Ok(Stream::new(open_pipe(&String::from_utf8_lossy(&second_name)).await?, output))
    };
    timeout(CONNECT_TIMEOUT, connecting).await?
}

pub fn connect_blocking(folder: &Path, name: &str) -> io::Result<BlockingStream> {
    let pipe_name = fs::read_to_string(folder.join(name))?;
    let mut output = open_pipe_blocking(&pipe_name)?;
    let mut second_name = vec![0; pipe_name.len()];
    output.read_exact(&mut second_name)?;
    let input = open_pipe_blocking(&String::from_utf8_lossy(&second_name))?;
    Ok(BlockingStream { input: Arc::new(input), output: Arc::new(Mutex::new(Some(output))) })
}

/// One instance of the pipe is always open, so that no other process can take its name.
async fn accept_clients(mut waiting: NamedPipeServer, pipe_name: String, connections: mpsc::Sender<Stream>) {
    loop {
        let connected = waiting.connect().await;
        let next = loop {
            match create_private(&pipe_name, false) {
                Ok(next) => break next,
                Err(error) => tracing::debug!(%error, "A pipe for the next command could not be made."),
            }
            sleep(ACCEPT_RETRY_DELAY).await;
        };
        let input = std::mem::replace(&mut waiting, next);
        let connections = connections.clone();
        tokio::spawn(async move {
            // A client that leaves half-way has no request to answer.
            if let (Ok(()), Ok(Ok(stream))) = (connected, timeout(CONNECT_TIMEOUT, add_second_pipe(input)).await) {
                let _ = connections.send(stream).await;
            }
        });
    }
}

async fn add_second_pipe(mut input: NamedPipeServer) -> io::Result<Stream> {
    let name = new_name()?;
    let output = create_private(&name, true)?;
    input.write_all(name.as_bytes()).await?;
    output.connect().await?;
    Ok(Stream::new(input, output))
}

async fn open_pipe(name: &str) -> io::Result<NamedPipeClient> {
    loop {
        match ClientOptions::new().open(name) {
            Err(error) if is_busy(&error) => sleep(RETRY_DELAY).await,
            opened => return opened.and_then(|pipe| check_server_is_our_user(&pipe).map(|()| pipe)),
        }
    }
}

fn open_pipe_blocking(name: &str) -> io::Result<File> {
    let deadline = Instant::now() + CONNECT_TIMEOUT;
    loop {
        // The flag keeps a server from acting as this user.
        match File::options().read(true).write(true).security_qos_flags(SECURITY_IDENTIFICATION).open(name) {
            Err(error) if is_busy(&error) && Instant::now() < deadline => std::thread::sleep(RETRY_DELAY),
            opened => return opened.and_then(|pipe| check_server_is_our_user(&pipe).map(|()| pipe)),
        }
    }
}

fn is_busy(error: &io::Error) -> bool {
    error.raw_os_error() == Some(ERROR_PIPE_BUSY.cast_signed())
}

impl Listener {
    /// A client has no address.
    pub async fn accept(&self) -> io::Result<(Stream, ())> {
        let stream = self.connections.lock().await.recv().await;
        Ok((stream.ok_or(ErrorKind::BrokenPipe)?, ()))
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        self.task.abort();
    }
}

impl Stream {
    /// Makes the two ends of a connection within this process.
    pub fn pair() -> io::Result<(Self, Self)> {
        let (first_input, second_output) = tokio::io::duplex(PAIR_BUFFER_BYTES);
        let (second_input, first_output) = tokio::io::duplex(PAIR_BUFFER_BYTES);
        Ok((Self::new(first_input, first_output), Self::new(second_input, second_output)))
    }

    pub fn into_split(self) -> (OwnedReadHalf, OwnedWriteHalf) {
        (self.input, self.output)
    }

    fn new(
        input: impl AsyncRead + Send + Sync + Unpin + 'static,
        output: impl AsyncWrite + Send + Sync + Unpin + 'static,
    ) -> Self {
        Self { input: Box::new(input), output: OwnedWriteHalf(Some(Box::new(output))) }
    }
}

impl AsyncWrite for OwnedWriteHalf {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(self.0.as_mut().ok_or(ErrorKind::BrokenPipe)?).poll_write(context, bytes)
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.0 = None;
        Poll::Ready(Ok(()))
    }
}

impl BlockingStream {
    pub fn try_clone(&self) -> io::Result<Self> {
        Ok(self.clone())
    }

    /// Only the writing side can be shut down.
    pub fn shutdown(&self, _: Shutdown) -> io::Result<()> {
        *self.output.lock() = None;
        Ok(())
    }
}

impl Read for BlockingStream {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.input.read(buffer)
    }
}

impl Write for BlockingStream {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.output.lock().as_mut().ok_or(ErrorKind::BrokenPipe)?.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
