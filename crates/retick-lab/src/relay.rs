//! A link between real sockets.

use crate::Link;
use crate::pipe::Pipe;
use retick::Channel;
use std::io;
use std::net::{Ipv4Addr, SocketAddr, UdpSocket};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

/// Passes one client's UDP packets to a server on this machine through a [`Link`], in real time.
///
/// The client connects to [`Self::address`] instead of the server. The faults then lie below the
/// transport, as they do on a real network. Drift does not apply. Dropping the relay stops it.
pub struct Relay {
    address: SocketAddr,
    commands: Sender<Command>,
    carrier: Option<JoinHandle<()>>,
}

enum Command {
    Carry {
        from: SocketAddr,
        bytes: Vec<u8>,
    },
    SetLink(Link),
    /// Fails to send once the carrier has stopped, which is how the reader notices.
    Probe,
    Stop,
}

impl Relay {
    /// Starts a relay on the IPv4 loopback address. `server` must be reachable from there.
    ///
    /// # Errors
    ///
    /// If no socket or thread can be had.
    pub fn start(server: SocketAddr, link: Link, seed: u64) -> io::Result<Self> {
        let socket = UdpSocket::bind((Ipv4Addr::LOCALHOST, 0))?;
        socket.set_read_timeout(Some(Duration::from_millis(200)))?;
        let (address, inbound) = (socket.local_addr()?, socket.try_clone()?);
        let (commands, queue) = mpsc::channel();
        let from_reader = commands.clone();
        // A socket's own timeout is too coarse to time packets by, hence two threads.
        thread::Builder::new()
            .name("relay reader".into())
            .spawn(move || read(&inbound, &from_reader))?;
        let carry = move || carry(&socket, server, &queue, link, seed);
        let carrier = thread::Builder::new().name("relay".into()).spawn(carry)?;
        Ok(Self { address, commands, carrier: Some(carrier) })
    }

    /// Where the client should send its packets.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Changes the link for the packets that follow.
    pub fn set_link(&self, link: Link) {
        let _ = self.commands.send(Command::SetLink(link));
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        let _ = self.commands.send(Command::Stop);
        let _ = self.carrier.take().map(JoinHandle::join);
    }
}

fn read(socket: &UdpSocket, commands: &Sender<Command>) {
    let mut buffer = vec![0; usize::from(u16::MAX)];
    let mut next = || match socket.recv_from(&mut buffer) {
        Ok((len, from)) => Command::Carry { from, bytes: buffer[..len].to_vec() },
        Err(_) => Command::Probe,
    };
    while commands.send(next()).is_ok() {}
}

fn carry(
    socket: &UdpSocket,
    server: SocketAddr,
    queue: &mpsc::Receiver<Command>,
    link: Link,
    seed: u64,
) {
    let began = Instant::now();
    let (mut up, mut down, mut client) = (Pipe::new(link, seed), Pipe::new(link, !seed), None);
    loop {
        let due = up.next_datagram_at().into_iter().chain(down.next_datagram_at()).min();
        match queue
            .recv_timeout(due.map_or(Duration::MAX, |due| due.saturating_sub(began.elapsed())))
        {
            Ok(Command::Carry { from, bytes }) => {
                let pipe = if from == server { &mut down } else { &mut up };
                pipe.send(began.elapsed(), Channel::Datagram, bytes);
                client = Some(from).filter(|&from| from != server).or(client);
            }
            Ok(Command::SetLink(link)) => (up.link, down.link) = (link, link),
            Ok(Command::Probe) | Err(RecvTimeoutError::Timeout) => {}
            Ok(Command::Stop) | Err(RecvTimeoutError::Disconnected) => return,
        }
        for (pipe, to) in [(&mut up, Some(server)), (&mut down, client)] {
            while let Some(((_, _, bytes), to)) = pipe.receive(began.elapsed()).zip(to) {
                // A packet that cannot be sent is one more loss.
                let _ = socket.send_to(&bytes, to);
            }
        }
    }
}
