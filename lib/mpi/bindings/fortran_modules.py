"""Prints mpif.h ("header") or the source of the modules mpi and mpi_f08 ("modules")."""

import re
import sys
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from table import HANDLES, Argument, Function, parse_row, read_functions

ADDRESS = "integer(MPI_ADDRESS_KIND)"
TYPES = {
    "logical": "logical",
    "double": "double precision",
    "offset": "integer(MPI_OFFSET_KIND)",
    "large_count": "integer(MPI_COUNT_KIND)",
    "MPI_F08_status": "type(MPI_Status)",
    **dict.fromkeys(["aint", "bytes", "attribute", "state"], ADDRESS),
    **dict.fromkeys(["string", "strings", "string_lists"], "character(*)"),
}
SHAPES = {"ranges": "(3, *)", "strings": "(*)", "string_lists": "(count, *)"}
WITHOUT_IERROR = "MPI_Pcontrol", "MPI_F_sync_reg"

# The abstract interfaces of mpi_f08, in the table's format.
CALLBACKS = [
    "MPI_User_function(invec:pointer, inoutvec:pointer, len:count, datatype) large",
    "MPI_Grequest_query_function(extra_state:state, status, ierror)",
    "MPI_Grequest_free_function(extra_state:state, ierror)",
    "MPI_Grequest_cancel_function(extra_state:state, complete:logical, ierror)",
    "MPI_Datarep_extent_function(datatype, extent:aint, extra_state:state, ierror)",
    "MPI_Datarep_conversion_function(userbuf:pointer, datatype, count, filebuf:pointer, "
    "position:offset, extra_state:state, ierror) large",
]
for owner in "Comm", "File", "Session", "Win":
    CALLBACKS.append(f"MPI_{owner}_errhandler_function({owner.lower()}, error_code)")

# The predefined callbacks, with their interfaces.
PREDEFINED = {"MPI_CONVERSION_FN_NULL": "MPI_Datarep_conversion_function"}
for owner, handle in ("Comm", "comm"), ("Type", "datatype"), ("Win", "win"):
    CALLBACKS += [
        f"MPI_{owner}_copy_attr_function(old:{handle}, keyval, extra_state:state, "
        "attribute_val_in:attribute, attribute_val_out:attribute, flag:logical, ierror)",
        f"MPI_{owner}_delete_attr_function({handle}, keyval, attribute_val:attribute, "
        "extra_state:state, ierror)",
    ]
    for name, action in ("NULL_COPY", "copy"), ("DUP", "copy"), ("NULL_DELETE", "delete"):
        PREDEFINED[f"MPI_{owner.upper()}_{name}_FN"] = f"MPI_{owner}_{action}_attr_function"


@dataclass(frozen=True)
class Specific:
    """One procedure that a program's call of a function may reach."""

    function: Function
    suffix: str  # "" in mpif.h and mpi, or one of the standard's: _cptr, _f08 and _f08ts.

    @property
    def name(self) -> str:
        return self.function.name + self.suffix

    @property
    def is_f08(self) -> bool:
        return self.suffix.startswith("_f08")

    @property
    def has_descriptors(self) -> bool:
        return self.suffix == "_f08ts"

    @property
    def has_ierror(self) -> bool:
        return self.function.result is None and self.function.name not in WITHOUT_IERROR

    @property
    def arguments(self) -> list[Argument]:
        given = [a for a in self.function.arguments if a.kind not in ("argc", "argv", "varargs")]
        # Before mpi_f08, detaching a buffer did not give its address.
        unused = Argument("buffer_addr", "buffer", "out", None)
        return [unused if a.name == unused.name and not self.is_f08 else a for a in given]


def specifics() -> Iterator[Specific]:
    for function in read_functions():
        if "c_only" in function.marks:
            continue
        if not function.is_twin:
            yield Specific(function, "")
            if any(argument.name == "baseptr" for argument in function.arguments):
                yield Specific(function, "_cptr")
        if "no_f08" not in function.marks:
            # In other calls the compiler's own copy of an array section will do.
            yield Specific(function, "_f08ts" if "async" in function.marks else "_f08")


def type_and_shape(argument: Argument, specific: Specific) -> tuple[str, str]:
    kind, is_array = argument.kind, argument.length is not None and argument.kind != "string"
    shape = SHAPES.get(kind, "(*)" if is_array else "")
    kind = kind.removesuffix("_address")
    if kind == "buffer":
        return "type(*)", "(..)" if specific.has_descriptors else "(*)"
    if kind == "pointer":
        return "type(c_ptr)" if specific.suffix else ADDRESS, shape
    if argument.is_callback:
        return f"procedure({kind})" if specific.is_f08 else "external", shape
    if specific.is_f08 and (kind in HANDLES or kind == "status"):
        return f"type({HANDLES.get(kind, 'MPI_Status')})", shape
    if kind == "status":
        return "integer", "(MPI_STATUS_SIZE, *)" if is_array else "(MPI_STATUS_SIZE)"
    return TYPES.get(kind, "integer"), shape


