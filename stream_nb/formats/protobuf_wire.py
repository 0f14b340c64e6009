"""Protobuf's wire format (protobuf.dev/programming-guides/encoding), for kernels.

A message is a series of (tag, value), and a tag is the varint `field number << 3 | wire type`.
Fields come in any order and any number of times, so a message is first indexed: each of its slots
gets a linked list of *nodes*, which are the spans of the values that count.

The bytes come from the network: every read is checked against the end of its own message. A reader
returns minus the error that it met.
"""

from typing import NamedTuple

from stream_nb import limits
from stream_nb.features.hashing import mix
from stream_nb.formats import protobuf_plan as pb
from stream_nb.formats import reasons
from stream_nb.formats.protobuf_plan import Plan
from stream_nb.formats.varints import read_varint, read_zigzag
from stream_nb.jit import Bytes, Int32s, Ints, inlined, unsigned

MALFORMED = -reasons.NOT_PROTOBUF
# The columns of a node. Node 0 ends a list, and its span is empty, which reads as any default.
# A slot is a node too: NEXT is the first of its list, and LAST the last.
NEXT, START, END, FIELD = range(4)
LAST = START


class Scratch(NamedTuple):
    nodes: Int32s
    frames: Ints  # the messages that are being written
    groups: Ints  # the tags of the groups that are being skipped
    buckets: Int32s  # a hash table of one map's entries
    seed: int  # of that table: random, so that no record can be made to collide


@inlined
def look_up(lookups: Ints, table: int, key: int) -> int:
    """The value of `key` in one of the plan's tables, or -1."""
    low, high = table + 1, table + 1 + lookups[unsigned(table), 0]
    while low < high:
        middle = low + high >> 1
        found = lookups[unsigned(middle), 0]
        if found == key:
            return int(lookups[unsigned(middle), 1])
        low, high = (middle + 1, high) if found < key else (low, middle)
    return -1


@inlined
def read_message_indexes(data: Bytes, lookups: Ints) -> tuple[int, int]:
    """The row of the message that a record holds, and where it starts.

    Confluent's indexes are zigzag varints: their count, then the message's position among those of
    the file, and among those nested in each outer one. A count of 0 stands for [0].
    """
    end, table = len(data), 0
    count, at = read_zigzag(data, 0, end)
    for _ in range(max(count, 1)):
        index, at = read_zigzag(data, at, end) if count > 0 else (count, at)
        if at > end:
            return MALFORMED, at
        table = look_up(lookups, table, index) if index >= 0 else -1
        if table < 0:
            return -reasons.NO_SUCH_MESSAGE, at
    return look_up(lookups, table, -1), at


@inlined
def read_number(data: Bytes, at: int, end: int, type: int, wire_type: int) -> tuple[int, int]:
    """An integer, or a float's bits, and what follows it: past `end` if it is cut off."""
    value = 0
    if at == end:
        return 0, at
    if wire_type == pb.VARINT:
        value, at = read_varint(data, at, end)
    else:
        size = 4 if wire_type == pb.I32 else 8
        for index in range(min(size, end - at)):
            value |= (data[unsigned(at + index)] + 0) << 8 * index
        at += size
    if type in (pb.UINT32, pb.SINT32):
        value &= 0xFFFFFFFF
    if type in (pb.SINT32, pb.SINT64):
        value = (value >> 1 & 0x7FFFFFFFFFFFFFFF) ^ -(value & 1)
    elif type in (pb.INT32, pb.SFIXED32, pb.ENUM):
        value = (value & 0x7FFFFFFF) - (value & 0x80000000)
    return int(value != 0) if type == pb.BOOL else value, at


@inlined
def _read_field(data: Bytes, at: int, end: int, groups: Ints) -> tuple[int, int, int, int]:
    """A field's tag, the span of its value, and what follows. A group's span lacks its end tag."""
    first = body = depth = 0
    while True:
        tag, start = read_varint(data, at, end)
        if not 8 <= tag < 1 << 32 or start - at > 5:
            return MALFORMED, 0, 0, 0
        wire_type, before, at = tag & 7, at, start
        if wire_type in (pb.LEN, pb.VARINT):
            size, at = read_varint(data, at, end)
            if wire_type == pb.LEN:
                start, at = at, at + size if 0 <= size <= end else end + 1
        elif wire_type in (pb.I32, pb.I64):
            at += 4 if wire_type == pb.I32 else 8
        elif wire_type == pb.START_GROUP:
            if depth == limits.NESTING:
                return -reasons.TOO_DEEP, 0, 0, 0
            if not depth:
                first, body = tag, at
            groups[depth], depth = tag >> 3, depth + 1
        elif wire_type == pb.END_GROUP and depth and groups[depth - 1] == tag >> 3:
            depth -= 1
            if not depth:
                return first, body, before, at
        else:
            return MALFORMED, 0, 0, 0
        if at > end:
            return MALFORMED, 0, 0, 0
        if not depth:
            return tag, start, at, at


