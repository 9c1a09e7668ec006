"""The callers of `bench.uploads`. Each sends one file to a session of its own, as fast as newt takes it.

They stand for other machines, so they have a process of their own, at the lowest priority.
"""

import newtinfra.rpc  # noqa: F401  # sets what gRPC reads as it is imported

# isort: split
import asyncio
import os
import sys

import aiohttp
import uvloop

from newt.v1.events_pb2 import UploadFileRequest
from support.grpc_api import open_rpc

_PIECE_BYTES = 256 << 10


async def over_http(url, agent, token, keys, pieces):
    async def body():
        for piece in pieces:
            yield piece

    headers = {"authorization": f"Bearer {token}", "content-length": str(sum(map(len, pieces)))}
    async with aiohttp.ClientSession(url, headers=headers, raise_for_status=True) as http:
        paths = (f"/v1/agents/{agent}/sessions/{key}/files?name=photo.jpg" for key in keys)
        await asyncio.gather(*(http.post(path, data=body()) for path in paths))


async def over_grpc(address, agent, token, keys, pieces):
    async def messages(key):
        yield UploadFileRequest(agent=agent, session=key, name="photo.jpg")
        for piece in pieces:
            yield UploadFileRequest(data=piece)

    async with open_rpc(address, token) as rpc:
        await asyncio.gather(*(rpc.start("UploadFile", messages(key)) for key in keys))


over, address, agent, token, count, size = sys.argv[1:]
data = os.urandom(int(size))
pieces = [data[start : start + _PIECE_BYTES] for start in range(0, len(data), _PIECE_BYTES)]
keys = [f"{over}-{size}-{number}" for number in range(int(count))]
os.nice(19)
print("ready", flush=True)
input()
uvloop.run({"HTTP": over_http, "gRPC": over_grpc}[over](address, agent, token, keys, pieces))