def declaration(argument: Argument, specific: Specific) -> Iterator[str]:
    words, shape = type_and_shape(argument, specific)
    may_be_sentinel = argument.kind in ("buffer", "status", "weights", "errcodes")
    # Older programs pass one variable as both an input and an output, which intent(out) would undo.
    if argument.intent == "in" or (specific.is_f08 and not may_be_sentinel):
        words += "" if argument.is_callback else f", intent({argument.intent})"
    if argument.kind == "buffer" and "async" in specific.function.marks:
        # Without "target", gfortran assumes that no later call can reach the buffer.
        words += ", target, asynchronous" if specific.has_descriptors else ", target"
    if argument.kind == "later":
        words += ", target, asynchronous"
    if argument.kind == "buffer" and not specific.has_descriptors:
        yield f"!GCC$ ATTRIBUTES NO_ARG_CHECK :: {argument.name}"
    yield f"{words} :: {argument.name}{shape}"


def procedure(unit: str, name: str, names: list[str], body: list[str], tail: str = "") -> list[str]:
    head = textwrap.wrap(f"{unit} {name}({', '.join(names)}){tail}", 100)
    text = " ".join(body)
    used = ", ".join(sorted(set(re.findall(r"(?<=\()MPI_\w+", text))))
    uses = ["use, intrinsic :: iso_c_binding, only: c_ptr"] if "(c_ptr)" in text else []
    uses += [f"import :: {used}"] if used else []
    return [" &\n".join(head), *uses, *body, f"end {unit}"]


def interface_body(specific: Specific, prefix: str) -> list[str]:
    name, result = prefix + specific.name, specific.function.result
    names = [argument.name for argument in specific.arguments]
    body = [line for argument in specific.arguments for line in declaration(argument, specific)]
    if result:
        return procedure("function", name, names, [*body, f"{TYPES[result]} :: {name}"])
    if specific.has_ierror:
        names.append("ierror")
        body.append(f"integer{', optional, intent(out)' if specific.is_f08 else ''} :: ierror")
    tail = f' bind(C,name="{name}")' if specific.has_descriptors else ""
    return procedure("subroutine", name, names, body, tail)


def interfaces(is_f08: bool) -> Iterator[str]:
    generics: dict[str, dict[str, Specific]] = {}
    for specific in specifics():
        function = specific.function
        # Callbacks cannot tell two specifics apart.
        joins = function.is_twin and not any(each.is_callback for each in function.arguments)
        types = str([type_and_shape(each, specific) for each in specific.arguments])
        if specific.is_f08 == is_f08:
            members = generics.setdefault(function.name[:-2] if joins else function.name, {})
            # Nor can the kinds of addresses and counts, which are the same.
            members.setdefault(types.replace("COUNT_KIND", "ADDRESS_KIND"), specific)
    for prefix in "", "P":
        for name, members in generics.items():
            yield f"interface {prefix}{name}" if is_f08 or len(members) > 1 else "interface"
            for specific in members.values():
                yield from interface_body(specific, prefix)
            yield "end interface"


def callback_interfaces() -> Iterator[str]:
    yield "abstract interface"
    for function in (each for row in CALLBACKS for each in parse_row(row)):
        body = []
        for argument in function.arguments:
            words, _ = type_and_shape(argument, Specific(function, "_f08"))
            body.append(f"{words}{', value' * (argument.kind == 'pointer')} :: {argument.name}")
        names = [argument.name for argument in function.arguments]
        yield from procedure("subroutine", function.name, names, body)
    yield "end interface"


def constants(mpi_h: str) -> dict[str, tuple[str, int]]:
    """Each one's C type, or "" for an integer, and value. Pointers are left out."""
    found: dict[str, tuple[str, int]] = {}
    pattern = r"^#define (MPIX?_(?!T_|\w+_AWARE_|\w+_IGNORE)\w+) \(?(?:\((MPI_\w+)\))?(-?\w+)\)?$"
    for name, cast, value in re.findall(pattern, mpi_h, re.MULTILINE):
        found[name] = found[value] if value in found else (cast, int(value, 0))
        if name.startswith("MPI_MAX_"):  # C's counts the null character.
            found[name] = ("", int(value) - 1)
    found["MPI_STATUS_SIZE"] = found["MPI_F_STATUS_SIZE"]
    for field in "SOURCE", "TAG", "ERROR":
        found[f"MPI_{field}"] = ("", found[f"MPI_F_{field}"][1] + 1)
    kinds = {"ADDRESS": 8, "OFFSET": 8, "COUNT": 8, "INTEGER": 4}
    return {f"MPI_{kind}_KIND": ("", size) for kind, size in kinds.items()} | found


def integer_parameters(values: dict[str, tuple[str, int]], handles: bool) -> Iterator[str]:
    for name, (cast, value) in values.items():
        if (cast in HANDLES.values()) == handles:
            yield f"integer{'(8)' * (cast == 'MPI_Offset')}, parameter :: {name} = {value}"


