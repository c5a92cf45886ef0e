use std::net::{Ipv4Addr, SocketAddr};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use std::{fmt, io};

use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::sync::oneshot;

use crate::vendors::{Billed, Vendor};
use crate::{Hit, Reply, http1, http2, tls};

/// A scripted server on a free loopback port. Dropping it stops it.
#[derive(Debug)]
pub struct Server {
    address: SocketAddr,
    protocol: Protocol,
    script: Arc<Script>,
    _stop: oneshot::Sender<()>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Protocol {
    Plain,
    Tls,
    Http2,
    MutualTls { http2: bool },
}

pub(crate) struct Script {
    answer: Box<dyn Fn(&Hit) -> Reply + Send + Sync>,
    hits: Mutex<Vec<Hit>>,
    faults: Mutex<Vec<String>>,
    connections: AtomicUsize,
    open_connections: AtomicUsize,
}

impl Script {
    pub(crate) fn reply_to(&self, mut hit: Hit) -> Reply {
        let mut hits = self.hits.lock().unwrap();
        (hit.index, hit.at) = (hits.len(), Instant::now());
        let reply = (self.answer)(&hit);
        hits.push(hit);
        reply
    }

    /// Notes what is wrong with a request, and gives the error that ends its connection.
    pub(crate) fn fault(&self, fault: impl fmt::Display) -> io::Error {
        eprintln!("the test server refuses a request: {fault}");
        self.faults.lock().unwrap().push(fault.to_string());
        io::ErrorKind::InvalidData.into()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let faults = self.script.faults.lock().unwrap().clone();
        assert!(faults.is_empty() || std::thread::panicking(), "malformed requests: {faults:?}");
    }
}

impl fmt::Debug for Script {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Script").field("hits", &self.hits).finish_non_exhaustive()
    }
}

impl Server {
    /// An HTTP/1.1 server that gives these replies in order, and the last one from then on.
    pub fn start(replies: impl IntoIterator<Item = Reply>) -> Self {
        Self::answering(in_order(replies))
    }

    /// An HTTP/1.1 server that asks `answer` what to do with each request.
    pub fn answering(answer: impl Fn(&Hit) -> Reply + Send + Sync + 'static) -> Self {
        Self::spawn(Protocol::Plain, answer)
    }

    /// An HTTP/1.1 server that answers as `vendor` would.
    pub fn imitating(vendor: impl Vendor + 'static) -> Self {
        let vendor = Mutex::new(vendor);
        Self::answering(move |hit| match vendor.lock().unwrap().answer(hit) {
            Billed::Yes(reply) | Billed::No(reply) => reply,
        })
    }

    /// Like [`start`](Self::start), over TLS with [`root_certificate`](crate::root_certificate).
    pub fn tls(replies: impl IntoIterator<Item = Reply>) -> Self {
        Self::spawn(Protocol::Tls, in_order(replies))
    }

    /// Like [`tls`](Self::tls), over HTTP/2.
    pub fn http2(replies: impl IntoIterator<Item = Reply>) -> Self {
        Self::spawn(Protocol::Http2, in_order(replies))
    }

    /// A TLS server that turns away every client, for having no certificate.
    pub fn mutual_tls(http2: bool) -> Self {
        Self::spawn(Protocol::MutualTls { http2 }, |_| Reply::close())
    }

    fn spawn(protocol: Protocol, answer: impl Fn(&Hit) -> Reply + Send + Sync + 'static) -> Self {
        let socket = loopback_socket();
        let address = socket.local_addr().unwrap();
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let listener = {
            let _context = runtime.enter();
            socket.listen(4096).unwrap()
        };
        let (hits, faults, connections, open_connections) = Default::default();
        let script = Arc::new(Script {
            answer: Box::new(answer),
            hits,
            faults,
            connections,
            open_connections,
        });
        let (_stop, stopped) = oneshot::channel();

        runtime.spawn(accept(listener, protocol, script.clone()));
        std::thread::spawn(move || runtime.block_on(stopped));
        Self { address, protocol, script, _stop }
    }

    /// Where it listens.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// The URL of `target`, which starts with a slash.
    pub fn url(&self, target: &str) -> String {
        let scheme = if self.protocol == Protocol::Plain { "http" } else { "https" };
        format!("{scheme}://{}{target}", self.address)
    }

    /// The requests received so far.
    pub fn hits(&self) -> Vec<Hit> {
        self.script.hits.lock().unwrap().clone()
    }

    /// How many requests were received so far.
    pub fn hit_count(&self) -> usize {
        self.script.hits.lock().unwrap().len()
    }

    /// The time from each request to the next.
    pub fn gaps(&self) -> Vec<Duration> {
        self.hits().windows(2).map(|pair| pair[1].at - pair[0].at).collect()
    }

    /// How many connections were ever accepted.
    pub fn connections(&self) -> usize {
        self.script.connections.load(Ordering::SeqCst)
    }

    /// How many connections are open now.
    pub fn open_connections(&self) -> usize {
        self.script.open_connections.load(Ordering::SeqCst)
    }
}

/// A loopback URL at which connections are refused.
pub fn closed_port() -> String {
    // Bound but never listening, and never released, so that no other test can be given the port.
    let socket = Box::leak(Box::new(loopback_socket()));
    format!("http://{}/", socket.local_addr().unwrap())
}

/// Blocks until `condition` holds, and panics with `what` if it does not within ten seconds.
#[track_caller]
pub fn eventually(what: &str, mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(10);
    while !condition() {
        assert!(Instant::now() < deadline, "timed out waiting until {what}");
        std::thread::sleep(Duration::from_millis(5));
    }
}

fn loopback_socket() -> TcpSocket {
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind((Ipv4Addr::LOCALHOST, 0).into()).unwrap();
    socket
}

fn in_order(replies: impl IntoIterator<Item = Reply>) -> impl Fn(&Hit) -> Reply + 'static {
    let replies: Vec<_> = replies.into_iter().collect();
    move |hit| replies[hit.index.min(replies.len() - 1)].clone()
}

async fn accept(listener: TcpListener, protocol: Protocol, script: Arc<Script>) {
    while let Ok((socket, _)) = listener.accept().await {
        script.connections.fetch_add(1, Ordering::SeqCst);
        script.open_connections.fetch_add(1, Ordering::SeqCst);
        let script = script.clone();
        tokio::spawn(async move {
            // Clients that leave in mid-conversation are what many tests are about.
            let _ = converse(socket, protocol, &script).await;
            script.open_connections.fetch_sub(1, Ordering::SeqCst);
        });
    }
}

async fn converse(mut socket: TcpStream, protocol: Protocol, script: &Script) -> io::Result<()> {
    socket.set_nodelay(true)?;
    let ending = match protocol {
        Protocol::Plain => http1::serve(&mut socket, script).await?,
        Protocol::Tls => {
            http1::serve(tls::accept(&mut socket, "http/1.1", false).await?, script).await?
        }
        Protocol::Http2 => {
            return http2::serve(tls::accept(socket, "h2", false).await?, script).await;
        }
        Protocol::MutualTls { http2 } => {
            drop(tls::accept(&mut socket, if http2 { "h2" } else { "http/1.1" }, true).await);
            // Closing with unread bytes would reset the connection, and lose the alert.
            return tokio::io::copy(&mut socket, &mut tokio::io::sink()).await.map(drop);
        }
    };
    if ending == http1::Ending::Reset {
        socket.set_zero_linger()?;
    }
    Ok(())
}
