"""A simulation of tasks or nodes, Raft clusters and the record, in which the real decision function runs.

Each agent is a generator that yields wherever the real agent could be paused or killed. The parts of an
observation are gathered at different moments, and the record and the roster may be stale or unknown. A
restarted etcd lists past members while it replays its log, and serves only once it has a quorum.
"""

from dataclasses import dataclass, field

from etcd_agent.runtime.control.decision import IRREVERSIBLE, Action, confirmed
from etcd_agent.runtime.etcd.client import Member
from etcd_agent.runtime.member.observation import Observation
from etcd_agent.runtime.roster.interface import Verdicts
from etcd_agent.runtime.roster.kubernetes import Node, seats
from etcd_agent.runtime.vault.record import Entry, Generation, Record, Restore

PASS_SECONDS = 3
REPLAY_PASSES = 4


@dataclass(eq=False)
class Raft:
    generation: int
    learners: dict
    """For each member's address, whether it is a learner."""
    leader: str | None = None
    past: list = field(default_factory=list)
    """Every member list that this cluster has had."""

    def members(self):
        return tuple(Member(0, address, learner) for address, learner in self.learners.items())


@dataclass
class Task:
    address: str
    raft: Raft | None = None
    view: tuple = ()
    running: bool = False
    hung: bool = False
    port_closed: bool = False
    bad_disk: bool = False
    killed: bool = False
    crashes: int = 0
    failures: int = 0
    replaying: int = 0
    """The number of further observations for which etcd is still replaying its log."""
    ready: bool = False
    """Whether etcd has seen a leader since it started."""
    seen_members: tuple = ()
    members_for: float = 0
    retired: bool = False
    stopping_for: float | None = None
    cut_off: bool = False
    cordoned: bool = False
    dead: bool = False
    crl_number: int = 0
    started_with: int = 0
    outdated_for: float | None = None
    last_record: Record = field(default_factory=Record, repr=False)
    steps: object = field(default=None, repr=False)

    @property
    def working(self):
        return self.running and not self.hung

    def has_quorum(self, connected):
        voters = {member.address for member in self.view if not member.learner}
        return 2 * sum(task.address in voters for task in connected) > len(voters)

    def start(self):
        self.running, self.started_with, self.outdated_for = not self.bad_disk, self.crl_number, None
        self.ready = self.killed = False

    def revoke(self, record):
        if record and record.crl_number > self.crl_number:
            self.crl_number = record.crl_number
            self.outdated_for = self.outdated_for or (0 if self.running else None)

    def stop(self):
        self.running = self.hung = False

    def discard(self):
        self.stop()
        self.raft, self.view, self.crashes, self.failures, self.replaying = None, (), 0, 0, 0
        self.retired = self.bad_disk = self.port_closed = False


