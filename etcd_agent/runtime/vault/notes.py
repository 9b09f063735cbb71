"""The notes that agents publish while they wait or fail, so that `status` can say why without a leader."""

import contextlib
import time
from typing import Literal

from etcd_agent.runtime.errors import Corrupt
from etcd_agent.runtime.names import NOTES
from etcd_agent.runtime.vault.bucket import Vault
from etcd_agent.runtime.vault.objects import Missing
from etcd_agent.runtime.vault.parsing import LaterFormat, parse
from etcd_agent.runtime.vault.record import StoredModel
from etcd_agent.runtime.vault.status import STALE_SECONDS, Seconds


class Note(StoredModel):
    """One agent's latest decision and failures."""

    format: Literal[1] = 1
    written_at: Seconds
    name: str
    address: str
    zone: str
    action: str
    reason: str
    failures: dict[str, str]
    """The error of each of the agent's activities that is failing, by the activity's name."""
    sees_leader: bool
    stopping: bool = False
    """Whether the agent has been told to stop, in which case this may be its last note."""
    killed_for_memory_at: Seconds | None = None
    """When the kernel's OOM killer last ended one of the member's processes. None unless that was recent."""


def note_key(address: str) -> str:
    return f"{NOTES}{address}.json"


def read_notes(vault: Vault) -> list[Note]:
    """Returns the notes that running agents have refreshed recently. Skips notes that cannot be read."""
    notes = []
    for key in vault.keys(NOTES):
        with contextlib.suppress(Missing, Corrupt, LaterFormat):
            notes.append(parse(Note, vault.get(key), key))
    return [note for note in notes if time.time() - note.written_at < STALE_SECONDS]


def delete_stale_notes(vault: Vault) -> None:
    """Deletes the notes that stopped agents have left behind.

    If a running agent's note is deleted by mistake, that agent writes it again within seconds.
    """
    keys = set(vault.keys(NOTES))
    vault.delete(keys - {note_key(note.address) for note in read_notes(vault)})
