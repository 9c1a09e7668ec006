"""`Converter` translates between a Python type and a protobuf message, by these rules.

| Python                  | protobuf                                                         |
|-------------------------|------------------------------------------------------------------|
| Struct                  | a message with the same field names                              |
| tuple[A, B]             | a message with those fields, in order                            |
| a union of Structs      | a message that is one `oneof`, of messages named for the Structs |
| the same, only written  | also a `oneof type`, beside the fields that the Structs share    |
| Literal["a", "b"]       | an enum of NAME_UNSPECIFIED, NAME_A and NAME_B, or a string      |
| tuple[A, ...], list[A]  | a repeated field                                                 |
| dict[str, str]          | a repeated message of two strings, which keeps the order         |
| JsonObject              | bytes of JSON, or google.protobuf.Struct                         |
| Any                     | google.protobuf.Value                                            |
| tuple[Struct, ...]      | also bytes of JSON, where speed matters more than a schema       |
| datetime                | google.protobuf.Timestamp                                        |
| A or None               | a field with presence, or an enum                                |
| None                    | an empty message                                                 |
| any of these            | also a message whose only field is that                          |

Any other pairing raises `TypeError` when the converter is built, which is at import. So a field or a value
that is added on only one side is never silently dropped.
"""

from collections.abc import Callable, Sequence
from datetime import UTC, datetime, timedelta
from operator import attrgetter
from typing import Any, Generic, NamedTuple, TypeVar

from google.protobuf.descriptor import Descriptor, EnumDescriptor, FieldDescriptor
from google.protobuf.message import DecodeError
from google.protobuf.message_factory import GetMessageClass
from msgspec import NODEFAULT, inspect
from msgspec.structs import astuple

from newtcore.codec import decode, encode
from newtcore.errors import Invalid
from newtinfra.rpc import json_values

T = TypeVar("T")
_Step = Callable[[Any], Any]

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_SCALARS: dict[type[inspect.Type], tuple[int, ...]] = {
    inspect.StrType: (FieldDescriptor.TYPE_STRING,),
    inspect.LiteralType: (FieldDescriptor.TYPE_STRING,),
    inspect.UUIDType: (FieldDescriptor.TYPE_STRING,),  # It is read as text, for the caller to check.
    inspect.DateType: (FieldDescriptor.TYPE_STRING,),  # It is read as text too.
    inspect.BytesType: (FieldDescriptor.TYPE_BYTES,),
    inspect.BoolType: (FieldDescriptor.TYPE_BOOL,),
    inspect.IntType: (FieldDescriptor.TYPE_INT64, FieldDescriptor.TYPE_INT32),
    inspect.FloatType: (FieldDescriptor.TYPE_DOUBLE,),
}


class Converter(Generic[T]):
    def __init__(self, kind: type[T], message: Descriptor) -> None:
        self.kind = kind
        self._class = GetMessageClass(message)
        self._write, self.read = _message(inspect.type_info(kind), message)

    def dump(self, value: T) -> bytes:
        return self._class(**self._write(value)).SerializeToString()

    def load(self, data: bytes) -> T:
        """Decode a message, or raise `Invalid`. A field's constraints, such as a pattern, are not checked."""
        try:
            value: T = self.read(self._class.FromString(data))
        except DecodeError:
            raise Invalid(f"the bytes are not a {self._class.DESCRIPTOR.full_name}") from None
        return value


class _Pair(NamedTuple):
    # Messages are written as plain dicts, from which protobuf builds the whole tree in one call in C.
    write: _Step
    read: _Step


def _same(value: Any) -> Any:
    """Return the value unchanged. A converter leaves out any step that is this function."""
    return value


def _unless_none(write: _Step) -> _Step:
    return _same if write is _same else lambda value: None if value is None else write(value)


def _message(kind: inspect.Type, message: Descriptor) -> _Pair:
    fields = list(message.fields)
    match kind:
        case inspect.StructType() if {field.name for field in kind.fields} == set(message.fields_by_name):
            return _struct(kind, message)
        case inspect.TupleType(item_types=items) if len(items) == len(fields):
            pairs = [_field(item, field) for item, field in zip(items, fields, strict=True)]
            return _Pair(
                _writer(fields, pairs, _same), lambda value: tuple([read(value) for _, read in pairs])
            )
        case inspect.UnionType(types=members) if "type" in message.oneofs_by_name:
            return _tagged(members, message)
        case inspect.UnionType(types=members) if len(members) == len(fields) > 1 == len(message.oneofs):
            return _oneof(members, message)
        case inspect.DateTimeType() if message.full_name == "google.protobuf.Timestamp":
            return _Pair(_write_time, _read_time)
        case inspect.DictType() if message.full_name == "google.protobuf.Struct":
            return _Pair(json_values.write_object, json_values.read_object)
        case inspect.AnyType() if message.full_name == "google.protobuf.Value":
            return _Pair(_unless_none(json_values.write_value), json_values.read_value)
        case inspect.NoneType() if not fields:
            return _Pair(lambda _: {}, lambda _: None)
    if len(fields) != 1:
        raise _mismatch(kind, message.full_name)
    name = fields[0].name
    write, read = _field(kind, fields[0])
    return _Pair(lambda value: {name: write(value)}, read)


