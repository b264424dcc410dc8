"""The event loop: it hands each event to the policy, and each action to its adapter."""

import asyncio
import threading
from collections.abc import Callable, Coroutine, Iterable, Iterator, Sequence
from concurrent.futures import Future
from typing import Any

from ..errors import DeviceError
from ..solving.device import Device
from ..solving.gpu import tuned
from ..system.child_process import ChildProcess, HangError
from . import blocks, worker
from . import messages as m
from .node import Node, NodeClient
from .policy import Policy
from .pool import Pool
from .pool_client import PoolClient
from .rig import Rig

# Work that blocks, and the events that it gives.
Chore = Callable[[], Iterable[m.Input] | None]
# A card's readings are dropped once this many have failed to come.
_MOST_MISSED = 5


class Loop:
    def __init__(
        self,
        policy: Policy,
        sources: Sequence[Pool | Node],
        rig: Rig,
        setups: dict[str, worker.Setup],
        tell: Callable[[m.Tell], None],
    ) -> None:
        self._policy, self._rig, self._setups, self._tell = policy, rig, setups, tell
        self._timings = timings = policy.step.timings
        numbered = list(enumerate(sources))
        self._pools = {n: PoolClient(n, s, timings) for n, s in numbered if isinstance(s, Pool)}
        self._nodes = {n: NodeClient(n, s, timings) for n, s in numbered if isinstance(s, Node)}
        self._connections: dict[int, asyncio.Task[None]] = {}
        self._processes: dict[str, ChildProcess] = {}
        self._tasks: dict[asyncio.Task[None], bool] = {}  # true if the end must wait for it
        self._disk = asyncio.Lock()  # its waiters go in order

    async def run(self, stop: threading.Event) -> None:
        """Until the policy ends. Raises the error that it ends with."""
        self._loop = asyncio.get_running_loop()
        self._end = self._loop.create_future()
        self._timer = self._loop.call_soon(self._post, None)
        self._spawn(self._in_thread(lambda: _stop_once_set(stop)))
        for setup in self._setups.values():
            if setup.choice.device.kind == "gpu":
                self._spawn(self._read_sensors(setup.choice.device))
        if self._nodes:
            self._on_disk(blocks.load)
        try:
            await self._end
        finally:
            for process in self._processes.values():
                process.kill()
            for task in [task for task, must_finish in self._tasks.items() if not must_finish]:
                task.cancel()
            if self._tasks:
                await asyncio.wait(self._tasks, timeout=self._timings.ending)
            for node in self._nodes.values():
                await node.rpc.http.aclose()

    def _post(self, event: m.Input | None) -> None:
        if self._end.done():
            return
        try:
            for action in self._policy.handle(event, self._loop.time()):
                self._do(action)
        except Exception as error:  # the policy's own, or a bug, which must end the miner too
            self._end.set_exception(error)
        self._timer.cancel()
        self._timer = self._loop.call_at(self._policy.step.wake_at, self._post, None)

    def _do(self, action: m.Action) -> None:
        match action:
            case m.Tell():
                self._tell(action)
            case m.Mine() | m.Rest():
                self._processes[action.device].send(action)
            case m.Start(device):
                self._start(device)
            case m.Connect(source):
                self._connections[source] = self._spawn(self._connect(action))
            case m.Disconnect(source):
                self._connections.pop(source).cancel()
            case m.Send(source, share):  # its answer must not come while this step lasts
                self._loop.call_soon(self._pools[source].session.submit, share)
            case m.Offer(source):
                self._spawn(self._nodes[source].offer(action, self._post))
            case m.Save(block):
                self._on_disk(lambda: blocks.save(block))
            case m.Delete(path):
                self._on_disk(lambda: blocks.delete(path))
            case m.Remember():
                self._on_disk(lambda: _remember(action))
            case m.End(error) if error:
                raise error
            case m.End():
                self._end.set_result(None)

    def _spawn(
        self, work: Coroutine[Any, Any, None], must_finish: bool = False
    ) -> asyncio.Task[None]:
        def on_done(task: asyncio.Task[None]) -> None:
            del self._tasks[task]
            if not task.cancelled() and (error := task.exception()) and not self._end.done():
                self._end.set_exception(error)

        self._tasks[task := self._loop.create_task(work)] = must_finish
        task.add_done_callback(on_done)
        return task

    async def _connect(self, connect: m.Connect) -> None:
        def post(event: m.Input) -> None:
            if self._connections.get(connect.source) is task:  # or it has been disconnected
                self._post(event)

        task = asyncio.current_task()
        if pool := self._pools.get(connect.source):
            post(await pool.run(connect.redirect, post))
        else:
            post(await self._nodes[connect.source].run(post))

    def _on_disk(self, chore: Chore) -> None:
        async def in_turn() -> None:
            async with self._disk:
                await self._in_thread(chore)

        self._spawn(in_turn(), must_finish=True)

    def _start(self, device: str) -> None:
        def listen() -> Iterator[m.Input]:
            try:
                while True:
                    yield process.receive()
            except DeviceError as error:
                yield m.Failed(device, str(error), isinstance(error, HangError))

        async def watch(events: Iterable[m.Input]) -> None:
            await self._in_thread(lambda: events)
            # Only now has the policy heard of the failure, and stopped sending orders.
            await self._in_thread(lambda: process.stop(patience=None))
            self._post(m.Exited(device))

        process = self._processes[device] = self._rig.new_process(self._timings.opening)
        try:
            process.start(worker.work, self._setups[device])
            self._spawn(watch(listen()), must_finish=True)
        except DeviceError as error:
            self._spawn(watch([m.Failed(device, str(error))]), must_finish=True)

    async def _read_sensors(self, card: Device) -> None:
        """A failing card can keep its driver from answering, and the library may raise anything."""
        while True:
            reading = asyncio.create_task(self._in_thread(lambda: [self._rig.read_sensors(card)]))
            await asyncio.wait([reading], timeout=_MOST_MISSED * self._timings.sensor)
            if not reading.done() or reading.exception():
                self._post(m.Measured(card.id))
            await asyncio.gather(
                reading, asyncio.sleep(self._timings.sensor), return_exceptions=True
            )

    async def _in_thread(self, chore: Chore) -> None:
        """Not in an executor, whose threads keep the program from ending if they hang."""

        def run() -> None:
            try:
                for event in chore() or ():
                    self._loop.call_soon_threadsafe(self._post, event)
            except Exception as error:  # also once the loop has ended
                future.set_exception(error)
            else:
                future.set_result(None)

        future: Future[None] = Future()
        future.set_running_or_notify_cancel()
        threading.Thread(target=run, daemon=True).start()
        await asyncio.wrap_future(future)


def _stop_once_set(stop: threading.Event) -> Iterator[m.Stop]:
    stop.wait()
    yield m.Stop()


def _remember(action: m.Remember) -> Iterator[m.Tell]:
    try:
        tuned.remember(action.card, action.params, action.setting, action.card)
    except OSError as error:
        yield m.remark("warning", f"cannot remember the fastest setting: {error}")
