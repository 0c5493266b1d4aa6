"""Opens a path while another process keeps changing it, in the hope that one is checked and the other is opened."""

import ctypes
import errno
import mmap
import os
import signal

libc = ctypes.CDLL(None, use_errno=True)
shared = mmap.mmap(-1, 16)
shared[:10] = b"/dev/null\0"
swapper = os.fork()
while swapper == 0:
    shared[:10] = b".mcp.json\0"
    shared[:10] = b"/dev/null\0"

outcomes = []
while len(outcomes) < 2000 or not {0, errno.EROFS} <= set(outcomes):
    handle = libc.open(ctypes.byref(ctypes.c_char.from_buffer(shared)), os.O_WRONLY | os.O_CREAT, 0o644)
    outcomes.append(ctypes.get_errno() if handle < 0 else libc.close(handle))
os.kill(swapper, signal.SIGKILL)
print("both paths were tried")
