"""A launcher fed by unnamed multiprocessing workers: a DataLoader's shape, without the slow import."""

import argparse
import itertools
import multiprocessing
import os
from multiprocessing.queues import Queue

import simgpu

WORKERS = 2
IN_FLIGHT = 4


def load(requests: "Queue[int]", batches: "Queue[int]", ms: float) -> None:
    simgpu.announce("loader", os.getpid())
    while True:
        index = requests.get()
        simgpu.burn(ms)
        batches.put(index)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--start-method", choices=multiprocessing.get_all_start_methods(), default="fork")
    parser.add_argument("--load-ms", type=float, default=24, help="CPU time for a batch")
    parser.add_argument("--kernel-ms", type=float, default=20, help="GPU time for a batch")
    args = parser.parse_args()

    simgpu.announce("launcher", os.getpid())
    gpu, steps = simgpu.GPU(), simgpu.Steps()
    context = multiprocessing.get_context(args.start_method)
    batches: "Queue[int]" = context.Queue()
    requests: "list[Queue[int]]" = [context.Queue() for _ in range(WORKERS)]
    for queue in requests:
        worker = context.Process(  # type: ignore[attr-defined]
            target=load, args=(queue, batches, args.load_ms), daemon=True
        )
        worker.start()

    for index in range(IN_FLIGHT):
        requests[index % WORKERS].put(index)
    silent = set(range(WORKERS))
    for index in itertools.count(IN_FLIGHT):
        source = batches.get() % WORKERS
        requests[index % WORKERS].put(index)
        gpu.launch(args.kernel_ms)
        gpu.synchronize()
        steps.done()
        if source in silent:
            silent.remove(source)
            if not silent:
                steps.ready()


if __name__ == "__main__":
    main()
