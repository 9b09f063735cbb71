"""Prints the agents' decisions, which it reads from their logs."""

import time

from etcd_agent.runtime.control.decision import Action


class Narrator:
    """Prints the agents' new log lines as sentences. Lines logged before its creation are skipped."""

    def __init__(self, scheduler):
        self._scheduler = scheduler
        self._lines_read, self._last_sentence = {}, {}
        self._news()

    def say_what_is_new(self):
        for _, task, sentence in sorted(self._news(), key=lambda each: each[0]):
            say(task, sentence)

    def _news(self):
        news = []
        for task in list(self._scheduler.tasks.values()):
            lines = task.lines()
            for line in lines[self._lines_read.get(task, 0) :]:
                # Skip repeats, because an agent logs an unchanged decision again every minute.
                if (sentence := _sentence(line)) not in (None, self._last_sentence.get(task)):
                    self._last_sentence[task] = sentence
                    news.append((line["time"], task, sentence))
            self._lines_read[task] = len(lines)
        return news


def say(task, sentence):
    # Write the text and its newline together, so that lines from several threads cannot interleave.
    print(f"{time.strftime('%T')}  {task.address}  {sentence}\n", end="")


def _sentence(line):
    match line:
        case {"event": "started", "zone": zone}:
            return f"a new task starts in {zone}"
        case {"event": "decision", "action": action, "reason": reason} if action != Action.WAIT:
            return f"{Action(action).name.lower().replace('_', ' ')}: {reason}"
        case {"event": "generation begun", "number": number, "continues": {"revision": revision}}:
            return f"generation {number} begins with the data of revision {revision}"
        case {"event": "giving up", "cause": cause}:
            return f"giving up: {cause}"
    return None
