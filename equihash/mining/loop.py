"""The event loop: it hands each event to the policy, and each action to its adapter."""

import asyncio
import threading
from collections.abc import Callable, Coroutine, Sequence
from concurrent.futures import Future
from contextlib import AsyncExitStack, suppress
from typing import Any, TypeVar

from ..errors import DeviceError
from ..solving.device import Device
from ..solving.gpu import tuned
from ..system.child_process import ChildProcess, HangError
from . import saved_blocks, worker
from .events import Event
from .messages import (
    Action,
    Connect,
    Delete,
    Disconnect,
    End,
    Exited,
    Failed,
    Input,
    Look,
    Measured,
    Mine,
    Remember,
    Rest,
    Save,
    Send,
    Start,
    Submit,
    Tell,
    remark,
)
from .node import Node, NodeClient
from .policy import Policy
from .pool import Pool, PoolClient
from .rig import Rig
from .timings import Timings

T = TypeVar("T")
# A card's readings are dropped once this many have failed to come.
_MOST_MISSED = 5


class Loop:
    """Only `post_from_thread` may be called from another thread."""

    def __init__(
        self,
        policy: Policy,
        sources: Sequence[Pool | Node],
        rig: Rig,
        setups: dict[str, worker.Setup],
        timings: Timings,
        on_event: Callable[[Event], None],
    ) -> None:
        self._policy, self._rig, self._setups = policy, rig, setups
        self._timings, self._on_event = timings, on_event
        self._pools = {
            n: PoolClient(n, s, timings) for n, s in enumerate(sources) if isinstance(s, Pool)
        }
        self._nodes = {
            n: NodeClient(n, s, timings) for n, s in enumerate(sources) if isinstance(s, Node)
        }
        self._connections: dict[int, asyncio.Task[None]] = {}
        self._processes: dict[str, ChildProcess] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self._disk = asyncio.Lock()  # its waiters go in order
        self._timer: asyncio.TimerHandle | None = None
        self._loop = asyncio.new_event_loop()
        self._end: asyncio.Future[None] = self._loop.create_future()

    def run(self) -> None:
        """Until the policy ends. Raises the error that it ends with."""
        try:
            self._loop.run_until_complete(self._run())
            self._loop.run_until_complete(self._loop.shutdown_asyncgens())
        finally:
            self._loop.close()

    def post_from_thread(self, event: Input) -> None:
        with suppress(RuntimeError):  # the loop has ended
            self._loop.call_soon_threadsafe(self._post, event)

    async def _run(self) -> None:
        async with AsyncExitStack() as stack:
            for node in self._nodes.values():
                await stack.enter_async_context(node.rpc.http)
            stack.push_async_callback(self._clean_up)
            for setup in self._setups.values():
                if setup.choice.device.kind == "gpu":
                    self._spawn(self._read_sensors(setup.choice.device))
            if self._nodes:
                self._spawn(self._on_disk(saved_blocks.load))
            self._post(None)
            await self._end

    async def _clean_up(self) -> None:
        for process in self._processes.values():
            process.kill()
        with suppress(TimeoutError):
            async with asyncio.timeout(self._timings.ending):
                await asyncio.sleep(0)  # so that the last writes have joined the queue
                await self._disk.acquire()
                while self._processes:
                    await asyncio.wait(self._tasks, return_when=asyncio.FIRST_COMPLETED)
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def _post(self, event: Input | None) -> None:
        if self._end.done():
            return
        try:
            for action in self._policy.handle(event, self._loop.time()):
                self._do(action)
        except Exception as error:  # a bug must end the miner, and not just one adapter
            self._end.set_exception(error)
        if self._timer:
            self._timer.cancel()
        self._timer = self._loop.call_at(self._policy.wake_at, self._post, None)

    def _do(self, action: Action) -> None:
        match action:
            case Tell(kind, fields):
                self._on_event(Event(kind, fields))
            case Mine() | Rest():
                self._processes[action.device].send(action)
            case Start(device, is_retry):
                self._start(device, is_retry)
            case Connect(source):
                self._connections[source] = self._spawn(self._connect(action))
            case Disconnect(source):
                self._connections.pop(source).cancel()
            case Send(source, share):
                self._pools[source].send(share)
            case Submit(source, block):
                self._spawn(self._post_result(self._nodes[source].submit(block)))
            case Look(source, block):
                self._spawn(self._post_result(self._nodes[source].look(block)))
            case Save(block):
                self._spawn(self._on_disk(lambda: [saved_blocks.save(block)]))
            case Delete(path):
                self._spawn(self._on_disk(lambda: saved_blocks.delete(path)))
            case Remember():
                self._spawn(self._on_disk(lambda: _remember(action)))
            case End(error) if error:
                self._end.set_exception(error)
            case End():
                self._end.set_result(None)

    def _spawn(self, coroutine: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        def on_done(task: asyncio.Task[None]) -> None:
            self._tasks.discard(task)
            if not task.cancelled() and (error := task.exception()) and not self._end.done():
                self._end.set_exception(error)

        self._tasks.add(task := self._loop.create_task(coroutine))
        task.add_done_callback(on_done)
        return task

    async def _post_result(self, call: Coroutine[Any, Any, Input]) -> None:
        self._post(await call)

    async def _connect(self, connect: Connect) -> None:
        def post(event: Input) -> None:
            if self._connections.get(connect.source) is task:  # or it has been disconnected
                self._post(event)

        task = asyncio.current_task()
        if pool := self._pools.get(connect.source):
            post(await pool.run(connect.redirect, post))
        else:
            post(await self._nodes[connect.source].run(post))

    async def _on_disk(self, work: Callable[[], Sequence[Input] | None]) -> None:
        async with self._disk:
            for event in await self._in_thread(work) or ():
                self._post(event)

    def _start(self, device: str, is_retry: bool) -> None:
        def listen() -> None:
            try:
                while True:
                    self.post_from_thread(process.receive())
            except DeviceError as error:
                self.post_from_thread(Failed(device, str(error), isinstance(error, HangError)))

        async def watch(failure: DeviceError | None) -> None:
            if failure:
                self._post(Failed(device, str(failure)))
            else:
                await self._in_thread(listen)
                await self._in_thread(lambda: process.stop(patience=None))
            del self._processes[device]
            self._post(Exited(device))

        process = self._processes[device] = self._rig.new_process(self._timings.opening)
        try:
            process.start(worker.work, self._setups[device], is_retry)
        except DeviceError as error:
            self._spawn(watch(error))
        else:
            self._spawn(watch(None))

    async def _read_sensors(self, card: Device) -> None:
        """A failing card can keep its driver from answering, and the library may raise anything."""
        interval = self._timings.sensor
        while True:
            reading = self._in_thread(lambda: self._rig.read_sensors(card))
            await asyncio.wait([reading], timeout=_MOST_MISSED * interval)
            has_come = reading.done() and not reading.exception()
            self._post(reading.result() if has_come else Measured(card.id))
            await asyncio.gather(reading, asyncio.sleep(interval), return_exceptions=True)

    def _in_thread(self, work: Callable[[], T]) -> asyncio.Future[T]:
        """Not in an executor, whose threads keep the program from ending if they hang."""

        def run() -> None:
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(work())
                except Exception as error:
                    future.set_exception(error)

        future: Future[T] = Future()
        threading.Thread(target=run, daemon=True).start()
        return asyncio.wrap_future(future)


def _remember(action: Remember) -> list[Tell]:
    try:
        tuned.remember(action.card, action.params, action.setting, action.card)
    except OSError as error:
        return [remark("warning", f"cannot remember the fastest setting: {error}")]
    return []
