//! Joins the packets that one connection sends in one turn into as few sends as the kernel takes.
//!
//! quinn hands over ten packets at a time. At an MTU of 1,500, most of a send's cost, and of the
//! peer's receive, is per call. No packet is held back beyond its turn unless the socket is full.

use std::cell::RefCell;
use std::future::poll_fn;
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use quinn::udp::{EcnCodepoint, Transmit};
use quinn::{AsyncUdpSocket, UdpPoller};

/// The most that the kernel takes in one send.
const SEND_BYTES: usize = 65_507;

tokio::task_local! {
    static UNSENT: RefCell<Option<Batch>>;
}

/// Packets of one size, but for the last, that go the same way.
struct Batch {
    socket: Arc<dyn AsyncUdpSocket>,
    way: Way,
    packet_bytes: usize,
    contents: Vec<u8>,
    /// Made once the socket has been found full.
    poller: Option<Pin<Box<dyn UdpPoller>>>,
}

type Way = (SocketAddr, Option<IpAddr>, Option<EcnCodepoint>);

fn way_of(transmit: &Transmit) -> Way {
    (transmit.destination, transmit.src_ip, transmit.ecn)
}

/// Runs a driver of quinn's, and sends what it has left unsent whenever it pauses.
pub(super) async fn in_batches(driver: impl Future<Output = ()>) {
    let mut driver = pin!(driver);
    let turns = poll_fn(|context| {
        let outcome = driver.as_mut().poll(context);
        UNSENT.with(|unsent| {
            unsent.borrow_mut().take_if(|batch| batch.poll_send(context).is_ready());
        });
        outcome
    });
    UNSENT.scope(RefCell::new(None), turns).await;
}

/// Sends `transmit`, now or at the end of this turn. After `WouldBlock` it must be given again.
pub(super) fn send(socket: &Arc<dyn AsyncUdpSocket>, transmit: &Transmit) -> io::Result<()> {
    let is_held = UNSENT.try_with(|unsent| hold(&mut unsent.borrow_mut(), socket, transmit));
    if is_held.unwrap_or(Ok(false))? { Ok(()) } else { send_now(&**socket, transmit) }
}

fn hold(
    unsent: &mut Option<Batch>,
    socket: &Arc<dyn AsyncUdpSocket>,
    transmit: &Transmit,
) -> io::Result<bool> {
    if let Some(batch) = unsent {
        if batch.has_room_for(transmit) {
            batch.contents.extend_from_slice(transmit.contents);
            return Ok(true);
        }
        batch.send()?;
        *unsent = None;
    }
    // The copy pays only if a second as large could join it.
    let is_worth_holding = |_: &usize| 2 * transmit.contents.len() <= SEND_BYTES;
    *unsent = transmit.segment_size.filter(is_worth_holding).map(|packet_bytes| {
        let mut contents = Vec::with_capacity(SEND_BYTES);
        contents.extend_from_slice(transmit.contents);
        Batch {
            socket: socket.clone(),
            way: way_of(transmit),
            packet_bytes,
            contents,
            poller: None,
        }
    });
    Ok(unsent.is_some())
}

/// quinn batches ten packets whatever their size, and the kernel drops a batch over 64 KiB.
fn send_now(socket: &dyn AsyncUdpSocket, transmit: &Transmit) -> io::Result<()> {
    let Some(packet) = transmit.segment_size else { return socket.try_send(transmit) };
    let packets = (SEND_BYTES / packet).clamp(1, socket.max_transmit_segments());
    // After a `WouldBlock` the earlier parts are sent again, which the peer ignores.
    transmit.contents.chunks(packets * packet).try_for_each(|contents| {
        let segment_size = (contents.len() > packet).then_some(packet);
        socket.try_send(&Transmit { contents, segment_size, ..*transmit })
    })
}

impl Batch {
    fn has_room_for(&self, transmit: &Transmit) -> bool {
        let length = transmit.contents.len();
        let is_same_size = match transmit.segment_size {
            Some(packet_bytes) => packet_bytes == self.packet_bytes,
            None => length <= self.packet_bytes,
        };
        is_same_size
            && way_of(transmit) == self.way
            && self.contents.len().is_multiple_of(self.packet_bytes)
            && self.contents.len() + length <= SEND_BYTES
    }

