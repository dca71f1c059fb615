//! A TCP proxy between the host and one loopback port, which counts connections and can cut them.

use std::collections::HashMap;
use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread;
use std::time::Duration;

use anyhow::{Result, ensure};

use crate::Network;

/// What a proxy does with a client before it relays to this port.
type Greeting = fn(&TcpStream, u16) -> Result<()>;

/// Closes its port and its connections when dropped.
pub struct Proxy {
    port: u16,
    state: Arc<Shared>,
}

/// A request is passed on once this is dropped.
pub struct HeldRequest(Arc<Shared>);

#[derive(Default)]
struct Shared(Mutex<State>);

#[derive(Default)]
struct State {
    upstream: u16,
    accepted: usize,
    open: HashMap<usize, TcpStream>,
    /// Bytes passed from the server to clients.
    delivered: u64,
    /// The value of `delivered` from which on nothing more is passed.
    stall_at: Option<u64>,
    /// Bytes from a client wait while they come in larger pieces than this.
    hold_over: Option<usize>,
    is_holding: bool,
    refusing: bool,
    closed: bool,
}

impl Shared {
    fn lock(&self) -> MutexGuard<'_, State> {
        self.0.lock().expect("nothing panics under this lock")
    }
}

impl Proxy {
    /// What a client of [`Self::http_connect`] may call the server, since most use no proxy for loopback.
    pub const NAME: &str = "server.invalid";

    /// Passes every connection on to `port`.
    pub fn to(port: u16) -> Result<Self> {
        Self::out_of(&Network::default(), port)
    }

    /// The same, with its own port in that network.
    pub fn out_of(network: &Network, port: u16) -> Result<Self> {
        Self::serve(network.enter(listen)?, port, |_, _| Ok(()))
    }

    /// An HTTP proxy that allows `CONNECT` to `port` alone.
    pub fn http_connect(port: u16) -> Result<Self> {
        Self::start(port, accept_connect)
    }

    /// A SOCKS5 proxy that leads to `port` alone.
    pub fn socks5(port: u16) -> Result<Self> {
        Self::start(port, accept_socks5)
    }

    fn start(upstream: u16, greet: Greeting) -> Result<Self> {
        Self::serve(listen()?, upstream, greet)
    }

    fn serve(listener: TcpListener, upstream: u16, greet: Greeting) -> Result<Self> {
        let proxy = Self { port: listener.local_addr()?.port(), state: Arc::default() };
        proxy.lead_to(upstream);
        let shared = proxy.state.clone();
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let mut state = shared.lock();
                if state.closed {
                    return;
                }
                state.accepted += 1;
                let (id, upstream) = (state.accepted, state.upstream);
                let shared = shared.clone();
                if let (false, Ok(handle)) = (state.refusing, client.try_clone()) {
                    state.open.insert(id, handle);
                    thread::spawn(move || {
                        // Broken connections are what this proxy is for.
                        let _ = relay(&client, upstream, greet, &shared);
                        shared.lock().open.remove(&id);
                    });
                }
            }
        });
        Ok(proxy)
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    /// For new connections, as a load balancer does.
    pub fn lead_to(&self, port: u16) {
        self.state.lock().upstream = port;
    }

    /// Connections attempted so far, whether or not the server took them.
    pub fn connections(&self) -> usize {
        self.state.lock().accepted
    }

    pub fn open_connections(&self) -> usize {
        self.state.lock().open.len()
    }

    /// Bytes passed from the server to clients so far.
    pub fn delivered(&self) -> u64 {
        self.state.lock().delivered
    }

    /// Closes the open connections. New ones still work.
    pub fn cut(&self) {
        for (_, client) in self.state.lock().open.drain() {
            let _ = client.shutdown(Shutdown::Both);
        }
    }

    /// Closes the open connections, and each new one at once, until [`Self::resume`].
    pub fn refuse(&self) {
        self.state.lock().refusing = true;
        self.cut();
    }

    /// Passes about `bytes` more from the server, then swallows the rest with the sockets open, until [`Self::resume`].
    pub fn stall_after(&self, bytes: u64) {
        let mut state = self.state.lock();
        state.stall_at = Some(state.delivered + bytes);
    }

    /// Delays each large request, with all that follows it on its connection, as a network may.
    pub fn hold_request_over(&self, bytes: usize) -> HeldRequest {
        self.state.lock().hold_over = Some(bytes);
        HeldRequest(self.state.clone())
    }

    /// Works as normal again. After a stall it cuts the open connections, which have lost data.
    pub fn resume(&self) {
        let mut state = self.state.lock();
        state.refusing = false;
        let stalled = state.stall_at.take().is_some();
        drop(state);
        if stalled {
            self.cut();
        }
    }
}

