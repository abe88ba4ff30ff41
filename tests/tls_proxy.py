"""A proxy that ends TLS, and passes the bytes on."""

import asyncio
import threading
from concurrent.futures import Future
from contextlib import contextmanager, suppress


@contextmanager
def tls_proxy(address, context):
    """Gives its own address."""

    async def pipe(reader, writer):
        with suppress(OSError):
            while data := await reader.read(65536):
                writer.write(data)
        writer.close()

    async def join(reader, writer):
        far_reader, far_writer = await asyncio.open_connection(*address.split(":"))
        await asyncio.gather(pipe(reader, far_writer), pipe(far_reader, writer))

    async def serve():
        stop = asyncio.Event()
        server = await asyncio.start_server(join, "127.0.0.1", 0, ssl=context)
        started.set_result((server.sockets[0].getsockname()[1], asyncio.get_running_loop(), stop))
        await stop.wait()
        server.close()

    started = Future()
    thread = threading.Thread(target=asyncio.run, args=[serve()])
    thread.start()
    port, loop, stop = started.result(60)
    try:
        yield f"127.0.0.1:{port}"
    finally:
        loop.call_soon_threadsafe(stop.set)
        thread.join()
