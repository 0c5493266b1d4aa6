//! A WebSocket server that sends each short frame back.

use std::io;

use base64::prelude::{BASE64_STANDARD, Engine};
use ring::digest::{SHA1_FOR_LEGACY_USE_ONLY, digest};
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::{TcpListener, TcpStream},
};

/// Starts the server and returns its port. The server lasts as long as the test's runtime.
pub async fn websocket_echo() -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").await.expect("a free port");
    let port = listener.local_addr().expect("an address").port();
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            tokio::spawn(echo(BufReader::new(stream)));
        }
    });
    port
}

async fn echo(mut stream: BufReader<TcpStream>) -> io::Result<()> {
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") && stream.read_line(&mut head).await? > 0 {}
    let key = head.lines().find_map(|line| line.strip_prefix("Sec-WebSocket-Key: ")).unwrap_or_default();
    let proof = digest(&SHA1_FOR_LEGACY_USE_ONLY, format!("{key}258EAFA5-E914-47DA-95CA-C5AB0DC85B11").as_bytes());
    let answer = format!(
        "HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\nConnection: Upgrade\r\nSec-WebSocket-Accept: {}\r\n\r\n",
        BASE64_STANDARD.encode(proof)
    );
    stream.write_all(answer.as_bytes()).await?;
    loop {
        let opcode = stream.read_u8().await?;
        let length = stream.read_u8().await? & 0x7f;
        let mask = stream.read_u32().await?.to_be_bytes();
        let mut payload = vec![0; length.into()];
        stream.read_exact(&mut payload).await?;
        let unmasked = payload.iter().zip(mask.iter().cycle()).map(|(byte, mask)| byte ^ mask);
        stream.write_all(&Vec::from_iter([opcode, length].into_iter().chain(unmasked))).await?;
    }
}
