"""Acting as a user whom permissions bind, also when the tests run as root."""

import contextlib
import os
import tempfile
from pathlib import Path

USER = 10001


@contextlib.contextmanager
def forbidden_folder():
    """A folder that this process may read and not write. Import what the test needs first."""
    with tempfile.TemporaryDirectory() as name:
        os.chmod(name, 0o555)
        is_root = os.geteuid() == 0
        if is_root:
            os.seteuid(USER)
        try:
            yield Path(name)
        finally:
            if is_root:
                os.seteuid(0)
