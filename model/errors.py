"""The errors that commands show as a message, and the exit statuses that say whether to try again."""

import errno
import io
import os
import socket
import sys
import traceback
from collections.abc import Callable
from typing import NoReturn

from model import failures

CRASHED = os.EX_SOFTWARE  # 70: an error that nothing here foresaw
_PASSING = {
    *(errno.EIO, errno.ESTALE, errno.ENOMEM, errno.ETIMEDOUT),
    *(errno.ECONNREFUSED, errno.ECONNRESET, errno.ECONNABORTED, errno.ENOTCONN),
    *(errno.ENETDOWN, errno.ENETUNREACH, errno.EHOSTDOWN, errno.EHOSTUNREACH),
    socket.EAI_AGAIN,
}


class UserError(Exception):
    """Something that you can put right, such as a damaged image or a wrong argument. The message says how.

    Example:
        >>> try:
        ...     predictor("upload.jpg")
        ... except UserError as error:
        ...     print(error)
    """

    exit_code = 1


class TemporaryError(UserError):
    """Nobody's mistake: the same command may succeed when it is started again."""

    exit_code = os.EX_TEMPFAIL  # 75


class LostWorkerError(TemporaryError):
    """Another process of the same training has gone."""


def exit_status(error: UserError | OSError) -> int:
    """An error is temporary if it says so, or was raised `from` a failing disk, a failing network or one that is."""
    status = error.exit_code if isinstance(error, UserError) else UserError.exit_code
    cause: BaseException | None = error
    while cause and status == UserError.exit_code:
        if isinstance(cause, TemporaryError | TimeoutError) or (isinstance(cause, OSError) and cause.errno in _PASSING):
            return TemporaryError.exit_code
        cause = cause.__cause__ or (None if cause.__suppress_context__ else cause.__context__)
    return status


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
        code = exit_status(error)
    except KeyboardInterrupt:
        code = 130
    except Exception:
        traceback.print_exc()
        code = CRASHED  # Python's own 1 would pass for a user's mistake
    sys.exit(code)
