"""Answers each line of {"name", "args"} with the median milliseconds of that baseline, or null.

A baseline is a function in another file of this folder. It makes its inputs and returns the function to time.
The method is that of measure.ts: record enough calls to last a few milliseconds, warm up, and time replays on the device.
"""
import importlib
import json
import math
import pathlib
import statistics
import sys
import time


def replay_ms(torch, graph):
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    start.record()
    graph.replay()
    end.record()
    end.synchronize()
    return start.elapsed_time(end)


def wall_ms(torch, call):
    start = time.perf_counter()
    call()
    torch.cuda.synchronize()
    return 1000 * (time.perf_counter() - start)


def median_ms(torch, call):
    if getattr(call, "by_wall_clock", False):
        return statistics.median([wall_ms(torch, call) for _ in range(7)][2:])

    def record(count):
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            for _ in range(count):
                call()
        replay_ms(torch, graph)
        return graph

    call()
    torch.cuda.synchronize()
    count = min(200, math.ceil(4 / max(replay_ms(torch, record(1)), 1e-3)))
    graph = record(count)
    return statistics.median([replay_ms(torch, graph) for _ in range(14)][3:]) / count


def main():
    try:
        import torch
        torch.cuda.init()
    except (ImportError, RuntimeError, AssertionError):
        return
    torch.backends.cuda.matmul.allow_tf32 = False
    here = pathlib.Path(__file__)
    modules = [importlib.import_module(path.stem) for path in sorted(here.parent.glob("*.py")) if path != here]
    for line in sys.stdin:
        request = json.loads(line)
        try:
            make = next(getattr(module, request["name"]) for module in modules if hasattr(module, request["name"]))
            answer = median_ms(torch, make(**request["args"]))
        except Exception as error:
            print(f"baseline {request['name']}: {error!r}", file=sys.stderr)
            answer = None
        torch.cuda.empty_cache()
        print(json.dumps(answer), flush=True)


main()
