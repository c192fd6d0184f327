"""map.py FILE...: map the start of each file as code, as a dynamic linker would, and wait."""
import mmap
import os
import signal
import sys

kept = []
for path in sys.argv[1:]:
    fd = os.open(path, os.O_RDONLY)
    size = min(os.fstat(fd).st_size, mmap.PAGESIZE)
    kept.append(mmap.mmap(fd, size, mmap.MAP_PRIVATE, mmap.PROT_READ | mmap.PROT_EXEC))
signal.pause()
