"""Markdown on standard output, and a line of progress on a terminal's standard error."""

import shutil
import sys
import time


class Progress:
    """Shows the time so far, the section, the item within it, and what is being done."""

    def __init__(self) -> None:
        self.started = time.monotonic()
        self.section = self.item = ""

    def __call__(self, activity: str) -> None:
        minutes, seconds = divmod(int(time.monotonic() - self.started), 60)
        parts = filter(None, [self.section, self.item, activity])
        self._show(f"{minutes}:{seconds:02} {': '.join(parts)}")

    def clear(self) -> None:
        self._show("")

    def _show(self, line: str) -> None:
        if sys.stderr.isatty():
            width = shutil.get_terminal_size().columns - 1
            print(f"\r\033[K{line[:width]}", end="", file=sys.stderr, flush=True)


progress = Progress()


def print_line(line: str) -> None:
    progress.clear()
    print(line, flush=True)


def print_paragraph(text: str) -> None:
    print_line(f"\n{text}")


def print_row(*cells: object) -> None:
    print_line(f"| {' | '.join(map(str, cells))} |")


def print_header(*names: str) -> None:
    print_line("")
    print_row(*names)
    print_line("|---" * len(names) + "|")
