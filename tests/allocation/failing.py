"""Steers the daemon that is linked with failing_allocator.c."""

import contextlib
import ctypes
import itertools
import mmap
import time

from support.paths import BINARY

FAILING_BINARY = BINARY.with_name("onnxd-failing")
MOST_BLOCKS_OF_A_REPLY = 20


class Counters(ctypes.Structure):
    _fields_ = [
        (name, ctypes.c_int64) for name in ("allocations", "first_failing", "last_failing", "live_blocks")
    ]


class Allocator:
    """With `for_good`, memory stays away after the first failure, so errors cannot allocate either."""

    def __init__(self, path, for_good):
        path.write_bytes(bytes(Counters()))
        with path.open("r+b") as file:
            self.counters = Counters.from_buffer(mmap.mmap(file.fileno(), 0))
        self.env, self.for_good = {"FAILING_ALLOCATOR": path}, for_good
        self.failures = 0

    def each_allocation(self):
        """Yields a context for 1, 2, 3..., in which that allocation fails, until one has had too few."""
        for nth in itertools.count(1):
            before = self.failures
            yield self.failing(nth)
            if self.failures == before:
                assert nth > 1, "nothing was allocated"
                return

    @contextlib.contextmanager
    def failing(self, nth):
        counters = self.counters
        counters.first_failing = first = counters.allocations + nth
        counters.last_failing = 2**62 if self.for_good else first
        try:
            yield
        except BaseException as error:
            error.add_note(f"with allocation {nth} failing")
            raise
        finally:
            counters.last_failing = 0
        self.failures += counters.allocations >= first

    def await_quiet(self):
        """For work that follows a reply, as a shadow does."""
        count = None
        while count != (count := self.counters.allocations):
            time.sleep(0.003)

    def blocks_at_rest(self):
        """A busy machine may still hold the last reply, which can only make `await_blocks` lenient."""
        time.sleep(0.02)
        return self.counters.live_blocks

    def await_blocks(self, daemon, count):
        daemon.wait_until(lambda: self.counters.live_blocks <= count, "the memory to be freed")
        assert self.counters.live_blocks > count - MOST_BLOCKS_OF_A_REPLY, (
            "an allocating function is not wrapped"
        )
