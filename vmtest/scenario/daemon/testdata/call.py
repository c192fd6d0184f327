"""call.py LIBRARY FUNCTION...: call each function with zeros for arguments, until killed."""
import ctypes
import sys
import time

library = ctypes.CDLL(sys.argv[1])
zeros = [ctypes.c_void_p()] * 12
while True:
    for name in sys.argv[2:]:
        library[name](*zeros)
    time.sleep(0.02)
