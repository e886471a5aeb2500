"""An echo client that follows docs/protocol.md and shares no code with the library.

It knows less than the library on purpose: no optional frames, and one whole message at a time.
"""

import argparse
import hashlib
import hmac
import io
import os
import socket
import sys
import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import NoReturn

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from cryptography.hazmat.primitives.ciphers.aead import AESGCM, ChaCha20Poly1305

PROTOCOL = bytes(8)
COOKIE, REPLY, VERDICT = 0x21, 0x23, 0x25
FIRST_PACKET, FIRST_ID, FIRST_CREDIT = 0xFFFF00, 0xFFF0, 0xFFFFF000
WINDOW = 4096  # Small, so that the echo stalls unless our credit frames are understood.
PARAMETERS = b"\xe7\x07\x03new" + b"\x02\x04" + WINDOW.to_bytes(4)  # Tag 999 is unknown, to be skipped.
REASONS = (
    "start again,refused by the game,wrong version,wrong protocol id,wrong security,full,draining,"
    "too many from this source,wrong server key,token required,token invalid,token expired,"
    "token for another server,token reused,token older than the server,a channel's keys differ"
).split(",")


def crc(data: bytes) -> bytes:
    return zlib.crc32(PROTOCOL + data).to_bytes(4)


def nearest(low: bytes, expected: int) -> int:
    span = 1 << 8 * len(low)
    return expected + (int.from_bytes(low) - expected + span // 2) % span - span // 2


def varint(n: int) -> bytes:
    return bytes([n]) if n < 128 else bytes([n & 127 | 128]) + varint(n >> 7)


def read_varint(data: io.BytesIO) -> int:
    (byte,) = data.read(1)
    return byte if byte < 128 else byte & 127 | read_varint(data) << 7


def receive_window(parameters: bytes) -> int:
    data, values = io.BytesIO(parameters), {}
    while data.tell() < len(parameters):
        tag = read_varint(data)
        values[tag] = data.read(read_varint(data))
    return int.from_bytes(values[2]) if 2 in values else 262_144


def denied(reason: int, body: bytes) -> NoReturn:
    sys.exit(f"denied: {REASONS[reason - 1 if 1 <= reason <= 16 else 1]} (code {int.from_bytes(body[:4])})")


class Cipher:
    def __init__(self, chacha: bool, key: bytes) -> None:
        self.chacha, self.key = chacha, key

    def at(self, number: int) -> tuple[AESGCM | ChaCha20Poly1305, bytes]:
        """The key and the nonce for a number: Noise's REKEY applies at 2^24, and every 2^22 from there."""
        aead: type[AESGCM | ChaCha20Poly1305] = ChaCha20Poly1305 if self.chacha else AESGCM
        key = self.key
        for _ in range((number >> 22) - 3):
            key = aead(key).encrypt(bytes(4) + b"\xff" * 8, bytes(32), b"")[:32]
        return aead(key), bytes(4) + number.to_bytes(8, "little" if self.chacha else "big")

    def seal(self, number: int, header: bytes, body: bytes) -> bytes:
        aead, nonce = self.at(number)
        return aead.encrypt(nonce, body, header)

    def open(self, number: int, header: bytes, sealed: bytes) -> bytes:
        aead, nonce = self.at(number)
        return aead.decrypt(nonce, sealed, header)


class Checksum:
    def __init__(self, salt: bytes) -> None:
        self.salt = salt

    def seal(self, number: int, header: bytes, body: bytes) -> bytes:
        return body + crc(self.salt + header + body)

    def open(self, number: int, header: bytes, sealed: bytes) -> bytes:
        if self.seal(number, header, sealed[:-4]) != sealed:
            raise InvalidTag
        return sealed[:-4]


class Noise:
    """The initiator of NK (-> e, es; <- e, ee) or, without a server key, NX (-> e; <- e, ee, s, es)."""

    def __init__(self, prologue: bytes, server_key: bytes, chacha: bool) -> None:
        self.nk, self.chacha, self.secret = bool(server_key), chacha, X25519PrivateKey.generate()
        name = f"Noise_{'NK' if self.nk else 'NX'}_25519_{'ChaChaPoly' if chacha else 'AESGCM'}_SHA256"
        self.hash = self.chain = name.encode().ljust(32, b"\0")
        public = self.secret.public_key().public_bytes_raw()
        for item in filter(None, (prologue, server_key, public)):
            self.mix_hash(item)
        payload = self.mix_key(server_key).seal(0, self.hash, b"") if self.nk else b""
        self.mix_hash(payload)
        self.first = bytes([self.nk | chacha << 1]) + public + payload  # After the suite byte.

    def mix_hash(self, data: bytes) -> None:
        self.hash = hashlib.sha256(self.hash + data).digest()

    def hkdf(self, material: bytes) -> tuple[Cipher, Cipher]:
        key = hmac.digest(self.chain, material, "sha256")
        first = hmac.digest(key, b"\x01", "sha256")
        return Cipher(self.chacha, first), Cipher(self.chacha, hmac.digest(key, first + b"\x02", "sha256"))

    def mix_key(self, public: bytes) -> Cipher:
        chain, cipher = self.hkdf(self.secret.exchange(X25519PublicKey.from_public_bytes(public)))
        self.chain = chain.key
        return cipher

    def read_second(self, message: bytes) -> bytes:
        self.mix_hash(message[:32])
        cipher, rest = self.mix_key(message[:32]), message[32:]
        if not self.nk:
            cipher = self.mix_key(cipher.open(0, self.hash, rest[:48]))
            self.mix_hash(rest[:48])
        return cipher.open(0, self.hash, rest if self.nk else rest[48:])


class Client:
    def __init__(self, sock: socket.socket) -> None:
        self.sock, self.id, self.nonce, self.peer = sock, os.urandom(4), os.urandom(8), b""
        self.tx: Cipher | Checksum = Checksum(self.nonce + b"\0")
        self.rx: Cipher | Checksum = Checksum(self.nonce + b"\1")
        self.number, self.message_id, self.echoed = FIRST_PACKET, FIRST_ID, FIRST_ID
        self.newest, self.seen, self.arrived = FIRST_PACKET - 1, 0, 0  # Bit i of seen is newest - i.
        self.used = self.limit = self.consumed = FIRST_CREDIT
        self.copies: set[int] = set()  # The packets with the current frames; emptied by an ack of any.

    def exchange(self, packet: Callable[[], bytes], tries: int = 40) -> Iterator[bytes]:
        """Yields what arrives, and repeats the packet until the caller has its answer."""
        for attempt in range(tries):
            self.sock.send(packet())
            due = time.monotonic() + (0.15 if attempt else 0.1)  # The first data packet needs 150 ms or less.
            while (left := due - time.monotonic()) > 0:
                self.sock.settimeout(left)
                with suppress(TimeoutError):
                    yield self.sock.recv(2048)
        raise TimeoutError("the server does not answer")

    def step(self, packet: bytes, *kinds: int) -> Iterator[bytes]:
        for answer in self.exchange(lambda: packet):
            if len(answer) >= 22 and answer[1:13] == self.id + self.nonce:
                intact = crc(answer[:-4]) == answer[-4:]
                if intact and answer[0] & 15 == 2:  # A server of any version may deny.
                    denied(answer[13], answer[14:])
                if answer[0] in kinds and (intact or answer[0] == VERDICT):
                    yield answer

    def request(self, noise: Noise | None, bare: bool) -> bytes:
        cookie, target = bytes(16), b"\xff" * 4
        for _ in range(10):
            packet = b"\x20" + target + self.nonce + self.id + PROTOCOL + bytes([bool(noise)]) + cookie
            packet = (packet + (noise.first if noise and not bare else b"")).ljust(60 if bare else 544, b"\0")
            answer = next(self.step(packet + crc(packet), COOKIE, REPLY))
            if answer[0] == REPLY:
                return noise.read_second(answer[13:-4]) if noise else answer[13:-4]
            cookie, target, bare = answer[13:29], answer[13:14] + bytes(3), False
        sys.exit("the server sends only cookies")

    def connect(self, noise: Noise | None, bare: bool) -> None:
        reply = self.request(noise, bare)
        self.limit += receive_window(reply[16:])
        if noise:
            self.tx, self.rx = noise.hkdf(b"")  # Split()
        header = b"\x24" + reply[:1] + bytes(3) + self.nonce + self.id + reply[:16]
        for verdict in self.step(header + self.tx.seal(0, header, b"\0\0" + PARAMETERS), VERDICT):
            with suppress(InvalidTag):
                body = self.rx.open(verdict[13], verdict[:14], verdict[14:])
                self.peer = denied(verdict[13], body) if verdict[13] else body[:4]
                return

    def packet(self, frames: bytes = b"") -> bytes:
        number, self.number = self.number, self.number + 1
        held = min((time.monotonic_ns() - self.arrived) // 200_000, 1023)
        fields = (number, self.newest, self.seen >> 1, self.arrived // 200_000 << 10 | held)
        header = b"\x28" + self.peer + b"".join((field % 2**24).to_bytes(3) for field in fields)
        self.copies |= {number} if frames else set()
        return header + self.tx.seal(number, header, frames)

    def receive(self, data: bytes) -> None:
        if len(data) < 21 or data[0] not in (0x28, 0x29) or data[1:5] != self.id:
            return
        number = nearest(data[5:8], self.newest + 1)
        if (age := self.newest - number) >= 512 or (age >= 0 and self.seen >> age & 1):
            return
        body = self.rx.open(number, data[:17], data[17:])
        if age < 0:
            self.newest, self.seen, self.arrived = number, (self.seen << -age) % 2**512, time.monotonic_ns()
        self.seen |= 1 << max(age, 0)
        acked, history = nearest(data[8:11], self.number), int.from_bytes(data[11:14]) << 1 | 1
        if any(copy <= acked and history >> acked - copy & 1 for copy in self.copies):
            self.copies.clear()
        if self.take(io.BytesIO(body)) or data[0] == 0x29:
            self.sock.send(self.packet())

    def take(self, body: io.BytesIO) -> bool:
        """Takes a packet's frames, and says whether they need an ack."""
        needs_ack = False
        while kind := int.from_bytes(body.read(1)):  # Zero is padding, or the end.
            needs_ack |= kind != 0x02
            if kind == 0x02:  # Ack ranges: the header says enough, as we resend in new packets.
                for _ in range(2 * body.read(1)[0]):
                    read_varint(body)
            elif kind == 0x03:
                self.limit = max(self.limit, nearest(body.read(4), self.limit))
            elif kind == 0x05:
                self.sock.send(self.packet())
                sys.exit(f"the server closed: cause {body.read(1)[0]}, code {int.from_bytes(body.read(4))}")
            elif kind == 0x80:
                message_id, message = nearest(body.read(2), self.echoed), body.read(read_varint(body))
                if message_id == self.echoed:  # Any other is a resend, as only one echo is due.
                    sys.stdout.buffer.write(message + b"\n")
                    self.echoed, self.consumed = self.echoed + 1, self.consumed + 64 + len(message)
            elif kind != 0x01:
                sys.exit(f"the server sent frame {kind:#04x}, which is unannounced or not a whole echo")
        return needs_ack

    def send(self, frames: bytes, done: Callable[[], bool] = lambda: True, tries: int = 40) -> None:
        for data in self.exchange(lambda: self.packet(frames), tries):
            with suppress(InvalidTag):
                self.receive(data)
            if not self.copies and done():
                return

    def echo(self, line: bytes) -> None:
        if self.used >= self.limit:
            self.send(b"\x01", lambda: self.used < self.limit)
        credit = b"\x03" + ((self.consumed + WINDOW) % 2**32).to_bytes(4)
        message = b"\x80" + (self.message_id % 2**16).to_bytes(2) + varint(len(line)) + line
        self.message_id, self.used = self.message_id + 1, self.used + 64 + len(line)
        self.send(credit + message, lambda: self.echoed == self.message_id)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("port", type=int)
    parser.add_argument("--server-key", type=bytes.fromhex, default=b"", metavar="HEX")
    for flag in ("--checksum", "--chacha", "--bare"):
        parser.add_argument(flag, action="store_true")
    args = parser.parse_args()
    lines = sys.stdin.buffer.read().splitlines()  # Up front, so that slow input needs no keep-alive.
    if any(len(line) > 400 for line in lines):
        sys.exit("a line has more than 400 bytes")
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as sock:
        sock.connect(("127.0.0.1", args.port))  # The kernel now drops what other addresses send.
        client = Client(sock)
        prologue = b"tickwire\x02" + PROTOCOL + client.id + client.nonce
        client.connect(None if args.checksum else Noise(prologue, args.server_key, args.chacha), args.bare)
        for line in lines:
            client.echo(line)
        with suppress(TimeoutError):  # A server that took the close may be gone when its ack is lost.
            client.send(b"\x05\x00" + (42).to_bytes(4), tries=10)


if __name__ == "__main__":
    main()
