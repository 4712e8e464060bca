"""The dispatcher inside another program: its queues, events, threads and memory."""

import gc
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from unittest.mock import Mock

import numpy as np
import pyopencl as cl
import pyopencl.array as cla
import pyopencl.tools
import pytest

import tuner
from tuner.runtime import engine
from tuner.runtime.opencl.drivers import describe, find_devices
from tuner.runtime.ordered_queue import OrderedQueue
from tuner.runtime.probing import probe
from tuner.runtime.scratch import ScratchPool
from tuner.spec.plan import Memory

COMPLETE = cl.command_execution_status.COMPLETE
X = np.arange(256, dtype="f4")
OUT_OF_ORDER = cl.command_queue_properties.OUT_OF_ORDER_EXEC_MODE_ENABLE

# y = x + 2, by way of a scratch buffer.
TWO_STEPS = tuner.define_kernel(
    "two_steps",
    source="""__kernel void add(__global const float* from, __global float* to) {
        to[get_global_id(0)] = from[get_global_id(0)] + 1;
    }""",
    reference=lambda x: x + 2,
    problem={"n": {}},
    arguments={
        "x": {"dtype": "float32", "shape": ["n"]},
        "y": {"dtype": "float32", "shape": ["n"], "output": True},
    },
    scratch={"between": {"size": "n"}},
    launch=[
        {"kernel": "add", "args": args, "global": ["n"], "local": [1]}
        for args in (["x", "between"], ["between", "y"])
    ],
)


@pytest.fixture
def gate(queue):
    """An event that holds work back. A call that waits is let go in the end, and fails its test."""
    event = cl.UserEvent(queue.context)
    rescue = threading.Timer(30, event.set_status, [COMPLETE])
    rescue.start()
    yield event
    rescue.cancel()
    if event.command_execution_status != COMPLETE:
        event.set_status(COMPLETE)


def test_calls_never_wait_for_the_queue(queue, cache, scale, gate):
    own = cl.CommandQueue(queue.context)
    d, x, y = tuner.Dispatcher(own), cla.to_device(own, X), cla.empty(own, X.shape, "f4")
    cl.enqueue_barrier(own, [gate])
    y.set(X, async_=True)
    for _ in range(40):
        d.run(scale, x=x, y=y)
    assert gate.command_execution_status != COMPLETE
    gate.set_status(COMPLETE)
    np.testing.assert_array_equal(y.get(), 2 * X)


def test_events_order_work_between_queues(queue, scale, gate):
    producer, worker, consumer = (cl.CommandQueue(queue.context) for _ in range(3))
    d, x = tuner.Dispatcher(worker), cla.to_device(producer, 0 * X)
    d.run(scale, x=x).finish()
    x.add_event(cl.enqueue_copy(producer, x.data, X, wait_for=[gate], is_blocking=False))
    producer.flush()
    y = d.run(scale, x=x)
    worker.flush()
    threading.Timer(0.1, gate.set_status, [COMPLETE]).start()
    np.testing.assert_array_equal(y.get(consumer), 2 * X)


def test_without_events_only_an_output_of_another_queue_gets_one(queue):
    d, x = tuner.Dispatcher(queue, events=False), cla.to_device(queue, X)
    own = d.run(TWO_STEPS, x=x)
    foreign = d.run(TWO_STEPS, x=own, y=cla.empty(cl.CommandQueue(queue.context), X.shape, "f4"))
    assert (len(own.events), len(foreign.events)) == (0, 1)
    queue.flush()
    np.testing.assert_array_equal(foreign.get(), X + 4)
    np.testing.assert_array_equal(own.get(), X + 2)


def test_without_events_a_call_still_follows_its_inputs(queue, scale, gate):
    producer, worker = (cl.CommandQueue(queue.context) for _ in range(2))
    d, x = tuner.Dispatcher(worker, events=False), cla.to_device(worker, 0 * X)
    d.run(scale, x=x).get()
    x.add_event(cl.enqueue_copy(producer, x.data, X, wait_for=[gate], is_blocking=False))
    y = d.run(scale, x=x)
    threading.Timer(0.1, gate.set_status, [COMPLETE]).start()
    np.testing.assert_array_equal(y.get(), 2 * X)


