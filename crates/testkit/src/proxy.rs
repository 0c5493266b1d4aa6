//! Stands between Guichet and a service, to make the connection slow or silent, or to add TLS.

use std::{io, net::Ipv4Addr, time::Duration};

use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt},
    net::{TcpSocket, TcpStream},
    sync::watch,
    time::sleep,
};
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::tls::self_signed;

const CHUNK_BYTES: usize = 64 << 10;

#[derive(Clone, Copy, Default)]
pub struct Conditions {
    /// How long a new connection waits before anything is passed on.
    pub connect_delay: Duration,
    /// Limits each direction of each connection.
    pub bytes_per_second: Option<u32>,
    /// Nothing is passed on, and nothing is closed.
    pub is_frozen: bool,
}

pub struct Proxy {
    pub port: u16,
    /// The certificate in PEM, which is empty without TLS.
    pub certificate: String,
    conditions: watch::Sender<Conditions>,
    connections: watch::Receiver<usize>,
    _closing: DropGuard,
}

impl Proxy {
    /// Passes connections on to the port `target` of 127.0.0.1.
    pub fn plain(target: u16) -> Self {
        Self::start(target, None)
    }

    /// Adds TLS, with a self-signed certificate for `localhost`.
    pub fn with_tls(target: u16) -> Self {
        let (certificate, acceptor) = self_signed();
        Self { certificate, ..Self::start(target, Some(acceptor)) }
    }

    pub fn set(&self, conditions: Conditions) {
        self.conditions.send_replace(conditions);
    }

    pub async fn await_connection(&self) {
        self.connections.clone().wait_for(|count| *count > 0).await.expect("a proxy that runs");
    }

    fn start(target: u16, tls: Option<TlsAcceptor>) -> Self {
        let socket = TcpSocket::new_v4().expect("a socket");
        // A large buffer would hide a slow connection from the sender.
        socket.set_recv_buffer_size(CHUNK_BYTES as u32).expect("an ordinary size");
        socket.bind((Ipv4Addr::LOCALHOST, 0).into()).expect("a free port");
        let listener = socket.listen(128).expect("a bound socket");
        let port = listener.local_addr().expect("an address").port();
        let (conditions, current) = watch::channel(Conditions::default());
        let (counter, connections) = watch::channel(0);
        let closing = CancellationToken::new();
        let guard = closing.clone().drop_guard();
        tokio::spawn(closing.clone().run_until_cancelled_owned(async move {
            while let Ok((client, _)) = listener.accept().await {
                counter.send_modify(|count| *count += 1);
                let tls = tls.clone();
                let current = current.clone();
                tokio::spawn(closing.clone().run_until_cancelled_owned(async move {
                    client.set_nodelay(true)?;
                    match tls {
                        Some(tls) => relay(tls.accept(client).await?, target, current).await,
                        None => relay(client, target, current).await,
                    }
                }));
            }
        }));
        Self { port, certificate: String::new(), conditions, connections, _closing: guard }
    }
}

#[expect(clippy::disallowed_methods, reason = "it connects to a service that the test started")]
async fn relay(
    client: impl AsyncRead + AsyncWrite,
    target: u16,
    conditions: watch::Receiver<Conditions>,
) -> io::Result<()> {
    let delay = conditions.borrow().connect_delay;
    sleep(delay).await;
    let server = TcpStream::connect((Ipv4Addr::LOCALHOST, target)).await?;
    server.set_nodelay(true)?;
    let (from_server, to_server) = server.into_split();
    let (from_client, to_client) = tokio::io::split(client);
    tokio::select! {
        ended = copy(from_client, to_server, conditions.clone()) => ended,
        ended = copy(from_server, to_client, conditions) => ended,
    }
}

async fn copy(
    mut from: impl AsyncRead + Unpin,
    mut to: impl AsyncWrite + Unpin,
    mut conditions: watch::Receiver<Conditions>,
) -> io::Result<()> {
    let mut buffer = vec![0; CHUNK_BYTES];
    loop {
        let length = from.read(&mut buffer).await?;
        let current = *conditions.wait_for(|current| !current.is_frozen).await.map_err(io::Error::other)?;
        if length == 0 {
            return to.shutdown().await;
        }
        if let Some(rate) = current.bytes_per_second {
            sleep(Duration::from_secs(length as u64) / rate).await;
        }
        to.write_all(&buffer[..length]).await?;
        to.flush().await?;
    }
}
