"""Requests that arrive on a schedule, whatever has become of the earlier ones."""

import asyncio
import random
import time
from typing import NamedTuple


class Outcome(NamedTuple):
    sent: float  # seconds after the start
    status: int  # 0 if the client gave up, or the connection broke
    seconds: float


async def ask(port, request, patience, start):
    began, writer = time.monotonic(), None
    try:
        async with asyncio.timeout(patience):
            reader, writer = await asyncio.open_connection("127.0.0.1", port)
            writer.write(request)
            status = int((await reader.read()).split(None, 2)[1])
    except (OSError, IndexError):
        status = 0
    if writer:
        writer.transport.abort()
    return Outcome(began - start, status, time.monotonic() - began)


def offer(port, path, body, rate, seconds, patience, seed=0):
    """Poisson arrivals at `rate` a second, each on a connection of its own."""
    head = (
        f"POST {path} HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\nContent-Type: application/json\r\n"
    )
    request = f"{head}Content-Length: {len(body)}\r\n\r\n".encode() + body

    async def run():
        rng, start, due, asked = random.Random(seed), time.monotonic(), 0, []
        while (due := due + rng.expovariate(rate)) < seconds:
            await asyncio.sleep(start + due - time.monotonic())
            asked.append(asyncio.create_task(ask(port, request, patience, start)))
        return await asyncio.gather(*asked)

    return asyncio.run(run())