def test_an_out_of_order_queue_needs_events(queue):
    with pytest.raises(tuner.InputError, match="events=False needs an in-order queue"):
        tuner.Dispatcher(cl.CommandQueue(queue.context, properties=OUT_OF_ORDER), events=False)


@pytest.mark.parametrize("properties", [0, OUT_OF_ORDER])
def test_plans_share_scratch_safely(queue, properties):
    own = cl.CommandQueue(queue.context, properties=properties)
    d, sizes = tuner.Dispatcher(own), [100, 20000, 100, 50000, 20000] * 4
    inputs = [cla.to_device(own, np.full(n, i, "f4")) for i, n in enumerate(sizes)]
    outputs = [d.run(TWO_STEPS, x=x) for x in inputs]
    d.release()
    outputs.append(d.run(TWO_STEPS, x=cla.to_device(own, np.full(100, len(sizes), "f4"))))
    assert all((y.get() == i + 2).all() for i, y in enumerate(outputs))


def test_eight_threads_on_a_cold_dispatcher(queue, cache, monkeypatch):
    """Fault: threads mix up each other's arguments.
    Guard: locks in tuner/runtime/engine.py and tuner/runtime/launcher.py.
    """
    d, start, alone = tuner.Dispatcher(queue), threading.Barrier(8), threading.Lock()

    def bind(*args, real=engine.Binder.bind):
        assert alone.acquire(blocking=False), "two threads are in the binder"
        try:
            return real(*args)
        finally:
            alone.release()

    monkeypatch.setattr(engine.Binder, "bind", bind)

    def work(number):
        a = np.full((24 + number % 2, 24), number, "f4")
        start.wait()
        return all((d.gemm(a, a.T, alpha=i) == 24 * i * number**2).all() for i in range(1, 30))

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(8) as threads:
            assert all(threads.map(work, range(8)))
    finally:
        sys.setswitchinterval(interval)


def test_a_probe_in_progress_is_waited_for_and_not_taken_for_dead(queue, cache, scale, monkeypatch):
    started, real = threading.Event(), probe.probe

    def slow(*args):
        assert not started.is_set()
        started.set()
        time.sleep(0.5)
        return real(*args)

    monkeypatch.setattr(probe, "probe", slow)
    with ThreadPoolExecutor(1) as thread:
        first = thread.submit(tuner.Dispatcher(queue).run, scale, x=X)
        assert started.wait(60)
        np.testing.assert_array_equal(tuner.Dispatcher(queue).run(scale, x=X), first.result())


def test_new_contexts_and_other_devices_get_programs_of_their_own(queue):
    """Fault: a program is used outside its context.
    Guard: each dispatcher keeps its own: tuner/runtime/binder.py.
    """
    others = [h for device, h in find_devices() if device.kind == "cpu" and h != queue.device]
    for handle in (queue.device, *others[:1], queue.device, queue.device):
        context = cl.Context([handle])  # Intel's queues do not keep their contexts alive
        own = cl.CommandQueue(context)
        a = cla.to_device(own, np.ones((4, 4), "f4"))
        assert (tuner.gemm(a, a).get() == 4).all()
        del context, own, a
        gc.collect()


def test_an_array_of_another_context_is_refused(queue, scale):
    context = cl.Context([queue.device])
    d, other = tuner.Dispatcher(queue), cl.CommandQueue(context)
    d.run(scale, x=cla.to_device(queue, X))
    with pytest.raises(tuner.InputError, match="another context"):
        d.run(scale, x=cla.to_device(other, X))


def test_results_come_from_the_inputs_allocator_and_arrays_are_not_kept(queue):
    pool = cl.tools.MemoryPool(cl.tools.ImmediateAllocator(queue))
    d, a = tuner.Dispatcher(queue), cla.to_device(queue, np.ones((4, 4), "f4"), allocator=pool)
    results = [d.gemm(a, a), d.gemm(a, a)]
    assert all((c.get() == 4).all() for c in results)
    assert pool.active_blocks == 3
    del a, results
    assert pool.active_blocks == 0


