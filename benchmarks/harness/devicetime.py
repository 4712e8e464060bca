"""Time on the device alone, for calls that are shorter than Python takes to make them."""

import statistics
from collections.abc import Callable

_CALLS = 20


def torch_device_time(call: Callable[[], object]) -> float:
    """Return the seconds per call when calls are replayed from a CUDA graph."""
    import torch

    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for _ in range(_CALLS):
            call()
    times = []
    for _ in range(5):
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        start.record()
        graph.replay()
        end.record()
        end.synchronize()
        times.append(start.elapsed_time(end) / 1e3 / _CALLS)
    return statistics.median(times)
