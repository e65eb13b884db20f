"""What `Forked` commands start with."""

import os
import tempfile
from importlib import import_module

from model import runtime

runtime.prepare()
# Most runs have the same step, and compiling it is a quarter of their time.
_programs = tempfile.TemporaryDirectory()
os.environ["TF_XLA_FLAGS"] = f"--tf_xla_persistent_cache_directory='{_programs.name}'"
for _name in ("tensorflow", "keras", "matplotlib.figure"):
    import_module(_name)
