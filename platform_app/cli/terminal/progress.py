"""Shows what a slow command is doing, on a terminal only."""

import contextlib
import functools
import os
import stat
import threading
from collections.abc import Callable, Iterator

from rich import filesize
from rich.console import Console
from rich.progress import Progress, ProgressColumn, SpinnerColumn, Task, TextColumn, TimeElapsedColumn
from rich.text import Text

from etcd_agent.runtime.vault.objects import BYTES, Advance

_lock = threading.Lock()
# A terminal has room for one display, so all open steps share it. Guarded by `_lock`.
_display: Progress | None = None


@contextlib.contextmanager
def step(description: str, unit: str = "", total: Callable[[], int] | None = None) -> Iterator[Advance]:
    """Shows the description until the block ends. Whole lines that are printed meanwhile appear above it.

    With a `unit`, it also shows the sum of what the yielded function was given. `total` is called only
    on a terminal. Steps may nest, and any thread may open one. Ask no question inside a step.
    """
    global _display
    if not _on_terminal():
        yield lambda _: None
        return
    size = total() if total else None
    with _lock:
        display = _display = _display or _new_display()
        task = display.add_task(description, total=size, unit=unit)
        display.start()
    try:
        yield functools.partial(display.advance, task)
    finally:
        with _lock:
            if display.task_ids == [task]:
                display.stop()
                _display = None
            else:
                display.remove_task(task)


def _on_terminal() -> bool:
    """rich would take a pipe for a terminal under FORCE_COLOR, so it is not asked."""
    if not os.isatty(2) or os.environ.get("TERM") == "dumb":
        return False
    # The program after a pipe, such as `less` or `tee`, writes to the same terminal.
    mode = os.fstat(1).st_mode
    return not (stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode))


def _new_display() -> Progress:
    return Progress(
        SpinnerColumn(),
        TextColumn("{task.description}", markup=False),
        _AmountColumn(),
        TimeElapsedColumn(),
        console=Console(stderr=True, soft_wrap=True, markup=False, highlight=False, emoji=False),
        transient=True,
        redirect_stdout=os.isatty(1),
    )


class _AmountColumn(ProgressColumn):
    def render(self, task: Task) -> Text:
        if not (unit := task.fields["unit"]):
            return Text()
        amounts = [int(each) for each in (task.completed, task.total) if each is not None]
        if unit == BYTES:
            return Text(" of ".join(map(filesize.decimal, amounts)))
        return Text(" of ".join(f"{each:,}" for each in amounts) + f" {unit}")
