"""A long cable: two tap devices, each of which gives out what the other took some time ago.

Not every kernel has netem. A batch of packets crosses in one piece, as it does a veth pair, so
the cable takes little of the CPU. It drops and reorders nothing. The devices go when it ends.

    wire.py MILLISECONDS_EACH_WAY DEVICE DEVICE
"""

import fcntl
import os
import select
import struct
import sys
import time
from collections import deque
from contextlib import suppress
from typing import NoReturn

# From linux/if_tun.h. The offloads are checksums, and batches of TCP and UDP over both IPs.
TUNSETIFF, TUNSETOFFLOAD = 0x400454CA, 0x400454D0
IFF_TAP, IFF_NO_PI, IFF_VNET_HDR = 0x0002, 0x1000, 0x4000
OFFLOADS = 0x01 | 0x02 | 0x04 | 0x20 | 0x40
LARGEST_FRAME = 66_000
FRAMES_PER_TURN = 16


def make_tap(name: str) -> int:
    tap = os.open("/dev/net/tun", os.O_RDWR | os.O_NONBLOCK)
    request = struct.pack("16sH22x", name.encode(), IFF_TAP | IFF_NO_PI | IFF_VNET_HDR)
    fcntl.ioctl(tap, TUNSETIFF, request)
    fcntl.ioctl(tap, TUNSETOFFLOAD, OFFLOADS)
    return tap


def carry(seconds: float, near: int, far: int) -> NoReturn:
    other = {near: far, far: near}
    on_the_way: deque[tuple[float, int, bytes]] = deque()
    while True:
        wait = max(0, on_the_way[0][0] - time.monotonic()) if on_the_way else None
        for tap in select.select([near, far], [], [], wait)[0]:
            with suppress(BlockingIOError):
                for _ in range(FRAMES_PER_TURN):
                    frame = os.read(tap, LARGEST_FRAME)
                    on_the_way.append((time.monotonic() + seconds, other[tap], frame))
        now = time.monotonic()
        while on_the_way and on_the_way[0][0] <= now:
            with suppress(OSError):  # The far device is not up yet.
                os.write(*on_the_way.popleft()[1:])


if __name__ == "__main__":
    taps = [make_tap(name) for name in sys.argv[2:]]
    carry(float(sys.argv[1]) / 1000, *taps)
