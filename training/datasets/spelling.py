"""Whether class names that were not saved as UTF-8 can be trusted."""

from collections import defaultdict

from training.datasets.folder import Folder
from training.datasets.records import Dataset, DatasetError, Problem

_REMEDY = "or save the file as UTF-8"


def remarks(folder: Folder, dataset: Dataset) -> list[Problem]:
    """Name each encoding that is not UTF-8. A doubt stops the reading only if a class name depends on it."""
    foreign = [name for name in dataset.classes if not name.isascii()]
    if garbled := [name for name in foreign if "\ufffd" in name]:
        raise DatasetError(
            f"The class name {garbled[0]!r} has bytes that are not {folder.choices.encoding or 'UTF-8'}. "
            f"Name its encoding with --encoding, {_REMEDY}."
        )
    files = defaultdict(list)
    for file, encodings in folder.encodings.items():
        files[encodings].append(file)
    problems = []
    for encodings, its_files in files.items():
        if len(encodings) > 1 and foreign:
            _refuse_doubtful(folder, its_files, encodings, foreign)
        others = f", as are {len(its_files) - 1} more files" if len(its_files) > 1 else ""
        remedy = "" if folder.choices.encoding else " If names look wrong, pass --encoding."
        message = f"is read as {encodings[0].replace('_', '-')}, not UTF-8{others}.{remedy}"
        problems.append(Problem("encoding", its_files[0], None, message))
    return problems


def _refuse_doubtful(folder: Folder, files: list[str], encodings: tuple[str, ...], names: list[str]) -> None:
    for file in files:
        text = folder.text(file)
        for name in (name for name in names if name.split()[0] in text):
            written = name.encode(encodings[0], "replace")
            readings = " or ".join(f"{written.decode(other, 'replace')!r} in {other}" for other in encodings)
            raise DatasetError(
                f"{file} is not UTF-8, and its encoding is unclear: a class could be {readings}. "
                f"Choose with {' or '.join(f'--encoding {other}' for other in encodings)}, {_REMEDY}."
            )
