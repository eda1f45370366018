"""Lets all the games of a process run one copy of NetHack's machine code.

NetHack keeps its state in global variables, so NLE loads a separate copy of the library for each
game. Those copies push one another out of the processor's cache, which slows every step. Mapping
the same file over each copy's read-only pages changes no byte that a game can see, and the cache
then holds them once.
"""

import ctypes
import functools
import mmap
import os
import sys
from pathlib import Path
from typing import Any, NamedTuple

from nle import nethack

_MAP_FIXED = 0x10
_PROTECTIONS = {"r-xp": mmap.PROT_READ | mmap.PROT_EXEC, "r--p": mmap.PROT_READ}


class Region(NamedTuple):
    """Pages of this process that show a part of a file."""

    start: int
    size: int
    permissions: str
    offset: int


def share_code(game: Any) -> None:
    """Call this after each reset of an ``nle.nethack.Nethack``, which loads its copy afresh.

    It takes as long as about a hundred steps, so it does not pay in MiniHack's short games.
    """
    if sys.platform != "linux":
        return
    descriptor, contents, map_pages = _original()
    for start, size, permissions, offset in regions_of(game.dlpath):
        # The loader has written addresses into some read-only pages, and those must stay.
        is_original = contents[offset : offset + size] == ctypes.string_at(start, size)
        if permissions in _PROTECTIONS and is_original:
            flags = mmap.MAP_PRIVATE | _MAP_FIXED
            if (
                map_pages(start, size, _PROTECTIONS[permissions], flags, descriptor, offset)
                != start
            ):
                raise OSError(ctypes.get_errno(), "NetHack's code could not be mapped")


def regions_of(path: str) -> list[Region]:
    """Return the readable regions in which this process maps a file."""
    file = os.stat(path)
    identity = f" {os.major(file.st_dev):02x}:{os.minor(file.st_dev):02x} {file.st_ino} "
    regions = []
    for line in os.fsdecode(Path("/proc/self/maps").read_bytes()).splitlines():
        if identity in line:
            addresses, permissions, offset, *_ = line.split()
            start, end = (int(address, 16) for address in addresses.split("-"))
            if permissions.startswith("r"):
                regions.append(Region(start, end - start, permissions, int(offset, 16)))
    return regions


@functools.cache
def _original() -> tuple[int, mmap.mmap, Any]:
    """Return the installed library, open and mapped, and C's ``mmap``, which takes an address."""
    descriptor = os.open(nethack.nethack.DLPATH, os.O_RDONLY)
    map_pages = ctypes.CDLL(None, use_errno=True).mmap
    map_pages.restype = ctypes.c_void_p
    map_pages.argtypes = [ctypes.c_void_p, ctypes.c_size_t, *[ctypes.c_int] * 3, ctypes.c_long]
    return descriptor, mmap.mmap(descriptor, 0, prot=mmap.PROT_READ), map_pages
