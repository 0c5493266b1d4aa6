//! Stands in for Windows programs in the tests that run under Wine, by passing bytes on to programs of Linux.
//!
//! - `wine_bridge forward PORT` prints a port, and passes each connection to that on to `PORT`. The peer that Guichet then
//!   sees is a process of Windows.
//! - `wine_bridge server` joins its standard streams to `BRIDGE_PORT`, after starting a child that would never end.
//! - With Chromium's arguments, it sends those to `BRIDGE_PORT` on one line, and then joins its inherited pipes to it.
#![expect(clippy::disallowed_methods, clippy::print_stdout, reason = "this plays other programs")]

use std::{
    env,
    fs::File,
    io::{self, Read, Write},
    net::{Ipv4Addr, Shutdown, SocketAddr, TcpListener, TcpStream},
    process::{Command, Stdio},
    thread,
};

fn main() -> io::Result<()> {
    let arguments = Vec::from_iter(env::args().skip(1));
    let connect = || TcpStream::connect(format!("127.0.0.1:{}", env::var("BRIDGE_PORT").unwrap_or_default()));
    match Vec::from_iter(arguments.iter().map(String::as_str))[..] {
        ["forward", port] => forward((Ipv4Addr::LOCALHOST, port.parse().map_err(io::Error::other)?).into()),
        ["server"] => {
            Command::new(env::current_exe()?).arg("linger").stdin(Stdio::null()).stdout(Stdio::null()).spawn()?;
            join(io::stdin(), io::stdout(), connect()?)
        }
        ["linger"] => loop {
            thread::park();
        },
        _ => {
            let handles =
                arguments.iter().find_map(|word| word.strip_prefix("--remote-debugging-io-pipes=")?.split_once(','));
            let (input, output) = handles.ok_or(io::ErrorKind::InvalidInput)?;
            let mut test = connect()?;
            writeln!(test, "{}", arguments.join("\t"))?;
            join(adopt(input)?, adopt(output)?, test)
        }
    }
}

fn forward(address: SocketAddr) -> io::Result<()> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    println!("{}", listener.local_addr()?.port());
    for client in listener.incoming() {
        let client = client?;
        let server = connect_as_owner(address)?;
        thread::spawn(move || {
            let joined = join(client.try_clone()?, &client, server);
            client.shutdown(Shutdown::Both).and(joined)
        });
    }
    Ok(())
}

/// Wine finds a connection's process by the descriptors of Linux, and a process gets its own only when it first uses the
/// socket. Guichet may look before that, so this takes a descriptor first, and keeps it.
#[cfg(windows)]
#[expect(unsafe_code, reason = "Wine's own interface is in C")]
fn connect_as_owner(address: SocketAddr) -> io::Result<TcpStream> {
    use std::os::windows::io::{AsRawSocket, RawSocket};

    #[link(name = "ntdll", kind = "raw-dylib")]
    unsafe extern "C" {
        fn wine_server_handle_to_fd(handle: RawSocket, access: u32, descriptor: &mut i32, options: &mut u32) -> i32;
    }

    let socket = socket2::Socket::new(socket2::Domain::IPV4, socket2::Type::STREAM, None)?;
    // SAFETY: The socket is open, and the call writes only through the two references.
    let status = unsafe { wine_server_handle_to_fd(socket.as_raw_socket(), 0, &mut 0, &mut 0) };
    assert_eq!(status, 0, "Wine gave no descriptor");
    socket.connect(&address.into())?;
    Ok(socket.into())
}

#[cfg(not(windows))]
fn connect_as_owner(address: SocketAddr) -> io::Result<TcpStream> {
    TcpStream::connect(address)
}

/// Returns when the socket's other end has closed it.
fn join(mut input: impl Read + Send + 'static, mut output: impl Write, mut socket: TcpStream) -> io::Result<()> {
    socket.set_nodelay(true)?;
    let mut sender = socket.try_clone()?;
    thread::spawn(move || {
        let copied = io::copy(&mut input, &mut sender);
        sender.shutdown(Shutdown::Write).and(copied)
    });
    io::copy(&mut socket, &mut output).map(drop)
}

#[cfg(windows)]
#[expect(unsafe_code, reason = "an inherited handle is known only by its number")]
fn adopt(number: &str) -> io::Result<File> {
    let handle = std::ptr::without_provenance_mut(number.parse().map_err(io::Error::other)?);
    // SAFETY: Our parent has passed this handle on to us, and nothing else here uses it.
    Ok(unsafe { std::os::windows::io::FromRawHandle::from_raw_handle(handle) })
}

#[cfg(not(windows))]
fn adopt(_: &str) -> io::Result<File> {
    Err(io::ErrorKind::Unsupported.into())
}
