"""The one kind of error that commands show as a message, without a traceback."""

import io
import sys
from collections.abc import Callable
from typing import NoReturn

from model import failures


class UserError(Exception):
    """Something the user can put right. The message names the cause and the remedy."""

    exit_code = 1


def printable(text: str) -> str:
    """Escape control characters, so that a file or class name cannot forge a line or drive a terminal."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def run_command(command: Callable[[], int | None]) -> NoReturn:
    if (started := getattr(sys.modules["__main__"], "__spec__", None)) and sys.argv[0] == started.origin:
        sys.argv[0] = f"python -m {started.name.removesuffix('.__main__')}"  # argparse shows it in usage lines
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a terminal's encoding may lack a name's letters
    try:
        code = command()
    except (UserError, OSError) as error:
        print("error:", "\n".join(map(printable, str(error).split("\n"))), file=sys.stderr)
        failures.report(error)
        code = getattr(error, "exit_code", 1)
    except KeyboardInterrupt:
        code = 130
    sys.exit(code)