def _struct(kind: inspect.StructType, message: Descriptor) -> _Pair:
    fields = [message.fields_by_name[field.name] for field in kind.fields]
    pairs = [
        _field(ours.type, theirs, ours.default) for ours, theirs in zip(kind.fields, fields, strict=True)
    ]
    readers = [(field.name, pair.read) for field, pair in zip(fields, pairs, strict=True)]
    build = kind.cls
    return _Pair(
        _writer(fields, pairs, astuple), lambda value: build(**{name: read(value) for name, read in readers})
    )


def _writer(fields: Sequence[FieldDescriptor], pairs: Sequence[_Pair], values: _Step) -> _Step:
    names = [field.name for field in fields]
    steps = [(name, pair.write) for name, pair in zip(names, pairs, strict=True) if pair.write is not _same]

    def write(value: Any) -> dict[str, Any]:
        written = dict(zip(names, values(value)))  # noqa: B905  # a keyword doubles the cost of zip
        for name, step in steps:
            written[name] = step(written[name])
        return written

    return write


def _oneof(members: Sequence[inspect.Type], message: Descriptor) -> _Pair:
    fields = {field.message_type.name: field for field in message.oneofs[0].fields if field.message_type}
    writers: dict[type, tuple[str, _Step]] = {}
    readers: dict[str, _Step] = {}
    for member in members:
        if not isinstance(member, inspect.StructType) or member.cls.__name__ not in fields:
            raise _mismatch(member, message.full_name)
        field = fields[member.cls.__name__]
        pair = _value(member, field)
        writers[member.cls] = field.name, pair.write
        readers[field.name] = pair.read
    oneof = message.oneofs[0].name

    def write(value: Any) -> dict[str, Any]:
        name, step = writers[type(value)]
        return {name: step(value)}

    def read(value: Any) -> Any:
        if (name := value.WhichOneof(oneof)) is None:
            raise Invalid(f"{message.full_name} is empty, or of an unknown kind")
        return readers[name](getattr(value, name))

    return _Pair(write, read)


def _tagged(members: Sequence[inspect.Type], message: Descriptor) -> _Pair:
    """Convert a tagged union. Each Struct fills the `oneof` member that its tag names, if it has a tag."""
    choices = {field.name: field for field in message.oneofs_by_name["type"].fields}
    shared = set(message.fields_by_name) - set(choices)
    writers: dict[type, _Step] = {}
    for member in members:
        if not isinstance(member, inspect.StructType) or not shared <= {each.name for each in member.fields}:
            raise _mismatch(member, message.full_name)
        writers[member.cls] = _member(member, message, shared, choices.pop(str(member.tag), None))
    if choices:
        raise _mismatch(inspect.UnionType(tuple(members)), message.full_name)

    def read(value: Any) -> Any:
        raise TypeError(f"{message.full_name} is only written")

    return _Pair(lambda value: writers[type(value)](value), read)


def _member(
    kind: inspect.StructType, message: Descriptor, shared: set[str], choice: FieldDescriptor | None
) -> _Step:
    def writer(ours: Sequence[inspect.Field], holder: Descriptor) -> _Step:
        theirs = [holder.fields_by_name[field.name] for field in ours]
        pairs = [_field(field.type, holder.fields_by_name[field.name]) for field in ours]
        return _writer(theirs, pairs, lambda value: [getattr(value, field.name) for field in ours])

    own = [field for field in kind.fields if field.name not in shared]
    outer = writer([field for field in kind.fields if field.name in shared], message)
    if kind.tag == "" and not own:
        return outer
    if choice and (nested := choice.message_type):
        if {field.name for field in own} == set(nested.fields_by_name):
            inner = writer(own, nested)
            return lambda value: {**outer(value), choice.name: inner(value)}
    elif choice and own and own[0].name == choice.name:
        first = writer(own[:1], message)

        def write(value: Any) -> Any:
            # A scalar `oneof` member holds only the Struct's first own field, so any other must have its
            # default.
            if any(getattr(value, field.name) != field.default for field in own[1:]):
                raise _mismatch(kind, choice.full_name)
            return outer(value) | first(value)

        return write
    raise _mismatch(kind, message.full_name)


