"""A proxy that ends TLS, and passes the bytes on."""

import asyncio
import threading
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

    with asyncio.Runner() as runner:
        loop, server = runner.get_loop(), runner.run(asyncio.start_server(join, "127.0.0.1", 0, ssl=context))
        thread = threading.Thread(target=loop.run_forever)
        thread.start()
        try:
            yield f"127.0.0.1:{server.sockets[0].getsockname()[1]}"
        finally:
            loop.call_soon_threadsafe(loop.stop)
            thread.join()
            server.close()