@inlined
def index_message(data: Bytes, plan: Plan, row: int, node: int, scratch: Scratch, base: int) -> int:
    """Fill the slots at `base` from the list at `node`, whose spans merge into one message.

    Returns the next free node. Messages merge and repeated fields add up; any other value replaces
    what its slot held.
    """
    nodes, message = scratch.nodes, plan.messages[row]
    free = base + message.slots
    for slot in range(base, free):
        nodes[unsigned(slot), NEXT] = 0
    while node:
        at, end = nodes[unsigned(node), START] + 0, nodes[unsigned(node), END] + 0
        while at < end:
            tag, start, stop, at = _read_field(data, at, end, scratch.groups)
            if tag < 0:
                return tag
            index = look_up(plan.lookups, message.tags, tag)
            if index < 0:
                continue
            field = plan.fields[unsigned(index)]
            if field.is_closed and field.shape != pb.LIST:
                number, _ = read_number(data, start, stop, field.type, field.wire_type)
                if look_up(plan.lookups, field.target, number) < 0:
                    continue
            slot, new = unsigned(base + field.slot), unsigned(free)
            nodes[new, NEXT], nodes[new, FIELD] = 0, index
            nodes[new, START], nodes[new, END] = start, stop
            adds = field.shape >= pb.LIST or field.type in (pb.MESSAGE, pb.GROUP)
            if adds and nodes[slot, NEXT] and nodes[nodes[slot, NEXT], FIELD] == index:
                nodes[nodes[slot, LAST], NEXT] = free
            else:
                nodes[slot, NEXT] = free
            nodes[slot, LAST], free = free, free + 1
        node = nodes[unsigned(node), NEXT] + 0
    return int(free)


@inlined
def index_map(data: Bytes, plan: Plan, row: int, first: int, scratch: Scratch, free: int) -> int:
    """Give each entry in the list at `first` a node for its key, which its FIELD then points to.

    That is 0 for an entry that does not count: a later one has its key, or its value is not in a
    closed enum. `row` is the entries' message. Returns the next free node.
    """
    nodes, buckets, message = scratch.nodes, scratch.buckets, plan.messages[row]
    value, key_index = plan.fields[plan.defaults[message.defaults]], key_field(plan, row)
    key, size, entry = plan.fields[key_index], 1, first
    while entry:
        size, entry = size + 2, nodes[entry, NEXT] + 0
    for bucket in range(size):
        buckets[bucket] = 0
    entry = first
    while entry:
        at, end, counts = nodes[entry, START] + 0, nodes[entry, END] + 0, True
        nodes[free, START] = nodes[free, END] = nodes[entry, FIELD] = 0
        while at < end:
            tag, start, stop, at = _read_field(data, at, end, scratch.groups)
            if tag < 0:
                return tag
            if tag == 1 << 3 | key.wire_type:
                nodes[free, START], nodes[free, END] = start, stop
            elif tag == 2 << 3 | pb.VARINT and value.is_closed:
                number, _ = read_number(data, start, stop, value.type, value.wire_type)
                counts &= look_up(plan.lookups, value.target, number) >= 0
        if counts:
            bucket = _find_bucket(data, nodes[free], key.type, key.wire_type, scratch, size)
            nodes[buckets[bucket], FIELD] = 0
            buckets[bucket], nodes[entry, FIELD] = entry, free
        entry, free = nodes[entry, NEXT] + 0, free + 1
    return free


@inlined
def key_field(plan: Plan, row: int) -> int:
    """The field that holds the key of a map's entries."""
    return int(plan.defaults[plan.messages[row].defaults + 1])


@inlined
def _find_bucket(
    data: Bytes, key: Int32s, type: int, wire_type: int, scratch: Scratch, size: int
) -> int:
    """The bucket of the entry that has this key, or else a free one."""
    nodes, buckets, hashed = scratch.nodes, scratch.buckets, scratch.seed
    if wire_type == pb.LEN:
        for at in range(key[START], key[END]):
            hashed = mix(hashed, data[unsigned(at)] + 0)
    else:
        hashed = mix(hashed, read_number(data, key[START] + 0, key[END] + 0, type, wire_type)[0])
    bucket = (hashed & 0xFFFFFFFF) * size >> 32
    while buckets[bucket]:
        if _same_key(data, key, nodes[nodes[buckets[bucket], FIELD]], type, wire_type):
            break
        bucket = bucket + 1 if bucket + 1 < size else 0
    return bucket


@inlined
def _same_key(data: Bytes, one: Int32s, other: Int32s, type: int, wire_type: int) -> bool:
    at, end, other_at, other_end = one[START] + 0, one[END] + 0, other[START] + 0, other[END] + 0
    if wire_type != pb.LEN:
        number, _ = read_number(data, at, end, type, wire_type)
        return number == read_number(data, other_at, other_end, type, wire_type)[0]
    while at < end and other_at < other_end and data[at] == data[other_at]:
        at, other_at = at + 1, other_at + 1
    return bool(at == end and other_at == other_end)
