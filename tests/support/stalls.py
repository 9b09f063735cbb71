"""Sets up a cluster whose disks can be stalled, and waits for a stalled member to be replaced."""


def with_own_disks(bed):
    bed.need_vpc()
    bed.scheduler.own_disks = True
    return bed.start()


def await_replacement(bed, stalled):
    bed.until(lambda: not stalled.wanted, "the member to stop its task")
    bed.until(lambda: len(bed.tasks) == 3 and bed.one_cluster(), "three sound voters")
