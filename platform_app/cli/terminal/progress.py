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

STDOUT = 1
STDERR = 2

_lock = threading.Lock()
# A terminal can show only one live display, so all open steps share `_display`. `_lock` guards it.
_display: Progress | None = None


@contextlib.contextmanager
def step(description: str, unit: str = "", total: Callable[[], int] | None = None) -> Iterator[Advance]:
    """Shows the description with a spinner until the block ends, and yields a function to report progress.

    With a `unit`, the display also shows the sum of the amounts passed to that function. `total` computes the
    expected sum, and is called only on a terminal. Whole lines that are printed meanwhile appear above the
    display. Steps may nest, and any thread may open one. Do not prompt the user inside a step, because the
    display would draw over the prompt.
    """
    global _display
    if not _on_terminal():
        yield lambda _: None
        return
    size = total() if total else None
    with _lock:
        _display = _display or _new_display()
        display = _display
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
    """Returns whether stderr is a terminal on which progress can be drawn.

    rich's own check is not used, because it takes a pipe for a terminal when FORCE_COLOR is set.
    """
    if not os.isatty(STDERR) or os.environ.get("TERM") == "dumb":
        return False
    # If stdout is piped, the next program, such as `less` or `tee`, writes to the same terminal, and its
    # output would be mixed up with the display.
    mode = os.fstat(STDOUT).st_mode
    return not (stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode))


def _new_display() -> Progress:
    return Progress(
        SpinnerColumn(),
        TextColumn("{task.description}", markup=False),
        _AmountColumn(),
        TimeElapsedColumn(),
        console=Console(stderr=True, soft_wrap=True, markup=False, highlight=False, emoji=False),
        transient=True,
        redirect_stdout=os.isatty(STDOUT),
    )


class _AmountColumn(ProgressColumn):
    def render(self, task: Task) -> Text:
        if not (unit := task.fields["unit"]):
            return Text()
        amounts = [int(each) for each in (task.completed, task.total) if each is not None]
        if unit == BYTES:
            return Text(" of ".join(map(filesize.decimal, amounts)))
        return Text(" of ".join(f"{each:,}" for each in amounts) + f" {unit}")
