"""Wires between processes: they balance, break and stall."""

import asyncio
import ssl
from base64 import b64encode
from collections import Counter
from contextlib import suppress
from urllib.parse import parse_qsl, urlsplit

import zstandard


def _holds(data, marker):
    """The marker may be inside a value that a runner has compressed."""
    for rest in data.split(zstandard.FRAME_HEADER)[1:]:
        with suppress(zstandard.ZstdError):
            data += zstandard.ZstdDecompressor().decompressobj().decompress(zstandard.FRAME_HEADER + rest)
    return marker in data


class Wire:
    """A TCP proxy to the least busy of `targets` that answers: ports, hosts with ports, or socket paths."""

    def __init__(self, *targets):
        self._targets = list(targets)
        self._busy = Counter()
        self._connections = set()
        self._flowing = asyncio.Event()
        self._flowing.set()
        self._trap = None
        self._swallowing = False

    @classmethod
    def to_postgres(cls, url):
        """To a database of `support.servers.Postgres`. Its `url` then leads through the wire."""
        wire = cls()
        wire.lead_to_postgres(url)
        return wire

    @property
    def url(self):
        return f"postgresql://newt@{self.address}{self._database}?sslmode=disable"

    async def __aenter__(self):
        self._server = await asyncio.start_server(self._accept, "127.0.0.1", 0)
        self.address = f"127.0.0.1:{self._server.sockets[0].getsockname()[1]}"
        return self

    async def __aexit__(self, *error):
        self._server.close()
        await self.cut()

    async def cut(self):
        """Drop every connection, and all that is on its way."""
        for connection in self._connections:
            connection.cancel()
        await asyncio.gather(*self._connections, return_exceptions=True)

    async def stall_at(self, marker):
        """Returns once a client has sent these bytes. They, and all after them, wait for `flow`."""
        self._trap = marker, (sprung := asyncio.Event())
        await sprung.wait()

    def swallow(self):
        """Until `flow`, all that is sent vanishes. A connection that lost anything stays open and silent."""
        self._swallowing = True

    def lead_to(self, *targets):
        """Send new connections to these, and leave the open ones alone."""
        self._targets = list(targets)

    def lead_to_postgres(self, url):
        """Send new connections to this database, as a changed DNS name would."""
        parts = urlsplit(url)
        self._targets = ["{host}/.s.PGSQL.{port}".format_map(dict(parse_qsl(parts.query)))]
        self._database = parts.path

    def flow(self):
        self._swallowing = False
        self._trap = None
        self._flowing.set()

    def _accept(self, reader, writer):
        connection = asyncio.create_task(self._carry(reader, writer))
        self._connections.add(connection)
        connection.add_done_callback(self._connections.discard)
        connection.add_done_callback(lambda _: writer.close())

    async def _carry(self, reader, writer):
        self._targets = self._targets[1:] + self._targets[:1]
        for target in sorted(self._targets, key=self._busy.__getitem__):
            self._busy[target] += 1
            try:
                if isinstance(target, int):
                    far_reader, far_writer = await asyncio.open_connection("127.0.0.1", target)
                elif isinstance(target, tuple):
                    far_reader, far_writer = await asyncio.open_connection(*target)
                else:
                    far_reader, far_writer = await asyncio.open_unix_connection(target)
                await asyncio.gather(self._pump(reader, far_writer), self._pump(far_reader, writer))
                return
            except OSError:
                continue
            finally:
                self._busy[target] -= 1

    async def _pump(self, reader, writer):
        deaf = False
        try:
            with suppress(OSError, RuntimeError):  # uvloop raises the second on a closed connection
                while data := await reader.read(1 << 18):
                    if self._trap and _holds(data, self._trap[0]):
                        self._flowing.clear()
                        self._trap[1].set()
                    await self._flowing.wait()
                    deaf = deaf or self._swallowing
                    if not deaf:
                        writer.write(data)
                        await writer.drain()
        finally:
            writer.close()


class TunnelProxy(Wire):
    """An HTTP proxy that takes only CONNECT, and only with its `login`.

    It stands in for the far host's TLS too: a tunnel to any name ends at that loopback port, in plain HTTP.
    """

    def __init__(self, login, certificate):
        super().__init__()
        self.login = login
        self.tunnels = []  # the host names that were asked for, refused ones included
        self._tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        self._tls.load_cert_chain(certificate["cert"], certificate["key"])

    async def _carry(self, reader, writer):
        head = await reader.readuntil(b"\r\n\r\n")
        verb, target, _ = head.decode().split(" ", 2)
        host, _, port = target.rpartition(":")
        self.tunnels.append(host)
        if verb != "CONNECT" or b"Basic " + b64encode(self.login.encode()) not in head:
            writer.write(b"HTTP/1.1 407 Proxy Authentication Required\r\nContent-Length: 0\r\n\r\n")
            return
        writer.write(b"HTTP/1.1 200 Connection established\r\n\r\n")
        with suppress(OSError):
            await writer.start_tls(self._tls)
            far_reader, far_writer = await asyncio.open_connection("127.0.0.1", int(port))
            await asyncio.gather(self._pump(reader, far_writer), self._pump(far_reader, writer))