def sentinels(is_f08: bool) -> Iterator[str]:
    """As Sentinels in lib/mpi/binding_support.hpp."""
    names = "BOTTOM IN_PLACE BUFFER_AUTOMATIC ERRCODES_IGNORE(1) UNWEIGHTED(1) WEIGHTS_EMPTY(1)"
    members = [("integer", name) for name in names.split()]
    if is_f08:
        members += [("type(MPI_Status)", name) for name in ("STATUS_IGNORE", "STATUSES_IGNORE(1)")]
    else:
        shapes = "STATUS_IGNORE(MPI_STATUS_SIZE)", "STATUSES_IGNORE(MPI_STATUS_SIZE, 1)"
        members += [("integer", name) for name in shapes]
    members += [("character(4)", "ARGV_NULL(1)"), ("character(4)", "ARGVS_NULL(1, 1)")]
    for words, name in members:
        yield f"{words} :: MPI_{name}"
        yield f"common /tagwire_mpi_sentinels/ MPI_{name.split('(')[0]}"
    for name in "SUBARRAYS_SUPPORTED", "ASYNC_PROTECTS_NONBLOCKING":
        yield f"logical, parameter :: MPI_{name} = .{str(is_f08).lower()}."


def older_declarations(values: dict[str, tuple[str, int]]) -> Iterator[str]:
    """What mpif.h and the module mpi have, and mpi_f08 has in another form."""
    yield from integer_parameters(values, handles=True)
    yield from sentinels(is_f08=False)
    for name in *PREDEFINED, "MPI_NULL_COPY_FN", "MPI_DUP_FN", "MPI_NULL_DELETE_FN":
        yield f"external :: {name}"


def header(values: dict[str, tuple[str, int]]) -> Iterator[str]:
    yield from integer_parameters(values, handles=False)
    yield from older_declarations(values)
    for specific in specifics():
        if specific.function.result and not specific.is_f08:
            for prefix in "", "P":
                yield f"{TYPES[specific.function.result]}, external :: {prefix}{specific.name}"


def shared_module(values: dict[str, tuple[str, int]]) -> Iterator[str]:
    yield from ("module tagwire_mpi_types", "implicit none")
    yield from integer_parameters(values, handles=False)
    yield from ("type, bind(C) :: MPI_Status", "integer :: MPI_SOURCE, MPI_TAG, MPI_ERROR")
    yield from ("integer :: MPI_internal(MPI_STATUS_SIZE - 3)", "end type")
    comparisons = []
    for kind, name in HANDLES.items():
        yield from (f"type, bind(C) :: {name}", "integer :: MPI_VAL", "end type")
        for word, sign in ("same", "=="), ("other", "/="):
            yield from (f"interface operator({sign})", f"module procedure {word}_{kind}")
            yield from ("end interface", f"private :: {word}_{kind}")
            comparisons += [
                f"elemental logical function {word}_{kind}(a, b)",
                f"type({name}), intent(in) :: a, b",
                f"{word}_{kind} = a%MPI_VAL {sign} b%MPI_VAL",
                "end function",
            ]
    # C lacks these two.
    (size_of,) = parse_row("MPI_Sizeof(x:buffer, >size) async")
    (sync,) = parse_row("MPI_F_sync_reg(&buf:buffer) async")
    for prefix in "", "P":
        for function in size_of, sync:
            yield f"interface {prefix}{function.name}"
            yield from interface_body(Specific(function, "_f08ts"), prefix)
            yield "end interface"
    yield from ("contains", *comparisons, "end module")


def modules(values: dict[str, tuple[str, int]]) -> Iterator[str]:
    yield from shared_module(values)
    yield from ("module mpi", "use tagwire_mpi_types", "implicit none")
    yield from (*older_declarations(values), *interfaces(is_f08=False), "end module")
    yield from ("module mpi_f08", "use tagwire_mpi_types", "implicit none")
    for name, (cast, value) in values.items():
        if cast in HANDLES.values():
            yield f"type({cast}), parameter :: {name} = {cast}({value})"
    yield from (*sentinels(is_f08=True), *callback_interfaces())
    twin = {"MPI_CONVERSION_FN_NULL_C": "MPI_Datarep_conversion_function_c"}
    for name, interface in (PREDEFINED | twin).items():
        yield f"procedure({interface}) :: {name}"
    yield from (*interfaces(is_f08=True), "end module")
    # Programs written for Open MPI take the MPIX_ names from modules of their own.
    names = [*values, *(function.name for function in read_functions())]
    listed = ", ".join(name for name in names if name.startswith("MPIX_"))
    for module in "mpi", "mpi_f08":
        yield from (f"module {module}_ext", f"use {module}, only: {listed}", "end module")


def main(product: str, mpi_h: str) -> None:
    values = constants(Path(mpi_h).read_text() + Path(mpi_h).with_name("mpi-ext.h").read_text())
    print("! Generated from tagwire's mpi.h and its table of MPI's functions.")
    if product == "header":  # It must read the same in fixed and in free form.
        print("\n".join(" " * 6 + line for line in header(values)))
    else:
        print("\n".join(modules(values)))


if __name__ == "__main__":
    main(*sys.argv[1:])
