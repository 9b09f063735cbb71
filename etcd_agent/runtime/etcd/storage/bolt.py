"""Reads a bbolt file that no process has open, and adds to it.

Each bucket is a B+ tree of pages, and a root tree lists the buckets. Changes go to new pages at the file's
end, and count only once `commit` has pointed the two meta pages at them.
"""

import itertools
import os
import struct
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple, Self

from etcd_agent.runtime.errors import Corrupt

PAGE = struct.Struct("<QHHI")  # Its id, kind, number of elements, and number of overflow pages.
BRANCH, LEAF, META = 1, 2, 4
BRANCH_ELEMENT = struct.Struct("<IIQ")  # The key's offset from here and its size, and the child's page.
LEAF_ELEMENT = struct.Struct("<IIII")  # Flags, the key's offset from here and its size, the value's size.
ELEMENT_BYTES = 16
BUCKET = struct.Struct("<QQ")  # Its root page, or zero if that page follows inline, and a sequence number.
IS_BUCKET = 1
META_FIELDS = struct.Struct("<IIIIQQQQQQ")
MAGIC, VERSION = 0xED0CDAED, 2
# bbolt then finds the free pages by walking the trees, as etcd always has it do.
NO_FREELIST = 2**64 - 1
MAX_DEPTH = 64

Item = tuple[bytes, bytes]
Element = tuple[bytes, bytes, int]
"""A key, then a leaf's value and flags, or no value and a branch's child."""


class Page(NamedTuple):
    kind: int
    elements: list[Element]
    ids: range


class Meta(NamedTuple):
    magic: int
    version: int
    page_size: int
    flags: int
    root: int
    sequence: int
    freelist: int
    pages: int
    transaction: int
    checksum: int

    def signed(self) -> Self:
        checksum = 0xCBF29CE484222325  # FNV-1a
        for byte in META_FIELDS.pack(*self)[:-8]:
            checksum = (checksum ^ byte) * 0x100000001B3 % 2**64
        return self._replace(checksum=checksum)


