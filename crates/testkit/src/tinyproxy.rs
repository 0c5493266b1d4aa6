//! Debian's tinyproxy, with a password, and a stand-in for the network that lies behind it.
//!
//! tinyproxy hands each request to that stand-in, which looks no name up: `HOST:PORT` is that port of 127.0.0.1.
//! The stand-in also ends a tunnel's TLS, so one plain site serves both `http://` and `https://`.

use std::{fs, io, net::Ipv4Addr, process::Command, sync::Arc};

use hyper::Uri;
use parking_lot::Mutex;
use rustix::process::Signal;
use tempfile::TempDir;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt, copy_bidirectional},
    net::{TcpListener, TcpStream},
    task::JoinSet,
};
use tokio_rustls::TlsAcceptor;
use tokio_util::task::AbortOnDropHandle;

use crate::{
    daemon::{Daemon, free_port},
    needs::require,
    tls::signed_by_new_authority,
};

const USER: &str = "zoe";

type Requests = Arc<Mutex<Vec<String>>>;

pub struct Tinyproxy {
    pub port: u16,
    /// The authority that has signed the certificate of the hosts behind the proxy, in PEM.
    pub certificate: String,
    requests: Requests,
    _daemon: Daemon,
    _forwarder: AbortOnDropHandle<()>,
    _folder: TempDir,
}

impl Tinyproxy {
    pub const PASSWORD: &str = "planted-proxy-password";

    /// Starts the proxy. The certificate that its tunnels lead to is good for `hosts`.
    pub async fn start(hosts: &[&str]) -> Self {
        require("tinyproxy");
        let (certificate, tls) = signed_by_new_authority(hosts);
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.expect("a free port");
        let forwarder_address = listener.local_addr().expect("an address");
        let requests = Requests::default();
        let forwarder = AbortOnDropHandle::new(tokio::spawn(accept_connections(listener, tls, requests.clone())));

        let port = free_port();
        let password = Self::PASSWORD;
        let config = format!(
            "Listen 127.0.0.1\nPort {port}\nLogLevel Info\n\
             BasicAuth {USER} {password}\nUpstream http {forwarder_address}\n"
        );
        let folder = tempfile::tempdir().expect("a temporary folder");
        let config_path = folder.path().join("tinyproxy.conf");
        fs::write(&config_path, config).expect("our own folder");
        // The user stays the same, since a test's user namespace has no other.
        let mut command = Command::new("setpriv");
        command.args(["--pdeathsig=KILL", "/usr/bin/tinyproxy", "-d", "-c"]).arg(config_path);
        let daemon = Daemon::start(command, folder.path(), "Accepting connections", Signal::KILL).await;
        Self { port, certificate, requests, _daemon: daemon, _forwarder: forwarder, _folder: folder }
    }

    /// Returns the proxy's address as `HTTPS_PROXY` takes it.
    pub fn url_with_password(&self, password: &str) -> String {
        format!("http://{USER}:{password}@127.0.0.1:{}", self.port)
    }

    /// Lists the requests that the proxy has let through and that hold `part`, such as `CONNECT shop.example:1234` or
    /// `GET http://shop.example:1234/cart`.
    pub fn requests(&self, part: &str) -> Vec<String> {
        self.requests.lock().iter().filter(|request| request.contains(part)).cloned().collect()
    }
}

async fn accept_connections(listener: TcpListener, tls: TlsAcceptor, requests: Requests) {
    let mut connections = JoinSet::new();
    while let Ok((proxy, _)) = listener.accept().await {
        connections.spawn(forward(proxy, tls.clone(), requests.clone()));
    }
}

#[expect(clippy::disallowed_methods, reason = "it connects to a site that the test started")]
async fn forward(mut proxy: TcpStream, tls: TlsAcceptor, requests: Requests) -> io::Result<()> {
    let mut head = Vec::new();
    while !head.ends_with(b"\r\n\r\n") {
        head.push(proxy.read_u8().await?);
    }
    let head = String::from_utf8(head).map_err(io::Error::other)?;
    let mut words = head.split(' ');
    let method = words.next().unwrap_or_default();
    let target = words.next().unwrap_or_default();
    requests.lock().push(format!("{method} {target}"));

    let uri: Uri = target.parse().map_err(io::Error::other)?;
    let port = uri.port_u16().ok_or(io::ErrorKind::InvalidInput)?;
    let mut site = TcpStream::connect((Ipv4Addr::LOCALHOST, port)).await?;
    if method == "CONNECT" {
        proxy.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?;
        let mut tunnel = tls.accept(proxy).await?;
        copy_bidirectional(&mut tunnel, &mut site).await?;
    } else {
        site.write_all(head.as_bytes()).await?;
        copy_bidirectional(&mut proxy, &mut site).await?;
    }
    Ok(())
}
