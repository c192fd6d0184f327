"""Real PyTorch with a DataLoader, on the simulated GPU.

Importing torch takes most of a minute under an emulator, so each job is a fork. SIGUSR1 replaces
the job with one that has the fault named in a file.
"""

import gc
import io
import os
import signal
import sys
import threading
import time

import torch
from torch.utils.data import DataLoader, Dataset

import simgpu


class Samples(Dataset):
    def __init__(self, load_ms, size):
        self.load_ms, self.size = load_ms, size

    def __len__(self):
        return self.size

    def __getitem__(self, index):
        simgpu.burn(self.load_ms)
        return torch.full((16,), float(index % 7))


def keep_checkpoints(model):
    history = {str(step): [float(step)] * 20 for step in range(20000)}
    while True:
        torch.save({"model": model.state_dict(), "history": history}, io.BytesIO())


def train(fault):
    gpu, model = simgpu.GPU(), torch.nn.Linear(16, 1)
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-4)
    loader = DataLoader(
        Samples(500 if fault == "slow-samples" else 2, 8 if fault == "short-epochs" else 10**9),
        num_workers=1,
        worker_init_fn=lambda _: simgpu.burn(1500 if fault == "short-epochs" else 0),
    )
    if fault == "checkpoints":
        threading.Thread(target=keep_checkpoints, args=(model,), daemon=True).start()
    gc.freeze()
    heap = [[] for _ in range(400000 if fault == "collections" else 0)]
    due, step = time.monotonic() + 5, 0
    while True:
        for batch in loader:
            for _ in range(8 if fault == "small-kernels" else 1):
                gpu.launch(0.1 if fault == "small-kernels" else 120)
                optimizer.zero_grad()
                model(batch).square().sum().backward()
                optimizer.step()
            gpu.synchronize()
            if heap and time.monotonic() > due:
                # One collection takes as long as the host makes it, which can be too short for a stall.
                began = time.monotonic()
                while time.monotonic() < began + 0.4:
                    gc.collect()
                due = began + 3
            if (step := step + 1) == 3:
                print("job", fault, os.getpid(), flush=True)


torch.set_num_threads(1)
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
print("imported", flush=True)
while signal.sigwait([signal.SIGUSR1]):
    if os.fork() == 0:
        os.setpgid(0, 0)
        with open(sys.argv[1]) as cue:
            train(cue.read())
