"""Processes on virtual time. Each is an event loop of its own, and one queue orders the steps of all."""

import asyncio
import heapq
import itertools
import math
import random
import traceback
from collections import Counter

from twoclocks.clock import Clock


class World:
    def __init__(self, seed, epoch):
        self.random = random.Random(seed)
        self.epoch = epoch
        self.now = 0.0
        self.processes = []
        self.counts = Counter()
        self.breaches = []
        self._queue = []
        self._order = itertools.count()

    def chance(self, share):
        return share > 0 and self.random.random() < share

    def breach(self, invariant, detail):
        self.breaches.append(f"{invariant}: {detail}")

    def at(self, when, action, process=None):
        """`action` is a function of the outside world, or a handle of the process."""
        heapq.heappush(self._queue, (max(when, self.now), next(self._order), process, action))

    def run(self, seconds=math.inf, until=lambda: False):
        end = self.now + seconds
        try:
            while self._queue and self._queue[0][0] <= end and not until():
                when, _, process, action = heapq.heappop(self._queue)
                if process is None:
                    self.now = when
                    action()
                elif process.dead:
                    process.dropped.append(action)
                elif not action.cancelled():
                    self.now = when
                    process.step(action)
        finally:
            asyncio._set_running_loop(None)
        if end < math.inf and not until():
            self.now = end

    def close(self):
        """Unwind what the dead left suspended. By now it can reach neither the store nor the endpoint."""
        for process in self.processes:
            process.dead = True
            asyncio._set_running_loop(process)
            while left := [task for task in process.tasks if not task.done()]:
                for task in left:
                    task.cancel()
                handles = process.dropped + [handle for *_, owner, handle in self._queue if owner is process]
                self._queue = [entry for entry in self._queue if entry[2] is not process]
                process.dropped = []
                for handle in handles:
                    if not handle.cancelled():
                        handle._run()
        asyncio._set_running_loop(None)


class Process(asyncio.AbstractEventLoop):
    """A step is what runs between two awaits. `faults` maps a step's number to what happens just before it."""

    most_steps = 60_000

    def __init__(self, world, store_s):
        self.world = world
        self.name = f"run{len(world.processes)}"
        self.steps = 0
        self.faults = {}
        self.tasks, self.dropped = [], []
        self.dead = self.killed = False
        self.wakes = self.skew_s = 0.0
        self.clock = Clock()
        self.clock.monotonic = self.time
        self.clock.wall = lambda: world.epoch + world.now + self.skew_s
        self._store_s = store_s
        world.processes.append(self)

    def start(self, main):
        self.create_task(main).add_done_callback(self._exit)

    def _exit(self, task):
        if not self.dead:
            self.dead = True
            if error := task.exception():
                self.world.breach("no crash", f"{self.name} raised {traceback.format_exception(error)[-3:]}")

    def kill(self):
        self.dead = self.killed = True

    def freeze(self, seconds):
        self.wakes = self.world.now + seconds

    def step(self, handle):
        if fault := self.faults.pop(self.steps, None):
            fault()
        if self.steps > self.most_steps:
            self.world.breach("no hang", f"{self.name} still runs after {self.most_steps} steps")
            self.kill()
        if self.dead or self.wakes > self.world.now:
            self.world.at(self.wakes, handle, self)
        else:
            self.steps += 1
            asyncio._set_running_loop(self)
            handle._run()

    def run_in_executor(self, executor, function, *args):
        """The store acts some time after it is asked, even if the asker has died, and answers later still."""
        world, future = self.world, self.create_future()

        def answer(deliver, value):
            if not future.cancelled():
                deliver(value)

        def act():
            try:
                outcome = future.set_result, function(*args)
            except Exception as error:
                outcome = future.set_exception, error
            self.call_later(self._store_s * world.random.random(), answer, *outcome)

        if not self.dead:
            world.at(world.now + self._store_s * world.random.random(), act)
        return future

    def time(self):
        return self.world.now

    def call_at(self, when, callback, *args, context=None):
        handle = asyncio.Handle(callback, args, self, context)
        self.world.at(when, handle, self)
        return handle

    def call_later(self, delay, callback, *args, context=None):
        return self.call_at(self.world.now + delay, callback, *args, context=context)

    def call_soon(self, callback, *args, context=None):
        return self.call_at(self.world.now, callback, *args, context=context)

    def create_future(self):
        return asyncio.Future(loop=self)

    def create_task(self, coro, **options):
        self.tasks.append(asyncio.Task(coro, loop=self, **options))
        return self.tasks[-1]

    def get_debug(self):
        return False

    def is_closed(self):
        return False

    def call_exception_handler(self, context):
        if not self.dead:
            self.world.breach("no crash", f"{self.name}: {context['message']} {context.get('exception')!r}")
