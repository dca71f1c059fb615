//! As much of SPDY/3.1 as an API server needs from a kubelet. No maintained crate speaks it.

use std::io::Write;
use std::sync::Arc;

use anyhow::{Context, Result};
use flate2::write::ZlibEncoder;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt, ReadHalf, WriteHalf};
use tokio::sync::Mutex;

use super::Stream;

const CONTROL: u32 = 0x8003_0000;
const SYN_STREAM: u32 = CONTROL | 1;
const SYN_REPLY: u32 = CONTROL | 2;
const PING: u32 = CONTROL | 6;
const FIN: u32 = 1 << 24;

pub enum Frame {
    Open(u32),
    Data(u32, Vec<u8>),
    End(u32),
}

/// The sending half.
#[derive(Clone)]
pub struct Session(Arc<Mutex<WriteHalf<Stream>>>);

/// The receiving half. It accepts each stream, and answers pings.
pub struct Frames {
    stream: ReadHalf<Stream>,
    session: Session,
    /// The headers of all replies are one compressed text.
    headers: ZlibEncoder<Vec<u8>>,
    ended: Option<u32>,
}

impl Session {
    pub async fn accept(mut stream: Stream, protocol: &str) -> Result<(Self, Frames)> {
        let head = format!(
            "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: SPDY/3.1\r\n\
             X-Stream-Protocol-Version: {protocol}\r\n\r\n"
        );
        stream.write_all(head.as_bytes()).await?;
        stream.flush().await?;
        let (stream, sending) = tokio::io::split(stream);
        let session = Self(Arc::new(Mutex::new(sending)));
        let headers = ZlibEncoder::new(Vec::new(), flate2::Compression::fast());
        Ok((session.clone(), Frames { stream, session, headers, ended: None }))
    }

    pub async fn send(&self, id: u32, bytes: &[u8]) -> Result<()> {
        self.write(id, 0, bytes).await
    }

    pub async fn end(&self, id: u32) -> Result<()> {
        self.write(id, FIN, &[]).await
    }

    /// Sends all of `source` and ends the stream. With no stream, it only reads.
    pub async fn pipe(&self, mut source: impl AsyncRead + Unpin, id: Option<u32>) -> Result<()> {
        let mut buffer = vec![0; 32 << 10];
        loop {
            match (source.read(&mut buffer).await?, id) {
                (0, Some(id)) => return self.end(id).await,
                (0, None) => return Ok(()),
                (length, Some(id)) => self.send(id, &buffer[..length]).await?,
                (_, None) => {}
            }
        }
    }

    async fn write(&self, first: u32, flags: u32, body: &[u8]) -> Result<()> {
        let second = flags | u32::try_from(body.len())?;
        let mut stream = self.0.lock().await;
        stream.write_all(&[&first.to_be_bytes()[..], &second.to_be_bytes(), body].concat()).await?;
        Ok(stream.flush().await?)
    }
}

impl Frames {
    pub async fn next(&mut self) -> Result<Frame> {
        loop {
            if let Some(id) = self.ended.take() {
                return Ok(Frame::End(id));
            }
            let (first, second) = (self.stream.read_u32().await?, self.stream.read_u32().await?);
            let mut body = vec![0; (second & (FIN - 1)) as usize];
            self.stream.read_exact(&mut body).await?;
            match first {
                SYN_STREAM => {
                    let id = *body.first_chunk().context("a stream has no id")?;
                    self.headers.write_all(&0_u32.to_be_bytes())?;
                    self.headers.flush()?;
                    let reply = [&id[..], &std::mem::take(self.headers.get_mut())].concat();
                    self.session.write(SYN_REPLY, 0, &reply).await?;
                    return Ok(Frame::Open(u32::from_be_bytes(id)));
                }
                PING => self.session.write(PING, 0, &body).await?,
                CONTROL.. => {}
                id => {
                    self.ended = (second & FIN != 0).then_some(id);
                    if !body.is_empty() {
                        return Ok(Frame::Data(id, body));
                    }
                }
            }
        }
    }
}
