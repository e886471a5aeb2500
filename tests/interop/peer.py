"""The C++ RakNet library as a peer. `raknet.rs` says what it is asked to do.

Usage: peer.py VERSION [SERVER_PORT]. Without a port it listens, and prints its own.
It ends when its standard input does.
"""

import select
import sys
import time

from raknet import MessageIdentifiers, PacketPriority, PacketReliability, RakPeer

MODES = [
    PacketReliability.UNRELIABLE,
    PacketReliability.UNRELIABLE_SEQUENCED,
    PacketReliability.RELIABLE,
    PacketReliability.RELIABLE_ORDERED,
    PacketReliability.RELIABLE_SEQUENCED,
]
LARGEST_UNSPLIT = 1340
ORDERED_CHANNEL = 2
LIFETIME_SECONDS = 240


def answer(message: bytes) -> tuple[bytes, PacketReliability, int]:
    # The library may have shuffled the pieces of a split message, and its header with them.
    if len(message) > LARGEST_UNSPLIT:
        return message, PacketReliability.RELIABLE_ORDERED, ORDERED_CHANNEL
    size = int.from_bytes(message[8:12], "little")
    filler = bytes(0x86 + index % 113 for index in range(len(message), size))
    return message + filler, MODES[message[1]], message[2]


def main() -> None:
    peer = RakPeer()
    peer.startup(host="127.0.0.1", max_connections=4, protocol_version=int(sys.argv[1]))
    if len(sys.argv) > 2:
        peer.connect("127.0.0.1", int(sys.argv[2]), num_attempts=60, attempt_interval_ms=200)
    else:
        peer.max_incoming_connections = 4
        peer.offline_ping_response = b"written elsewhere"
        print(peer.get_bound_address().port, flush=True)
    end = time.monotonic() + LIFETIME_SECONDS
    while time.monotonic() < end and not select.select([sys.stdin], [], [], 0.001)[0]:
        while packet := peer.receive():
            if packet.data[0] >= MessageIdentifiers.ID_USER_PACKET_ENUM:
                message, mode, channel = answer(packet.data)
                peer.send(message, PacketPriority.HIGH_PRIORITY, mode, channel, packet.system_address)
    peer.shutdown(0.1)


if __name__ == "__main__":
    main()
