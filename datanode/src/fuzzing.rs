//! The datanode's fuzz targets.

use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, LazyLock};

use bytes::Bytes;
use dfs_disk::Format;
use dfs_disk::fuzzing::{Target, join, split};
use dfs_protocol::ticket::TicketKey;
use dfs_protocol::wire::block_request::Action;
use dfs_protocol::wire::claims::Grant;
use dfs_protocol::wire::{self, BlockRequest, Claims, LocalRead, NodeAddress, Packet, Role};
use dfs_protocol::{BlockId, NodeId, Settings, checksum};
use dfs_transport::quic::{Dialer, Listener, Service, Stream};
use dfs_transport::{Authority, Credentials, NodeIdentity, Trust};
use prost::Message;
use tokio::runtime::Runtime;

use crate::throttle::Throttle;
use crate::{Node, serve, store, witness};

pub const TARGETS: [Target; 4] = [
    store::fuzzing::TARGET,
    Target { name: "block-streams", seeds: stream_seeds, run: send_streams },
    Target { name: "tickets", seeds: ticket_seeds, run: open_ticket },
    Target { name: "sealed-files", seeds: file_seeds, run: load_files },
];
const KEY: [u8; 32] = [7; 32];
const ID: NodeId = NodeId(1);

fn credentials() -> Credentials {
    let identity = NodeIdentity { role: Role::Datanode, id: ID };
    Authority::generate().unwrap().credentials_for(identity).unwrap()
}

fn frame(message: &impl Message) -> Vec<u8> {
    [(message.encoded_len() as u32).to_le_bytes().into(), message.encode_to_vec()].concat()
}

fn claims(grant: Grant) -> Vec<u8> {
    Claims { expires_ms: 1, grant: Some(grant), ..Claims::default() }.encode_to_vec()
}

fn write_grant(generation: u64) -> Grant {
    let first = generation == 1;
    Grant::Write(wire::WriteGrant { generation, capacity: 1 << 16, first, ..Default::default() })
}

/// Each part is a stream about one block, with bare claims for a ticket.
fn stream_seeds(_: &Path) -> Vec<Vec<u8>> {
    let request =
        |grant, action| frame(&BlockRequest { ticket: claims(grant).into(), action: Some(action) });
    let write = |generation, resume_at, data: &[u8]| {
        let sums = checksum::hash_chunks(0, &[data]).into_flattened().into();
        let packet = Packet { offset: 0, length: data.len() as u32, sums, sync: true, last: true };
        let action = Action::Write(wire::WriteBlock { resume_at, ..Default::default() });
        [request(write_grant(generation), action), frame(&packet), data.into()].concat()
    };
    let read = |action| request(Grant::Read(BlockId::default()), action);
    let range = wire::ReadBlock { offset: 1, length: 2 };
    let sums = Action::Sums(wire::ReadSums { length: 3, hash_offset: 0 });
    let reads = [Action::Read(range), Action::Copy(range), sums];
    reads.map(|it| join([write(1, 0, b"abc"), write(2, 3, b"abcde"), read(it)])).into()
}

/// The block service on a loopback port, and a client of it.
struct Served {
    runtime: Runtime,
    node: Arc<Node>,
    address: NodeAddress,
    dialer: Dialer,
    _listener: Listener,
}

fn serve_in(dir: &Path) -> Served {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let (_inside, own) = (runtime.enter(), credentials());
    let dialer = || Dialer::new(&Trust::client(own.fingerprint())).unwrap();
    let node = Arc::new(Node {
        passes: Default::default(),
        shares: crate::shares::Shares::new(&Settings::default()),
        traffic: Arc::default(),
        id: ID,
        store: store::fuzzing::open(dir).unwrap().into(),
        throttle: Throttle::new(&Settings::default()).into(),
        ticket_key: TicketKey::new(KEY),
        dialer: dialer(),
    });
    let listener = Listener::bind(([127, 0, 0, 1], 0).into(), &own).unwrap();
    let serving = node.clone();
    listener.honour_tickets(node.ticket_key.clone());
    listener.serve(Service::Blocks, move |it| serve::stream(serving.clone(), it.stream));
    let address = NodeAddress { id: ID.0, address: listener.local_address().to_string() };
    Served { node, address, dialer: dialer(), _listener: listener, runtime }
}

