"""Private. A worker's process, as the miner's event loop sees it."""

import asyncio
import pickle
from contextlib import suppress

from .._machine import windows
from .._worker import launch
from .._worker.messages import LENGTH, Assignment, Report, Rest, Setup, encode
from ..errors import DeviceError

_LAST_OUTPUT_BYTES = 2000
_EXIT_SECONDS = 1.0


class WorkerProcess:
    def __init__(self, process: asyncio.subprocess.Process, name: str) -> None:
        self._process, self._name = process, name
        self._last_output = b""
        self._reading = asyncio.create_task(self._read_output())

    def send(self, message: Setup | Assignment | Rest) -> None:
        assert self._process.stdin
        if not self._process.stdin.is_closing():
            self._process.stdin.write(encode(message))

    async def receive(self) -> Report:
        """Raises `DeviceError` once the process has ended."""
        assert self._process.stdout
        try:
            (size,) = LENGTH.unpack(await self._process.stdout.readexactly(LENGTH.size))
            report: Report = pickle.loads(await self._process.stdout.readexactly(size))
        except asyncio.IncompleteReadError:
            code = await self._process.wait()
            await asyncio.wait([self._reading], timeout=_EXIT_SECONDS)
            ending = f"by signal {-code}" if code < 0 else f"with status {code}"
            lines = self._last_output.decode(errors="replace").strip().splitlines()
            words = f", after writing {lines[-1]!r:.200}" if lines else ""
            raise DeviceError(f"The process of {self._name} ended {ending}{words}.") from None
        return report

    async def has_ended(self, patience: float | None) -> bool:
        """Kills it. One that is stuck in the kernel may outlast that."""
        with suppress(ProcessLookupError):
            self._process.kill()
        # asyncio has no public way to close the pipes, and complains of any left open.
        self._process._transport.close()  # type: ignore[attr-defined]
        with suppress(TimeoutError):
            async with asyncio.timeout(patience):
                await self._process.wait()
        return self._process.returncode is not None

    async def _read_output(self) -> None:
        """What a driver prints is kept from the miner's own output, which may be blocked."""
        assert self._process.stderr
        while part := await self._process.stderr.read(1 << 16):
            self._last_output = (self._last_output + part)[-_LAST_OUTPUT_BYTES:]


async def start(setup: Setup) -> WorkerProcess:
    pipe, name = asyncio.subprocess.PIPE, str(setup.choice.device)
    try:
        process = await asyncio.create_subprocess_exec(
            *launch.command(), stdin=pipe, stdout=pipe, stderr=pipe
        )
    except OSError as error:
        raise DeviceError(f"No process can be started for {name}: {error}.") from None
    windows.end_with_this_process(process.pid)  # on Linux the worker arranges that itself
    worker = WorkerProcess(process, name)
    worker.send(setup)
    return worker
