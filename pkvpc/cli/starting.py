"""A quick start of a short command."""

import gc
import os
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def quick_imports() -> Iterator[None]:
    """What is imported within is never searched for garbage, which would take a third of the time.

    Only a command may do this: in a user's process, their own objects would be passed over too.
    """
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")  # or it reads all packages' lists
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
