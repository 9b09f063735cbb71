"""A model of tasks, Raft clusters and the record, in which the real decision function runs.

An agent is a generator that yields wherever the real one could be paused or killed. Each part of an
observation is gathered at a different moment, and the record and the roster may be stale or unknown.
"""

from dataclasses import dataclass, field

from etcd_agent.runtime.control.decision import Action
from etcd_agent.runtime.etcd.client import Member
from etcd_agent.runtime.member.observation import Observation
from etcd_agent.runtime.roster.interface import Verdicts
from etcd_agent.runtime.vault.record import Entry, Generation, Record


@dataclass(eq=False)
class Raft:
    generation: int
    learners: dict
    """For each member's address, whether it is a learner."""
    leader: str | None = None

    def members(self):
        return tuple(Member(0, address, learner) for address, learner in self.learners.items())


@dataclass
class Task:
    address: str
    raft: Raft | None = None
    view: tuple = ()
    running: bool = False
    retired: bool = False
    stopping_for: float | None = None
    cut_off: bool = False
    dead: bool = False
    steps: object = field(default=None, repr=False)


class World:
    def __init__(self, decide, random, size):
        self.decide, self.random, self.size = decide, random, size
        self.records = [Record()]
        self.tasks = {}
        self.stormy = True
        self.started_empty = 0

    def alive(self):
        return [task for task in self.tasks.values() if not task.dead]

    def step(self):
        random, alive = self.random, self.alive()
        if len(alive) < self.size + (self.stormy and random.random() < 0.01):
            task = Task(f"t{len(self.tasks):03}")
            task.steps = self._agent(task)
            self.tasks[task.address] = task
            return
        task, roll = random.choice(alive), random.random() if self.stormy else 1
        if roll < 0.004:
            task.dead, task.running = True, False
        elif roll < 0.007:
            task.stopping_for = 0
        elif roll < 0.012:
            task.cut_off = not task.cut_off
        elif roll < 0.014:
            task.running = False
        else:
            next(task.steps, None)
        self._elect()
        self._check()

    def calm(self):
        self.stormy = False
        for task in self.tasks.values():
            task.cut_off = False

    def _check(self):
        generations = {task.raft.generation for task in self.tasks.values() if task.running}
        assert len(generations) <= 1, f"etcd is running in generations {generations}"
        assert self.started_empty <= 1, "a cluster that had run started empty"

    def _elect(self):
        for raft in {task.raft for task in self.alive() if task.raft}:
            connected = [t for t in self.alive() if t.raft is raft and t.running and not t.cut_off]
            voters = [address for address, learner in raft.learners.items() if not learner]
            able = [task.address for task in connected if task.address in voters]
            if len(voters) == 1 and self.tasks[voters[0]].running and self.tasks[voters[0]].raft is raft:
                able = voters
            if 2 * len(able) <= len(voters):
                raft.leader = None
                continue
            raft.leader = raft.leader if raft.leader in able else self.random.choice(able)
            for task in connected:
                task.view = raft.members()
                task.running = task.address in raft.learners

    def _chance(self, probability):
        return self.stormy and self.random.random() < probability

    def _reaches(self, task, other):
        return other.running and (task is other or not (task.cut_off or other.cut_off))

    def _agent(self, task):
        while not task.dead:
            record = self.random.choice(self.records[-4:]) if self._chance(0.15) else self.records[-1]
            record = None if self._chance(0.05) else record
            yield
            known = {task.address, *(record.members if record else ()), *(each.address for each in task.view)}
            peers = [self.tasks[address] for address in sorted(known)]
            answering = [peer for peer in peers if self._reaches(task, peer) and not self._chance(0.05)]
            leader = next((peer for peer in answering if peer.raft.leader == peer.address), None)
            view = leader.raft.members() if leader else task.view if task in answering else ()
            yield
            gone = frozenset(each.address for each in peers if each.dead and not self._chance(0.3))
            seen = Observation(
                me=task.address,
                version="3.5.33",
                wanted=self.size,
                stopping_for=task.stopping_for,
                disk_generation=task.raft and task.raft.generation,
                retired=task.retired,
                running=task.running,
                answering=frozenset(peer.address for peer in answering),
                leader=leader and leader.address,
                leading_for=60,
                members=view,
                record=record,
                verdicts=None if self._chance(0.1) else Verdicts(gone),
            )
            yield
            yield from self._act(task, self.decide(seen), seen, leader)
            if task.stopping_for is not None:
                task.stopping_for += 3

    def _write(self, read, record):
        """Whether the writer knows that it succeeded."""
        if read is not self.records[-1]:
            return False
        self.records.append(record.replace(serial=read.serial + 1))
        return not self._chance(0.1)

    def _act(self, task, decision, seen, leader):
        me, record = task.address, seen.record
        entry = Entry(name=me, ref=me, zone="", version="3.5.33", entered_at=len(self.records))

        def led():
            return leader and self._reaches(task, leader) and leader.raft.leader and leader.raft

        def remove(address):
            if (raft := led()) and address != raft.leader:
                raft.learners.pop(address, None)
                return True
            return False

        match decision.action:
            case Action.BOOTSTRAP if self._write(record, record.with_next_generation(me, entry)):
                yield
                begun = Generation(number=record.generation + 1, began_at=0, start=1, reason="")
                self.started_empty += not record.history
                if self._write(self.records[-1], self.records[-1].replace(history=(*record.history, begun))):
                    yield
                    task.raft, task.running = Raft(begun.number, {me: False}), True
                    task.view = task.raft.members()
            case Action.JOIN if self._write(record, record.with_member(me, entry)):
                yield
                if (raft := led()) and not any(raft.learners.values()):
                    raft.learners[me] = True
                    yield
                    task.raft, task.running, task.view = raft, True, raft.members()
            case Action.PROMOTE if (raft := led()) and me in raft.learners and task.running:
                raft.learners[me] = False
            case Action.EVICT if self._write(record, record.without_member(decision.target)):
                target = self.tasks[decision.target]
                assert not target.running, f"{decision.target} was evicted while it ran"
                yield
                remove(decision.target)
            case Action.RELEASE:
                self._write(record, record.with_stopped(me))
            case Action.RESTART:
                task.running = True
            case Action.HAND_OVER if task.raft.leader == me:
                task.raft.leader = decision.target
            case Action.LEAVE if remove(me):
                yield
                task.raft, task.running, task.view = None, False, ()
            case Action.DISCARD:
                task.raft, task.running, task.retired, task.view = None, False, False, ()
            case Action.RETIRE:
                task.retired, task.running = True, False
            case Action.SAVE if self._write(self.records[-1], self.records[-1].with_stopped(me)):
                yield
                task.raft, task.retired, task.view = None, False, ()
            case Action.EXIT:
                task.dead, task.running = True, False