@pytest.mark.parametrize("alpha", [None, "2", np.ones(2)])
def test_a_repeated_call_still_checks_its_scalars(queue, alpha):
    d, a = tuner.Dispatcher(queue), cla.to_device(queue, np.ones((4, 4), "f4"))
    d.gemm(a, a)
    with pytest.raises(tuner.InputTypeError, match="alpha"):
        d.gemm(a, a, alpha=alpha)
    with pytest.raises(tuner.InputError, match="alpha is too large"):
        d.gemm(a, a, alpha=10**400)


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_a_scalar_is_not_taken_for_the_last_one_in_a_lower_precision(queue):
    d, one = tuner.Dispatcher(queue), cla.to_device(queue, np.ones((1, 1), "f4"))
    for alpha in (np.float16(0.1), 0.1, np.float16(0.1)):
        assert d.gemm(one, one, alpha=alpha).get()[0, 0] == np.float32(alpha)


def test_an_array_past_the_limit_is_refused_before_anything_is_built(queue, scale, monkeypatch):
    """Fault: too large an allocation fails with a bare error code.
    Guard: tuner/spec/plan.py, tuner/spec/declare/family.py, tuner/runtime/arrays.py.
    """
    monkeypatch.setattr(engine, "describe", lambda h: replace(describe(h), max_mem_alloc_size=512))
    d = tuner.Dispatcher(queue)
    with pytest.raises(tuner.InputError, match=r"max_mem_alloc_size.*512"):
        d.run(scale, x=X)
    assert d._engine.binder.build.cache_info().misses == 0


def test_plans_are_bounded(queue, scale, monkeypatch):
    monkeypatch.setattr(engine, "KEPT_PLANS", 4)
    d = tuner.Dispatcher(queue)
    for n in (*range(1, 10), 1):
        np.testing.assert_array_equal(d.run(scale, x=X[:n]), 2 * X[:n])
    assert d._engine.calls.cache_info().currsize == 4


def test_scratch_is_bounded(queue):
    pool = ScratchPool(queue.context, 1000)
    for sizes in ([900], [100, 800], [800, 100], [5000], [10, 10], [600, 300]):
        lent = pool.lend([Memory(size, 4, (), False) for size in sizes])
        assert all(buffer.size >= size for buffer, size in zip(lent, sizes, strict=True))
        assert pool.bytes <= max(1000, sum(sizes))


def test_a_plan_over_the_scratch_limit_is_not_chosen(queue):
    d = tuner.Dispatcher(queue, scratch_limit=X.nbytes)
    assert (d.run(TWO_STEPS, x=X) == X + 2).all()
    with pytest.raises(tuner.DeviceError, match="no family can run"):
        d.run(TWO_STEPS, x=np.ones(X.size + 1, "f4"))


@pytest.mark.parametrize("scalars", [{"alpha": 1e40}, {"beta": -1e40}, {"alpha": np.float64(4e38)}])
def test_a_scalar_that_would_become_infinite_is_refused(queue, scalars):
    """Fault: a scalar overflows its dtype. Guard: tuner/runtime/bound.py, tuner/spec/plan.py."""
    d, a = tuner.Dispatcher(queue), np.ones((4, 4), "f4")
    with pytest.raises(tuner.InputError, match=f"{next(iter(scalars))} is too large for float32"):
        d.gemm(a, a, a.copy(), **scalars)
    assert (d.gemm(a, a, alpha=np.inf) == np.inf).all()


def test_the_queue_that_produces_an_input_is_flushed(queue, gate):
    """Fault: a call waits for an event whose queue was never flushed.
    Guard: tuner/runtime/ordered_queue.py.
    """
    flushed = Mock(spec=cl.CommandQueue)
    pending = Mock(command_queue=flushed, get_info=gate.get_info)
    x = cla.to_device(queue, X)
    x.events[:] = [pending, gate]
    assert OrderedQueue(queue).prerequisites([x]) == [pending, gate]
    flushed.flush.assert_called_once()
