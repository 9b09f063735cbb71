"""Reads and extends a file of bbolt, etcd's storage engine. No other process may have the file open.

Each bucket is a B+ tree of pages, and a root tree lists the buckets. Changes are written to new pages at the
end of the file, and take effect only when `commit` points the two meta pages at them.
"""

import itertools
import os
import struct
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple, Self

from etcd_agent.runtime.errors import Corrupt

# A page's header: the page's id, its kind, its number of elements, and its number of overflow pages.
PAGE = struct.Struct("<QHHI")
BRANCH, LEAF, META = 1, 2, 4
# An element of a branch page: the key's offset from this element, the key's size, and the child page's id.
BRANCH_ELEMENT = struct.Struct("<IIQ")
# An element of a leaf page: flags, the key's offset from this element, the key's size, and the value's size.
LEAF_ELEMENT = struct.Struct("<IIII")
ELEMENT_BYTES = 16
# A bucket's header: its root page's id, or zero if that page follows inline, and a sequence number.
BUCKET = struct.Struct("<QQ")
# The flag of a leaf element whose value is a bucket.
IS_BUCKET = 1
META_FIELDS = struct.Struct("<IIIIQQQQQQ")
MAGIC, VERSION = 0xED0CDAED, 2
# In a meta page, this says that the file stores no list of free pages. bbolt then finds the free pages by
# walking the trees, which is how etcd always configures it.
NO_FREELIST = 2**64 - 1
MAX_DEPTH = 64

Item = tuple[bytes, bytes]
Element = tuple[bytes, bytes, int]
"""An entry in a page: (key, value, flags) in a leaf, and (key, b"", the child page's id) in a branch."""


class Page(NamedTuple):
    kind: int
    elements: list[Element]
    ids: range
    """The ids of the page and its overflow pages. Empty for a page that is inline or not yet written."""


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

    def with_checksum(self) -> Self:
        checksum = 0xCBF29CE484222325  # bbolt hashes the other fields with 64-bit FNV-1a.
        for byte in META_FIELDS.pack(*self)[:-8]:
            checksum = (checksum ^ byte) * 0x100000001B3 % 2**64
        return self._replace(checksum=checksum)


class Bolt:
    """An open bbolt file.

    Pages are read with system calls, because memory-mapped pages would count towards the agent's memory.
    """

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
        """Writes a new bbolt file at `path`, with no buckets and with the same page size as this file."""
        meta = self._meta._replace(
            root=2, sequence=0, freelist=NO_FREELIST, pages=3, transaction=0
        ).with_checksum()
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
        """Raises Corrupt if a page is used twice, or if a key is not where a search would look for it."""
        self._used_pages()

    def bytes_in_use(self) -> int:
        """Returns the total size of the pages that belong to a tree, which leaves out free pages."""
        return sum(self._used_pages()) * self._meta.page_size

    def _used_pages(self) -> bytearray:
        used = bytearray(self._pages)
        for root in (self._read(self._meta.root), *map(self._root, self.buckets)):
            self._check(root, used, b"", None, 0)
        return used

    def append(self, bucket: bytes, items: Iterable[Item]) -> None:
        """Adds items to the end of a bucket. Their keys must ascend, starting above the bucket's last key.

        Of the existing pages, only those on the right edge of the bucket's tree are rewritten.
        """
        self._put_bucket(bucket, self._right_edge(bucket), items)

    def replace(self, bucket: bytes, items: dict[bytes, bytes]) -> None:
        self._put_bucket(bucket, [Page(LEAF, [], range(0))], sorted(items.items()))

    def commit(self) -> None:
        buckets = ((name, value, IS_BUCKET) for name, value in sorted(self.buckets.items()))
        root = self._write_tree([], buckets)
        self._meta = meta = self._meta._replace(
            root=root, freelist=NO_FREELIST, pages=self._pages, transaction=self._meta.transaction + 1
        ).with_checksum()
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
        metas = [each for each in (first, at(first.page_size)) if each == each.with_checksum()]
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
        _, _, child_id = element
        return self._read(child_id)

    def _elements(self, page: Page, since: bytes = b"", depth: int = 0) -> Iterator[Element]:
        """Yields the leaf elements under the page in key order, skipping subtrees that end before `since`."""
        if page.kind == LEAF:
            yield from page.elements
            return
        for element, following in itertools.zip_longest(page.elements, page.elements[1:]):
            if following is None or following[0] > since:
                yield from self._elements(self._child(element, depth), since, depth + 1)

    def _right_edge(self, bucket: bytes) -> list[Page]:
        """Returns the pages on the path from the bucket's root to its last leaf."""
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
        """Writes the elements as new leaves, and returns the id of the tree's new root page.

        `branches` is the tree's right edge, from the root down. Each of those branches is written again, with
        the new pages of the level below in place of its last child.
        """
        level = self._write_level(LEAF, elements)
        for branch in reversed(branches):
            level = self._write_level(BRANCH, itertools.chain(branch.elements[:-1], level))
        # Add levels of branches until a single page, the root, is left.
        while len(top := list(itertools.islice(level, 2))) > 1:
            level = self._write_level(BRANCH, itertools.chain(top, level))
        self._file.flush()
        _, _, root_id = top[0]
        return root_id

    def _write_level(self, kind: int, elements: Iterable[Element]) -> Iterator[Element]:
        """Packs the elements into pages, and yields for each page the branch element that points to it.

        A single element that is left over joins the previous page, because a branch page needs at least two.
        """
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
        if full and len(filling) > 1:
            yield self._write(kind, full)
            yield self._write(kind, filling)
        else:
            yield self._write(kind, full + filling)

    def _write(self, kind: int, elements: list[Element]) -> Element:
        """Writes one page at the end of the file, and returns the branch element that points to it."""
        heads: list[bytes] = []
        bodies: list[bytes] = []
        offset = ELEMENT_BYTES * len(elements)
        for key, value, flags_or_child in elements:
            heads.append(
                LEAF_ELEMENT.pack(flags_or_child, offset, len(key), len(value))
                if kind == LEAF
                else BRANCH_ELEMENT.pack(offset, len(key), flags_or_child)
            )
            bodies += key, value
            offset += len(key) + len(value) - ELEMENT_BYTES
        data = b"".join(heads + bodies)
        id = self._pages
        size = self._meta.page_size
        overflow = (PAGE.size + len(data) - 1) // size
        self._file.seek(id * size)
        self._file.write(
            (PAGE.pack(id, kind, len(elements), overflow) + data).ljust((overflow + 1) * size, b"\0")
        )
        self._pages += overflow + 1
        first_key = elements[0][0] if elements else b""
        return first_key, b"", id


def _parse(data: bytes, ids: range) -> Page:
    _, kind, count, _ = PAGE.unpack_from(data.ljust(PAGE.size, b"\0"))
    end = PAGE.size + count * ELEMENT_BYTES
    if end > len(data) or not (kind == LEAF or (kind == BRANCH and count)):
        raise Corrupt(f"its page {ids.start} is damaged")
    elements = []
    for at in range(PAGE.size, end, ELEMENT_BYTES):
        if kind == LEAF:
            flags_or_child, offset, key_size, value_size = LEAF_ELEMENT.unpack_from(data, at)
        else:
            offset, key_size, flags_or_child = BRANCH_ELEMENT.unpack_from(data, at)
            value_size = 0
        key_end = at + offset + key_size
        if not key_size or key_end + value_size > len(data):
            raise Corrupt(f"its page {ids.start} is damaged")
        elements.append((data[at + offset : key_end], data[key_end : key_end + value_size], flags_or_child))
    return Page(kind, elements, ids)