class World:
    def __init__(self, decide, random, size, nodes):
        """`nodes` selects Kubernetes, where a stopped pod returns and a node can lack a seat."""
        self.decide, self.random, self.size, self.nodes = decide, random, size, nodes
        self.records = [Record()]
        self.tasks = {}
        self.stormy = True
        self.started_empty = 0
        self.actions = set()

    def alive(self):
        return [task for task in self.tasks.values() if not task.dead]

    def step(self):
        random, alive = self.random, self.alive()
        spare = self.stormy and random.random() < 0.01 and not (self.nodes and len(alive) > self.size + 1)
        if sum(not task.cordoned for task in alive) < self.size + spare:
            task = Task(f"t{len(self.tasks):03}")
            task.steps = self._agent(task)
            self.tasks[task.address] = task
            return
        task = random.choice(alive)
        if self._chance(0.02):
            self._disturb(task)
        else:
            next(task.steps, None)
        self._elect()
        self._check()

    def _disturb(self, task):
        record = self.records[-1]
        weights = {"kill": 8, "stop": 6, "cut": 10, "crash": 4, "hang": 3, "rot": 2, "pause": 2, "restore": 1}
        weights |= {"crash_all": 2, "revoke": 1, "cordon": 4 * self.nodes}
        match self.random.choices(list(weights), weights.values())[0]:
            case "kill":
                task.dead = True
                task.stop()
            case "stop":
                task.stopping_for = task.stopping_for or 0
            case "cut":
                task.cut_off = not task.cut_off
            case "crash":
                task.stop()
                task.killed = True
            case "crash_all":
                for each in self.alive():
                    each.stop()
                    each.killed = True
            case "hang":
                task.hung = task.running
            case "rot":
                task.bad_disk = task.raft is not None
                task.stop()
            case "cordon":
                task.cordoned = True
            case "pause" if record.history:
                self._write(record, record.replace(paused=not record.paused))
            case "revoke" if record.history:
                self._write(record, record.replace(crl_number=record.crl_number + 1))
            case "restore" if record.history and not record.restore:
                self._write(record, record.replace(restore=Restore(id=str(record.serial))))

    def calm(self):
        self.stormy = False
        self._write(self.records[-1], self.records[-1].replace(paused=False))
        for task in self.tasks.values():
            task.cut_off = False

    def whole(self):
        """Returns whether the cluster has healed: it has a leader, and exactly the right tasks are voters."""
        tasks = [task for task in self.alive() if task.address not in self._surplus(self.records[-1])]
        raft = tasks and tasks[0].raft
        serving = (
            all(task.working and not task.port_closed for task in tasks) and not self.records[-1].restore
        )
        voters = dict.fromkeys((task.address for task in tasks), False)
        cut = all(task.started_with == self.records[-1].crl_number for task in tasks)
        return raft and raft.leader and raft.learners == voters and serving and cut

    def _check(self):
        generations = {task.raft.generation for task in self.tasks.values() if task.running}
        assert len(generations) <= 1, f"etcd is running in generations {generations}"
        assert self.started_empty <= 1, "a cluster that had run started empty"
        for address, entry in self.records[-1].members.items():
            task = self.tasks[address]
            assert not task.running or task.started_with >= entry.crl_number, (
                "it claims a revocation too soon"
            )

    def _elect(self):
        for raft in sorted(
            {task.raft for task in self.alive() if task.raft}, key=lambda each: each.generation
        ):
            if raft.members() not in raft.past:
                raft.past.append(raft.members())
            working = [t for t in self.alive() if t.raft is raft and t.working and not t.replaying]
            connected = [task for task in working if not task.cut_off]
            voters = [address for address, learner in raft.learners.items() if not learner]
            able = [task.address for task in connected if task.address in voters]
            if len(voters) == 1 and any(task.address in voters for task in working):
                able = voters
                self.tasks[voters[0]].ready = True
            if 2 * len(able) > len(voters):
                raft.leader = raft.leader if raft.leader in able else self.random.choice(able)
            else:
                raft.leader = None
                # Each member counts votes by the member list that it has applied, which may be out of date.
                # Members that are a quorum by an old list elect a leader, and so catch up. That leader lasts
                # only until they apply the removal that cost them the quorum.
                if not any(task.has_quorum(connected) for task in connected):
                    continue
            for task in connected:
                task.view, task.ready = raft.members(), True
                task.running = task.address in raft.learners

    def _chance(self, probability):
        return self.stormy and self.random.random() < probability

    def _reaches(self, task, other):
        return other.working and (task is other or not (task.cut_off or other.cut_off))

    def _surplus(self, record):
        if not self.nodes:
            return frozenset()
        nodes = [Node(at := t.address, at, at, "", at, t.cordoned, ready=True) for t in self.alive()]
        holders = {address for address, entry in record.members.items() if not entry.stopped}
        return frozenset(self.tasks) - {node.address for node in seats(nodes, holders, self.size)}

    def _agent(self, task):
        while not task.dead:
            seen, leader = yield from self._observe(task)
            decision = self.decide(seen)
            if decision.action in IRREVERSIBLE:
                seen, leader = yield from self._observe(task)
                decision = confirmed(decision, self.decide(seen))
            yield from self._act(task, decision, seen, leader)
            if task.stopping_for is not None:
                task.stopping_for += PASS_SECONDS
            if task.outdated_for is not None:
                task.outdated_for += PASS_SECONDS

    def _observe(self, task):
        record = self.random.choice(self.records[-4:]) if self._chance(0.15) else self.records[-1]
        record = None if self._chance(0.05) else record
        task.last_record = last = record or task.last_record
        yield
        known = {task.address, *last.members, *(each.address for each in task.view)}
        peers = [self.tasks[address] for address in sorted(known)]
        answering = [peer for peer in peers if self._reaches(task, peer) and not self._chance(0.05)]
        serving = [peer for peer in answering if peer.ready and not peer.port_closed]
        leader = next((peer for peer in serving if peer.raft.leader == peer.address), None)
        view = leader.raft.members() if leader else task.view if task in answering else ()
        if task.replaying and task.running:
            task.replaying -= 1
            if not leader and task in answering:
                view = self.random.choice(task.raft.past)
        task.members_for = task.members_for + PASS_SECONDS if view == task.seen_members else 0
        task.seen_members = view
        if task in serving and task.raft.leader and task.raft.learners.get(task.address) is False:
            task.crashes = task.failures = 0
        yield
        verdicts = Verdicts(
            gone=frozenset(each.address for each in peers if each.dead and not self._chance(0.3)),
            # ECS may report any task as unhealthy, even a working one.
            unwanted=frozenset(each.address for each in peers if not self.nodes and self._chance(0.05)),
            surplus=self._surplus(last),
        )
        seen = Observation(
            me=task.address,
            version="3.5.33",
            wanted=self.size,
            keeps_disk=self.nodes,
            stopping_for=task.stopping_for,
            in_dns=not self.nodes and self._chance(0.3),
            disk_generation=task.raft and task.raft.generation,
            retired=task.retired,
            running=task.running,
            hung=task.hung,
            client_port_closed=task.port_closed,
            crashes=task.crashes,
            failures=task.failures,
            outdated_for=task.outdated_for,
            crl_number=task.crl_number,
            answering=frozenset(peer.address for peer in answering),
            serving=frozenset(peer.address for peer in serving),
            long_silent=frozenset(each.address for each in view) - {peer.address for peer in answering},
            leader=leader and leader.address,
            leading_for=60,
            members=view,
            members_for=task.members_for,
            record=record,
            verdicts=None if self._chance(0.1) else verdicts,
        )
        yield
        return seen, leader

    def _quorum_survives(self, task):
        """Returns whether the task votes, and the cluster could still elect a leader with it."""
        voters = [self.tasks[address] for address, learner in task.raft.learners.items() if not learner]
        alive = [each for each in voters if each.raft is task.raft and not (each.dead or each.retired)]
        current = task.view == task.raft.members()
        return current and task in voters and 2 * len(alive) > len(voters)

    def _write(self, read, record):
        """Simulates a conditional write. Returns False if the write fails or its reply is lost."""
        if read is not self.records[-1]:
            return False
        self.records.append(record.replace(serial=read.serial + 1))
        return not self._chance(0.1)

    def _bootstrap(self, task, claimed):
        reason = "restore" if claimed.restore else "recovery" if claimed.history else "first start"
        assert not (reason == "recovery" and claimed.paused), "it recovered while paused"
        yield
        if self._chance(0.1):  # The build fails, and the task gives up its claim.
            self._write(self.records[-1], self.records[-1].with_stopped(task.address))
            return
        begun = Generation(number=claimed.generation, began_at=0, start=1, reason=reason)
        self.started_empty += not claimed.history
        now = self.records[-1]
        restore = None if claimed.restore else now.restore
        if self._write(now, now.replace(history=(*claimed.history, begun), restore=restore)):
            yield
            task.raft = Raft(begun.number, {task.address: False})
            task.revoke(now)
            task.start()
            task.view = task.raft.members()

    def _act(self, task, decision, seen, leader):
        me, record = task.address, seen.record
        task.revoke(record)
        entry = Entry(name=me, ref=me, zone="", version="3.5.33", entered_at=len(self.records))
        entry = entry.replace(crl_number=task.crl_number)
        self.actions.add(decision.action)

        def led():
            return leader and self._reaches(task, leader) and leader.raft.leader and leader.raft

        def remove(address):
            if (raft := led()) and address != raft.leader:
                raft.learners.pop(address, None)
                return True
            return False

        match decision.action:
            case Action.BOOTSTRAP if self._write(record, record.with_claim(record.generation + 1, me, entry)):
                yield from self._bootstrap(task, self.records[-1])
            case Action.JOIN if self._write(record, record.with_member(me, entry)):
                yield
                if (raft := led()) and not any(raft.learners.values()):
                    raft.learners[me] = True
                    yield
                    task.raft, task.view = raft, raft.members()
                    task.start()
                    task.port_closed = seen.in_dns
            case Action.PROMOTE if (raft := led()) and me in raft.learners and task.working:
                raft.learners[me] = False
            case Action.EVICT if self._write(record, record.without_member(decision.target)):
                target = self.tasks[decision.target]
                assert not target.running, f"{decision.target} was evicted while it ran"
                yield
                remove(decision.target)
            case Action.REMOVE:
                remove(decision.target)
            case Action.RELEASE:
                self._write(record, record.with_stopped(me))
            case Action.RESTART | Action.CUT_CONNECTIONS | Action.OPEN_PORT:
                task.failures += decision.action is Action.RESTART and not task.killed
                task.stop()
                yield
                task.start()
                task.replaying = self.random.randrange(REPLAY_PASSES + 1)
                task.crashes += decision.action is not Action.OPEN_PORT
                task.port_closed &= decision.action is not Action.OPEN_PORT
            case Action.UPDATE_ENTRY if task.outdated_for is None:
                self._write(record, record.with_changed(me, crl_number=seen.crl_number))
            case Action.HAND_OVER if task.raft.leader == me:
                task.raft.leader = decision.target
            case Action.LEAVE:
                task.port_closed = True
                yield
                removed = remove(me)
                yield
                task.stop()
                task.port_closed = seen.client_port_closed
                if removed:
                    task.discard()
            case Action.DISCARD:
                task.discard()
            case Action.RETIRE:
                # Blame the decision only if it saw the latest record. Unlike S3, this simulation can return
                # a stale record twice in a row, and such a record can lack a member that is alive.
                informed = record is self.records[-1]
                needless = informed and "quorum is lost" in decision.reason and self._quorum_survives(task)
                assert not needless, f"{me} retired though its quorum was alive"
                task.retired = True
                task.stop()
            case Action.SAVE if self._write(self.records[-1], self.records[-1].with_stopped(me)):
                yield
                task.discard()
            case Action.EXIT:
                task.stop()
                task.dead, task.stopping_for, task.crashes, task.failures = not self.nodes, None, 0, 0