def _field(kind: inspect.Type, field: FieldDescriptor, default: Any = NODEFAULT) -> _Pair:
    """Convert one field. The returned `read` takes the message that holds the field, and not its value."""
    name = field.name
    get = attrgetter(name)
    if field.is_repeated:
        return _repeated(kind, field)
    if isinstance(kind, inspect.UnionType) and kind.includes_none:
        present = [member for member in kind.types if not isinstance(member, inspect.NoneType)]
        if not (field.has_presence or field.enum_type) or len(present) != 1:
            raise _mismatch(kind, field.full_name)
        write, read = _value(present[0], field, None)
        optional = _unless_none(write)
        if not field.has_presence:
            return _Pair(optional, lambda holder: read(get(holder)))
        return _Pair(optional, lambda holder: read(get(holder)) if holder.HasField(name) else None)
    write, read = _value(kind, field, default)
    if field.has_presence and read is _same and default is not NODEFAULT:
        return _Pair(write, lambda holder: get(holder) if holder.HasField(name) else default)
    return _Pair(write, get if read is _same else lambda holder: read(get(holder)))


def _repeated(kind: inspect.Type, field: FieldDescriptor) -> _Pair:
    get = attrgetter(field.name)
    match kind:
        case inspect.VarTupleType(item_type=item):
            write, read = _value(item, field)
            if read is _same:
                # A slice copies the items in one call, which is faster than iterating.
                return _Pair(_same, lambda holder: tuple(get(holder)[:]))
            return _Pair(
                lambda items: list(map(write, items)), lambda holder: tuple(map(read, get(holder)[:]))
            )
        case inspect.ListType(item_type=item):
            write, read = _repeated(inspect.VarTupleType(item), field)
            return _Pair(write, lambda holder: list(read(holder)))
        case inspect.DictType(key_type=key, value_type=item):
            write, read = _value(inspect.TupleType((key, item)), field)
            return _Pair(
                lambda items: list(map(write, items.items())), lambda holder: dict(map(read, get(holder)))
            )
    raise _mismatch(kind, field.full_name)


def _value(kind: inspect.Type, field: FieldDescriptor, default: Any = NODEFAULT) -> _Pair:
    if isinstance(kind, inspect.Metadata):
        kind = kind.type
    if field.message_type:
        return _message(kind, field.message_type)
    match kind:
        case inspect.LiteralType(values=words) if field.enum_type:
            return _enum(words, field.name, field.enum_type, default)
        case inspect.DictType(value_type=inspect.AnyType()) if field.type == field.TYPE_BYTES:
            return _Pair(encode, lambda data: decode(data or b"{}", dict))
        case inspect.VarTupleType(item_type=inspect.StructType(cls=item)) if field.type == field.TYPE_BYTES:
            items = tuple[item, ...]  # type: ignore[valid-type]
            return _Pair(encode, lambda data: decode(data or b"[]", items))
    if field.type not in _SCALARS.get(type(kind), ()):
        raise _mismatch(kind, field.full_name)
    return _Pair(_same, _same)


def _enum(words: Sequence[Any], name: str, enum: EnumDescriptor, default: Any) -> _Pair:
    prefix = enum.values_by_number[0].name.removesuffix("UNSPECIFIED")
    numbers = {value.name.removeprefix(prefix).lower(): value.number for value in enum.values if value.number}
    if set(numbers) != set(words):
        raise _mismatch(inspect.LiteralType(tuple(words)), enum.full_name)
    # Reading returns the Literal's own string objects, because msgspec omits a field from JSON only if its
    # value is the very same object as the default.
    by_number = {numbers[word]: word for word in words}
    if default is not NODEFAULT:
        by_number[0] = default

    def read(number: int) -> Any:
        if number not in by_number:
            raise Invalid(f"`{name}` cannot be {number}")
        return by_number[number]

    return _Pair(numbers.__getitem__, read)


def _write_time(at: datetime) -> dict[str, int]:
    since = at - _EPOCH
    return {"seconds": since.days * 86_400 + since.seconds, "nanos": since.microseconds * 1000}


def _read_time(stamp: Any) -> datetime:
    if not 0 <= stamp.nanos < 10**9:
        raise Invalid("a timestamp's `nanos` must be 0 to 999,999,999")
    try:
        return _EPOCH + timedelta(0, stamp.seconds, stamp.nanos // 1000)
    except OverflowError:
        raise Invalid("a timestamp is outside the years 1 to 9999") from None


def _mismatch(kind: inspect.Type, name: str) -> TypeError:
    if isinstance(kind, inspect.StructType):
        return TypeError(f"{name} does not match {kind.cls.__name__}{[field.name for field in kind.fields]}")
    return TypeError(f"{name} does not match {kind}")