/// Gives the stream's request a genuine ticket for `block`, and no other node to call.
fn seal(stream: &[u8], block: BlockId) -> Option<Vec<u8>> {
    let (length, rest) = stream.split_first_chunk()?;
    let (request, rest) = rest.split_at_checked(u32::from_le_bytes(*length) as usize)?;
    let mut request = BlockRequest::decode(request).ok()?;
    if let Some(Action::Write(write)) = &mut request.action {
        write.downstream.clear();
    }
    let grant = match Claims::decode(request.ticket).ok().and_then(|claims| claims.grant) {
        Some(Grant::Write(grant)) => Grant::Write(wire::WriteGrant { block: Some(block), ..grant }),
        Some(Grant::Read(_)) | None => Grant::Read(block),
        Some(other) => other,
    };
    request.ticket = TicketKey::new(KEY).seal(grant, u64::MAX);
    Some([&frame(&request), rest].concat())
}

fn send_streams(dir: &Path, input: &[u8]) -> bool {
    static SERVED: std::sync::OnceLock<Served> = std::sync::OnceLock::new();
    static BLOCKS: AtomicU64 = AtomicU64::new(0);
    // Beside `dir`, which is emptied for each input.
    let served = SERVED.get_or_init(|| serve_in(&dir.with_file_name("node")));
    let block = BlockId { epoch: 1, counter: BLOCKS.fetch_add(1, Ordering::Relaxed) };
    served.runtime.block_on(async {
        let mut is_accepted = true;
        for part in split(input).take(8) {
            let bytes = [vec![Service::Blocks as u8], seal(part, block).unwrap_or(part.into())];
            let Stream { mut sender, mut receiver } =
                served.dialer.open(&served.address, Service::Blocks).await.unwrap();
            sender.bytes(bytes.concat().into()).await.ok();
            sender.finish();
            // An `Ack` has its failure where an `Answer` does.
            is_accepted &=
                receiver.message::<wire::Ack>().await.is_ok_and(|it| it.failure.is_none());
            while receiver.piece(usize::MAX).await.is_ok() {}
        }
        let store = &served.node.store;
        let last = store.claims.take(block, dfs_protocol::Generation(u64::MAX)).await;
        last.and_then(|claim| store.delete(&claim)).ok();
        is_accepted
    })
}

fn ticket_seeds(_: &Path) -> Vec<Vec<u8>> {
    let caller = wire::Caller { user: "ann".into(), groups: vec!["a".into()], superuser: true };
    [write_grant(1), Grant::Read(BlockId::default()), Grant::Caller(caller)].map(claims).into()
}

/// The input is a ticket, a local request, and the claims inside a genuine one of each.
fn open_ticket(_: &Path, input: &[u8]) -> bool {
    static TICKETS: LazyLock<TicketKey> = LazyLock::new(|| TicketKey::new(KEY));
    assert!(TICKETS.open(input, 0).is_err());
    if let Ok(request) = LocalRead::decode_length_delimited(input) {
        assert!(TICKETS.open_local(&request, 0, 0).is_err());
    }
    let ticket = Bytes::from([input, blake3::keyed_hash(&KEY, input).as_bytes()].concat());
    let grant = TICKETS.open(&ticket, 0);
    assert_eq!(TICKETS.open_local(&LocalRead::new(&ticket, 5).unwrap(), 5, 0), grant);
    grant.is_ok()
}

const IDENTITY: Format = Format { name: "identity", version: 1 };

fn file_seeds(dir: &Path) -> Vec<Vec<u8>> {
    credentials().store(dir).unwrap();
    vec![IDENTITY.load(&dir.join("identity")).unwrap().unwrap()]
}

/// The input is the body of each small file that a datanode reads at its start.
fn load_files(dir: &Path, input: &[u8]) -> bool {
    IDENTITY.open(input).ok();
    for name in ["identity", "namenodes", "log-position", "data-directories"] {
        std::fs::write(dir.join(name), Format { name, version: 1 }.seal(input)).unwrap();
    }
    witness::Witness::open(dir);
    store::fuzzing::open_with_stamp(dir, input);
    let Ok(Some(own)) = Credentials::load(dir) else { return false };
    dfs_transport::NamenodeLink::new(&[], &Trust::node(&own), Default::default()).is_ok()
}

#[test]
fn the_fuzz_targets_work() {
    TARGETS.iter().for_each(Target::check);
}
