"""Makes a seeded run of changes in a new folder, and prints each outcome and what is left."""

import fcntl
import os
import random
import stat
import subprocess

os.mkdir("changes")
os.chdir("changes")
os.umask(0o003)
here = os.open(".", os.O_RDONLY)
pick = random.Random(7).choice
NAMES = ["a", "b", "c", "a/", "a/b", "b/c", "a/../c", "c/.", "é \n"]
OPEN_FLAGS = [0, os.O_CREAT, os.O_CREAT | os.O_EXCL, os.O_CREAT | os.O_NOFOLLOW, os.O_TRUNC, os.O_CREAT | os.O_APPEND]


def write(name, folder):
    handle = os.open(name, pick([os.O_WRONLY, os.O_RDWR]) | pick(OPEN_FLAGS), 0o777, dir_fd=folder)
    os.write(handle, b"text")
    flags = fcntl.fcntl(handle, fcntl.F_GETFL) & (os.O_ACCMODE | os.O_APPEND | os.O_NONBLOCK)
    is_inherited = os.get_inheritable(handle)
    os.close(handle)
    return flags, is_inherited


CHANGES = [
    write,
    write,
    lambda name, folder: os.mkdir(name, dir_fd=folder),
    lambda name, folder: os.symlink(pick(["a", "b", "c", "a/b"]), name, dir_fd=folder),
    lambda name, folder: os.link(pick(NAMES).rstrip("/"), name, dst_dir_fd=folder, follow_symlinks=pick([True, False])),
    lambda name, folder: os.rename(pick(NAMES), name, dst_dir_fd=folder),
    lambda name, folder: os.unlink(name, dir_fd=folder),
    lambda name, folder: os.rmdir(name, dir_fd=folder),
    lambda name, _: os.truncate(name.rstrip("/"), 2),
]


def describe(path):
    status = os.lstat(path)
    return path, oct(status.st_mode), (status.st_size, status.st_nlink) if stat.S_ISREG(status.st_mode) else None


for step in range(3000):
    change, name = pick(range(len(CHANGES))), pick(NAMES)
    try:
        print(step, change, repr(name), CHANGES[change](name, pick([None, here])))
    except OSError as error:
        print(step, change, repr(name), repr(error.filename), error.strerror)
    if step % 50 == 49:
        paths = [os.path.join(folder, name) for folder, folders, files in os.walk(".") for name in folders + files]
        print(list(map(describe, sorted(paths))))
        subprocess.run("rm -r -- *", shell=True, capture_output=True)

SHELL = """
printf '#!/bin/sh\\necho ran' > run; chmod +x run; ./run
echo gone > /dev/null; echo piped > /dev/stdout | cat; { echo filed > /dev/stdout; } > out; cat out
mkfifo pipe; stat -c %F pipe
"""
print(subprocess.run(["bash", "-c", SHELL], capture_output=True, text=True))