    fn send(&self) -> io::Result<()> {
        let ((destination, src_ip, ecn), contents) = (self.way, &self.contents[..]);
        let segment_size = Some(self.packet_bytes);
        send_now(&*self.socket, &Transmit { destination, src_ip, ecn, contents, segment_size })
    }

    /// Any failure but a full socket counts as a loss on the way.
    fn poll_send(&mut self, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        while self.send().is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock) {
            let poller = self.poller.get_or_insert_with(|| self.socket.clone().create_io_poller());
            ready!(poller.as_mut().poll_writable(context))?;
        }
        Poll::Ready(Ok(()))
    }
}

#[cfg(test)]
mod tests {
    use std::io::IoSliceMut;

    use parking_lot::Mutex;
    use quinn::udp::RecvMeta;

    use super::*;

    /// Is full now and then, and keeps the packets of each send that it takes.
    #[derive(Debug)]
    struct Recorder(Mutex<(fastrand::Rng, Vec<Vec<Packet>>)>);

    type Packet = (SocketAddr, Vec<u8>);

    fn packets_of(transmit: &Transmit) -> Vec<Packet> {
        let packets = transmit.contents.chunks(transmit.segment_size.unwrap_or(usize::MAX));
        packets.map(|packet| (transmit.destination, packet.to_vec())).collect()
    }

    impl AsyncUdpSocket for Recorder {
        fn try_send(&self, transmit: &Transmit) -> io::Result<()> {
            let (random, sends) = &mut *self.0.lock();
            if random.u8(..3) == 0 {
                return Err(io::ErrorKind::WouldBlock.into());
            }
            assert!(transmit.contents.len() <= SEND_BYTES);
            sends.push(packets_of(transmit));
            Ok(())
        }

        fn create_io_poller(self: Arc<Self>) -> Pin<Box<dyn UdpPoller>> {
            Box::pin(Writable)
        }

        fn poll_recv(
            &self,
            _: &mut Context,
            _: &mut [IoSliceMut<'_>],
            _: &mut [RecvMeta],
        ) -> Poll<io::Result<usize>> {
            Poll::Pending
        }

        fn local_addr(&self) -> io::Result<SocketAddr> {
            Err(io::ErrorKind::Unsupported.into())
        }

        fn max_transmit_segments(&self) -> usize {
            64
        }
    }

    #[derive(Debug)]
    struct Writable;

    impl UdpPoller for Writable {
        fn poll_writable(self: Pin<&mut Self>, _: &mut Context) -> Poll<io::Result<()>> {
            Poll::Ready(Ok(()))
        }
    }

    #[tokio::test]
    async fn every_packet_goes_out_once_and_in_order_in_fewer_sends() {
        let recorder = Arc::new(Recorder(Mutex::new((fastrand::Rng::with_seed(1), vec![]))));
        let socket: Arc<dyn AsyncUdpSocket> = recorder.clone();
        let (mut random, mut given) = (fastrand::Rng::with_seed(2), Vec::new());
        let driver = async {
            for _ in 0..500 {
                let (port, packet, length) = match random.u8(..20) {
                    0 => (2, 1400, 14_000),
                    1 => (1, 1200, 12_000),
                    2..5 => (1, 1400, random.usize(1..14_000)),
                    5 => (1, 9000, random.usize(1..3000)),
                    _ => (1, 1400, 14_000),
                };
                let mut contents = vec![0; length];
                random.fill(&mut contents);
                let transmit = Transmit {
                    destination: ([10, 0, 0, 1], port).into(),
                    contents: &contents,
                    segment_size: (length > packet).then_some(packet),
                    ecn: None,
                    src_ip: None,
                };
                while send(&socket, &transmit).is_err() {}
                given.extend(packets_of(&transmit));
                if random.u8(..10) == 0 {
                    tokio::task::yield_now().await;
                    assert_eq!(recorder.0.lock().1.concat().len(), given.len());
                }
            }
        };
        in_batches(driver).await;
        let sends = &recorder.0.lock().1;
        assert!(sends.concat() == given);
        assert!(sends.len() < 300, "{}", sends.len());
    }
}