impl HeldRequest {
    pub fn wait_until_held(&self) -> Result<()> {
        crate::eventually("a request is held", || {
            ensure!(self.0.lock().is_holding, "none has come");
            Ok(())
        })
    }
}

impl Drop for HeldRequest {
    fn drop(&mut self) {
        self.0.lock().hold_over = None;
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.state.lock().closed = true;
        self.cut();
        // Wakes the accepting thread.
        let _ = TcpStream::connect((Ipv4Addr::LOCALHOST, self.port));
    }
}

fn listen() -> Result<TcpListener> {
    Ok(TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?)
}

fn accept_connect(mut client: &TcpStream, upstream: u16) -> Result<()> {
    let mut head = Vec::new();
    let mut byte = [0];
    while !head.ends_with(b"\r\n\r\n") {
        client.read_exact(&mut byte)?;
        head.extend(byte);
    }
    let is_for = |host| head.starts_with(format!("CONNECT {host}:{upstream} ").as_bytes());
    ensure!(is_for("127.0.0.1") || is_for(Proxy::NAME), "not the allowed target");
    Ok(client.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?)
}

/// RFC 1928: no authentication, then a connection to an IPv4 address.
fn accept_socks5(mut client: &TcpStream, upstream: u16) -> Result<()> {
    let [high, low] = upstream.to_be_bytes();
    let exchanges: [(&[u8], &[u8]); 2] = [
        (&[5, 1, 0], &[5, 0]),
        (&[5, 1, 0, 1, 127, 0, 0, 1, high, low], &[5, 0, 0, 1, 0, 0, 0, 0, 0, 0]),
    ];
    for (expected, answer) in exchanges {
        let mut request = vec![0; expected.len()];
        client.read_exact(&mut request)?;
        ensure!(request == expected, "not the allowed request");
        client.write_all(answer)?;
    }
    Ok(())
}

fn relay(client: &TcpStream, upstream: u16, greet: Greeting, shared: &Shared) -> Result<()> {
    greet(client, upstream)?;
    let server = &TcpStream::connect((Ipv4Addr::LOCALHOST, upstream))?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    thread::scope(|scope| {
        scope.spawn(|| {
            let _ = pass_on(client, server, shared);
            server.shutdown(Shutdown::Both)
        });
        let delivered = deliver(server, client, shared);
        let _ = client.shutdown(Shutdown::Both);
        Ok(delivered?)
    })
}

fn pass_on(mut client: &TcpStream, mut server: &TcpStream, shared: &Shared) -> io::Result<()> {
    let mut buffer = [0; 16 * 1024];
    loop {
        let length = client.read(&mut buffer)?;
        if length == 0 {
            return Ok(());
        }
        while shared.lock().hold_over.is_some_and(|limit| length > limit) {
            shared.lock().is_holding = true;
            thread::sleep(Duration::from_millis(10));
        }
        server.write_all(&buffer[..length])?;
    }
}

fn deliver(mut server: &TcpStream, mut client: &TcpStream, shared: &Shared) -> io::Result<()> {
    let mut buffer = [0; 16 * 1024];
    loop {
        let length = server.read(&mut buffer)?;
        if length == 0 {
            return Ok(());
        }
        let mut state = shared.lock();
        if state.stall_at.is_none_or(|limit| state.delivered < limit) {
            state.delivered += length as u64;
            drop(state);
            client.write_all(&buffer[..length])?;
        }
    }
}