class Bolt:
    """Reads with system calls: mapped pages would count towards the agent's memory."""

    def __init__(self, path: Path, *, writable: bool = False) -> None:
        self._file = path.open("r+b" if writable else "rb")
        try:
            self._meta = self._read_meta()
            self._pages = self._meta.pages
            if path.stat().st_size < self._pages * self._meta.page_size:
                raise Corrupt("it is cut short")
            self.buckets = {name: value for name, value, _ in self._elements(self._read(self._meta.root))}
        except BaseException:
            self.close()
            raise

    def create_empty(self, path: Path) -> None:
        """Writes a file with this one's page size, and no bucket."""
        meta = self._meta._replace(root=2, sequence=0, freelist=NO_FREELIST, pages=3, transaction=0).signed()
        pages = [PAGE.pack(id, META, 0, 0) + META_FIELDS.pack(*meta) for id in (0, 1)]
        pages.append(PAGE.pack(meta.root, LEAF, 0, 0))
        path.write_bytes(b"".join(page.ljust(meta.page_size, b"\0") for page in pages))

    def close(self) -> None:
        self._file.close()

    def items(self, bucket: bytes, since: bytes = b"") -> Iterator[Item]:
        return ((key, value) for key, value, _ in self._elements(self._root(bucket), since) if key >= since)

    def last_key(self, bucket: bytes) -> bytes | None:
        elements = self._right_edge(bucket)[-1].elements
        return elements[-1][0] if elements else None

    def check(self) -> None:
        """Every page is in one tree only, and every key is where a search would find it."""
        self._used_pages()

    def bytes_in_use(self) -> int:
        """Leaves out the pages that no tree holds any more."""
        return sum(self._used_pages()) * self._meta.page_size

    def _used_pages(self) -> bytearray:
        used = bytearray(self._pages)
        for root in (self._read(self._meta.root), *map(self._root, self.buckets)):
            self._check(root, used, b"", None, 0)
        return used

    def append(self, bucket: bytes, items: Iterable[Item]) -> None:
        """The keys ascend, from above the bucket's last. Only its right edge is written again."""
        self._put_bucket(bucket, self._right_edge(bucket), items)

    def replace(self, bucket: bytes, items: dict[bytes, bytes]) -> None:
        self._put_bucket(bucket, [Page(LEAF, [], range(0))], sorted(items.items()))

    def commit(self) -> None:
        buckets = ((name, value, IS_BUCKET) for name, value in sorted(self.buckets.items()))
        root = self._write_tree([], buckets)
        self._meta = meta = self._meta._replace(
            root=root, freelist=NO_FREELIST, pages=self._pages, transaction=self._meta.transaction + 1
        ).signed()
        for id in (0, 1):
            self._file.seek(id * meta.page_size)
            self._file.write(PAGE.pack(id, META, 0, 0) + META_FIELDS.pack(*meta))
        self._file.truncate(self._pages * meta.page_size)
        self._file.flush()

    def _bytes(self, offset: int, size: int) -> bytes:
        return os.pread(self._file.fileno(), size, offset)

    def _read_meta(self) -> Meta:
        def at(offset: int) -> Meta:
            data = self._bytes(offset + PAGE.size, META_FIELDS.size)
            return Meta(*META_FIELDS.unpack(data.ljust(META_FIELDS.size, b"\0")))

        first = at(0)
        if (first.magic, first.version) != (MAGIC, VERSION):
            raise Corrupt("it is not an etcd database")
        metas = [each for each in (first, at(first.page_size)) if each == each.signed()]
        if not metas:
            raise Corrupt("both of its meta pages are damaged")
        return max(metas, key=lambda each: each.transaction)

    def _read(self, id: int) -> Page:
        size = self._meta.page_size
        if not 2 <= id < self._pages:
            raise Corrupt(f"it has no page {id}")
        data = self._bytes(id * size, size)
        stored_id, _, _, overflow = PAGE.unpack_from(data)
        if stored_id != id or id + overflow >= self._pages:
            raise Corrupt(f"its page {id} is damaged")
        if overflow:
            data += self._bytes((id + 1) * size, overflow * size)
        return _parse(data, range(id, id + overflow + 1))

    def _root(self, bucket: bytes) -> Page:
        if (value := self.buckets.get(bucket)) is None:
            return Page(LEAF, [], range(0))
        id = int.from_bytes(value[:8], "little")
        return self._read(id) if id else _parse(value[BUCKET.size :], range(0))

    def _child(self, element: Element, depth: int) -> Page:
        if depth > MAX_DEPTH:
            raise Corrupt("its pages form a loop")
        return self._read(element[2])

    def _elements(self, page: Page, since: bytes = b"", depth: int = 0) -> Iterator[Element]:
        """Passes over the pages that end before `since`."""
        if page.kind == LEAF:
            yield from page.elements
            return
        for element, following in itertools.zip_longest(page.elements, page.elements[1:]):
            if following is None or following[0] > since:
                yield from self._elements(self._child(element, depth), since, depth + 1)

    def _right_edge(self, bucket: bytes) -> list[Page]:
        edge = [self._root(bucket)]
        while edge[-1].kind == BRANCH:
            edge.append(self._child(edge[-1].elements[-1], len(edge)))
        return edge

    def _check(self, page: Page, used: bytearray, low: bytes, high: bytes | None, depth: int) -> None:
        keys = [key for key, _, _ in page.elements]
        in_range = not keys or (low <= keys[0] and (high is None or keys[-1] < high))
        if any(used[id] for id in page.ids) or not in_range or keys != sorted(set(keys)):
            raise Corrupt(f"its page {page.ids.start} is out of place")
        for id in page.ids:
            used[id] = True
        if page.kind == BRANCH:
            for element, end in zip(page.elements, [*keys[1:], high], strict=True):
                self._check(self._child(element, depth), used, element[0], end, depth + 1)

    def _put_bucket(self, bucket: bytes, edge: list[Page], items: Iterable[Item]) -> None:
        *branches, leaf = edge
        elements = itertools.chain(leaf.elements, ((key, value, 0) for key, value in items))
        self.buckets[bucket] = BUCKET.pack(self._write_tree(branches, elements), 0)

    def _write_tree(self, branches: list[Page], elements: Iterable[Element]) -> int:
        """The new leaves take the place of the lowest branch's last child. Returns the new root."""
        level = self._write_level(LEAF, elements)
        for branch in reversed(branches):
            level = self._write_level(BRANCH, itertools.chain(branch.elements[:-1], level))
        while len(top := list(itertools.islice(level, 2))) > 1:
            level = self._write_level(BRANCH, itertools.chain(top, level))
        self._file.flush()
        return top[0][2]

    def _write_level(self, kind: int, elements: Iterable[Element]) -> Iterator[Element]:
        """Yields what the level above lists. A last element joins its neighbours: a branch needs two."""
        full: list[Element] = []
        filling: list[Element] = []
        size = PAGE.size
        for element in elements:
            needed = ELEMENT_BYTES + len(element[0]) + len(element[1])
            if len(filling) > 1 and size + needed > self._meta.page_size:
                if full:
                    yield self._write(kind, full)
                full, filling, size = filling, [], PAGE.size
            filling.append(element)
            size += needed
        for page in [full, filling] if full and len(filling) > 1 else [full + filling]:
            yield self._write(kind, page)

    def _write(self, kind: int, elements: list[Element]) -> Element:
        heads, bodies, offset = list[bytes](), list[bytes](), ELEMENT_BYTES * len(elements)
        for key, value, number in elements:
            heads.append(
                LEAF_ELEMENT.pack(number, offset, len(key), len(value))
                if kind == LEAF
                else BRANCH_ELEMENT.pack(offset, len(key), number)
            )
            bodies += key, value
            offset += len(key) + len(value) - ELEMENT_BYTES
        data, id, size = b"".join(heads + bodies), self._pages, self._meta.page_size
        overflow = (PAGE.size + len(data) - 1) // size
        self._file.seek(id * size)
        self._file.write(
            (PAGE.pack(id, kind, len(elements), overflow) + data).ljust((overflow + 1) * size, b"\0")
        )
        self._pages += overflow + 1
        return elements[0][0] if elements else b"", b"", id


def _parse(data: bytes, ids: range) -> Page:
    _, kind, count, _ = PAGE.unpack_from(data.ljust(PAGE.size, b"\0"))
    end = PAGE.size + count * ELEMENT_BYTES
    if end > len(data) or not (kind == LEAF or (kind == BRANCH and count)):
        raise Corrupt(f"its page {ids.start} is damaged")
    elements = []
    for at in range(PAGE.size, end, ELEMENT_BYTES):
        if kind == LEAF:
            number, offset, key_size, value_size = LEAF_ELEMENT.unpack_from(data, at)
        else:
            (offset, key_size, number), value_size = BRANCH_ELEMENT.unpack_from(data, at), 0
        middle = at + offset + key_size
        if not key_size or middle + value_size > len(data):
            raise Corrupt(f"its page {ids.start} is damaged")
        elements.append((data[at + offset : middle], data[middle : middle + value_size], number))
    return Page(kind, elements, ids)
