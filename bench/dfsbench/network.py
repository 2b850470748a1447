"""Hosts as network namespaces, joined by veth pairs to a bridge.

The harness's own namespace is the client's host. The MTU and the offloads are those of every
link. Delay and loss are on the client's link alone, as for a client outside the cluster's rack.
"""

import json
import re
import socket
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from .isolation import hide
from .processes import BenchError, Servers, output, require, servers_in

SUBNET = "10.213.0"
SWITCH = "switch"
PROGRAMS = ("nsenter", "ethtool", "nft", "iperf3", "ping")
WIRE = Path(__file__).with_name("wire.py")
OFFLOADS = ("tso", "gso", "tx-udp-segmentation")


@dataclass(frozen=True)
class Link:
    mtu: int = 1500
    delay_ms: int = 0  # Added to a round trip.
    loss_percent: float = 0  # In each direction.
    offloads: bool = True

    def __post_init__(self) -> None:
        if self.offloads and self.loss_percent:
            raise BenchError("loss acts on single packets, so offloads must be off")

    def __str__(self) -> str:
        delay = f", {self.delay_ms} ms" if self.delay_ms else ""
        loss = f", {self.loss_percent:g}% loss" if self.loss_percent else ""
        return f"MTU {self.mtu:,}{delay}{loss}, offloads {'on' if self.offloads else 'off'}"


@dataclass(frozen=True)
class Host:
    address: str
    namespace: str | None = None

    @property
    def enter(self) -> list[str]:
        """What precedes a command that is to run on this host."""
        return ["nsenter", f"--net=/run/netns/{self.namespace}"] if self.namespace else []

    def ip(self, *commands: str) -> None:
        output([*self.enter, "ip", "-batch", "-"], stdin="\n".join(commands))


LOOPBACK = Host("127.0.0.1")


class Network:
    """`hosts` are for a namenode and three datanodes."""

    def __init__(self, wire: Servers) -> None:
        self.client = Host(f"{SUBNET}.100")
        self.hosts = [Host(f"{SUBNET}.{number}", f"host{number}") for number in range(1, 5)]
        self._switch = Host("", SWITCH)
        self._wire = wire
        names = "".join(f"{host.address} {host.namespace}\n" for host in self.hosts)
        hosts_file = wire.directory / "hosts"
        hosts_file.write_text(f"127.0.0.1 localhost {socket.gethostname()}\n{names}")
        (wire.directory / "run").mkdir()
        hide("/etc/hosts", hosts_file)
        hide("/run", wire.directory / "run")
        self.client.ip(*(f"netns add {host.namespace}" for host in [self._switch, *self.hosts]))
        self._switch.ip("link add bridge0 up type bridge")
        for host in self.hosts:
            self._plug(host, delay_ms=0)

    def shape(self, link: Link) -> None:
        """Lays the client's link anew. Servers can go on running meanwhile."""
        self._unplug_client()
        self._plug(self.client, link.delay_ms)
        features = [word for name in OFFLOADS for word in (name, "on" if link.offloads else "off")]
        for host in [self.client, *self.hosts]:
            for end, device in ((host, "eth0"), (self._switch, _port(host))):
                end.ip(f"link set {device} mtu {link.mtu}")
                output([*end.enter, "ethtool", "-K", device, *features])
        if link.loss_percent:
            for end, device in ((self.client, "eth0"), (self._switch, _port(self.client))):
                output([*end.enter, "nft", "-f", "-"], stdin=_loss_rule(device, link))

    def ceiling_mib_per_second(self, seconds: int = 1) -> float:
        """What one unencrypted TCP stream carries to the client, after a second to speed up."""
        with servers_in(self._wire.directory / "iperf3") as servers:
            servers.spawn("iperf3", [*self.hosts[0].enter, "iperf3", "--server", "--forceflush"])
            servers.wait_until("iperf3", lambda: "listening" in servers.log("iperf3"))
            options = ["--reverse", "--json", "--omit=1", f"--time={seconds}"]
            client = ["iperf3", "--client", self.hosts[0].address]
            report = json.loads(output([*client, *options]))
        return float(report["end"]["sum_received"]["bits_per_second"]) / 8 / 2**20

    def round_trip_ms(self) -> float:
        report = output(["ping", "-n", "-c", "9", "-i", "0.03", self.hosts[0].address])
        return sorted(map(float, re.findall(r"time=(\S+)", report)))[4]

    def close(self) -> None:
        self._unplug_client()
        output(["ip", "-all", "netns", "delete"])
        output(["umount", "--lazy", "/run", "/etc/hosts"])

    def _plug(self, host: Host, delay_ms: int) -> None:
        port = _port(host)
        if delay_ms:
            self._wire.spawn("wire", [sys.executable, "-I", WIRE, str(delay_ms / 2), "eth0", port])
            self._wire.wait_until("the delayed link", lambda: self._has(host, port))
            host.ip(
                *(f"link set {device} txqueuelen 10000" for device in ("eth0", port)),
                f"link set {port} netns {SWITCH}",
            )
        else:
            host.ip(f"link add eth0 type veth peer name {port} netns {SWITCH}")
        # The same hardware address each time, so that the other hosts' ARP entries stay right.
        hardware = f"02:00:00:00:00:{int(host.address.rpartition('.')[2]):02x}"
        host.ip(
            f"link set eth0 address {hardware} up",
            f"address add {host.address}/24 dev eth0",
            "link set lo up",
        )
        self._switch.ip(f"link set {port} master bridge0 up")

    @staticmethod
    def _has(host: Host, device: str) -> bool:
        return f" {device}" in output([*host.enter, "ip", "-oneline", "link"])

    def _unplug_client(self) -> None:
        self._wire.kill()
        for end, device in ((self.client, "eth0"), (self._switch, _port(self.client))):
            output([*end.enter, "nft", "add table netdev loss; delete table netdev loss"])
            if self._has(end, device):
                end.ip(f"link delete {device}")


@contextmanager
def network_in(directory: Path) -> Iterator[Network]:
    require(*PROGRAMS)
    with servers_in(directory) as wire:
        network = Network(wire)
        try:
            network.shape(Link())
            yield network
        finally:
            network.close()


def _port(host: Host) -> str:
    return f"to-{host.namespace or 'client'}"


def _loss_rule(device: str, link: Link) -> str:
    return f"""table netdev loss {{
        chain arriving {{
            type filter hook ingress device "{device}" priority 0;
            numgen random mod 1000000 < {round(link.loss_percent * 10_000)} drop
        }}
    }}"""
