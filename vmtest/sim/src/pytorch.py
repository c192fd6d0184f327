"""A PyTorch training loop: DataLoader workers feed the simulated GPU, and ranks meet over gloo."""

import argparse
import multiprocessing
import os
import sys
import tempfile

import torch
import torch.distributed as dist
from torch.utils.data import DataLoader, Dataset

import simgpu


class Samples(Dataset[torch.Tensor]):
    """Samples that each take a fixed CPU time to decode."""

    def __init__(self, load_ms: float) -> None:
        self.load_ms = load_ms

    def __len__(self) -> int:
        return sys.maxsize

    def __getitem__(self, index: int) -> torch.Tensor:
        simgpu.burn(self.load_ms)
        return torch.full((256,), float(index))


def announce_worker(_: int) -> None:
    simgpu.announce("loader", os.getpid())


def train(rank: int, args: argparse.Namespace, store: str) -> None:
    simgpu.announce("launcher", os.getpid())
    gpu = simgpu.GPU()
    steps = simgpu.Steps() if rank == 0 else None
    if args.ranks > 1:
        dist.init_process_group("gloo", init_method=f"file://{store}", rank=rank, world_size=args.ranks)
    loader = DataLoader(
        Samples(args.load_ms),
        num_workers=args.workers,
        multiprocessing_context=args.start_method,
        worker_init_fn=announce_worker,
    )

    for count, batch in enumerate(loader, start=1):
        gpu.launch(args.kernel_ms)
        gpu.synchronize()
        if args.ranks > 1:
            dist.all_reduce(batch)
        if steps:
            steps.done()
            # Batches come from the workers in turn, so by now each has announced itself.
            if count == args.workers:
                steps.ready()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ranks", type=int, choices=(1, 2), default=1)
    parser.add_argument("--workers", type=int, choices=range(1, 9), default=2, help="for each rank")
    parser.add_argument("--start-method", choices=multiprocessing.get_all_start_methods(), default="fork")
    parser.add_argument("--load-ms", type=float, default=20, help="CPU time for a batch")
    parser.add_argument("--kernel-ms", type=float, default=40, help="GPU time for a batch")
    args = parser.parse_args()

    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as folder:
        store = os.path.join(folder, "store")
        # Forked, since importing torch again takes most of a minute under an emulator.
        for rank in range(1, args.ranks):
            multiprocessing.get_context("fork").Process(target=train, args=(rank, args, store)).start()
        train(0, args, store)


if __name__ == "__main__":
    main()
