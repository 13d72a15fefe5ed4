"""Settings of the whole process, which a program may change and a library may not."""

import atexit
import gc
import io
import os
import signal
import socket
import sys
import threading
import warnings
from contextlib import suppress

import platformdirs

INTERRUPTED = 130
SHOW_CURSOR = "\x1b[?25h"


def prepare() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # for labels that a terminal lacks
    # Importing JAX makes many lasting objects, which are not worth scanning again and again.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    _cache_compiled_code()
    _stop_on_interrupt()


def _cache_compiled_code() -> None:
    """JAX reads these variables when it is imported. The user's own values come first."""
    with suppress(OSError):
        folder = platformdirs.user_cache_dir("jaxenc", appauthor=False, ensure_exists=True)
        os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", folder)
        os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
    warnings.filterwarnings("ignore", "Error (reading|writing) persistent compilation cache")


def _stop_on_interrupt() -> None:
    """Python sees Ctrl-C only between calls into XLA, which can take seconds; a thread need not.

    Nothing needs tidying first: a study's files are written atomically.
    """
    if signal.getsignal(signal.SIGINT) is signal.SIG_IGN:
        return
    receiver, sender = socket.socketpair()
    sender.setblocking(False)
    signal.signal(signal.SIGINT, lambda *_: None)
    signal.set_wakeup_fd(sender.detach())

    def watch() -> None:
        while receiver.recv(1)[0] != signal.SIGINT:
            pass
        with suppress(OSError):
            os.write(2, f"{SHOW_CURSOR * os.isatty(2)}\nInterrupted.\n".encode())
        os._exit(INTERRUPTED)

    threading.Thread(target=watch, daemon=True).start()
