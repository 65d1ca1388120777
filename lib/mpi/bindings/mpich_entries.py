"""Prints the C++ of libmpi.so.12: its "tables", given our mpi.h, or its "entries". mpich/ has what
they are made of."""

import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from c_binding import c_parameter, c_type
from table import HANDLES, LENGTHS, Argument, Function, read_functions, read_rows

# What mpich/*.cpp define, beside the functions that take a callback.
BY_HAND = re.compile(
    r"MPI_(Abort|Abi_get_version|Status_([gs]et_(source|tag|error)|\w+2\w+)|\w+_(get_attr|c2f|f2c)"
    r"|Attr_get|\w+_(to|from)int|Type_get_contents(_c)?)"
)
# The kinds that are not plain integers in MPICH.
OWN_TYPES = {"file": "File::Theirs", "status": "Status"}


@dataclass(frozen=True)
class Group:
    name: str
    arguments: list[str]
    values: dict[str, int]


def read_groups() -> Iterator[Group]:
    for row in read_rows(Path(__file__).with_name("mpich") / "constants.txt"):
        parts = re.fullmatch(r"(\w+)\((.*)\):((?: \w+=-?\w+)+)", row)
        if not parts:
            raise ValueError(f"bad row: {row}")
        pairs = [each.split("=") for each in parts[3].split()]
        values = {name if name.islower() else f"MPI_{name}": int(n, 0) for name, n in pairs}
        yield Group(parts[1], parts[2].split(", "), values)


def translator(group: str) -> str:
    """Its name in mpich/translators.hpp."""
    return group.title().replace("_", "")


def tables(mpi_h: str) -> Iterator[str]:
    handles = dict(re.findall(r"#define (\w+) \(\(MPI_\w+\)(0x\w+)\)", mpi_h))
    yield "struct Pair {\n  int theirs;\n  int ours;\n};\nnamespace constants {"
    for group in read_groups():
        if group.name == "single":
            for name, value in group.values.items():
                yield f"inline constexpr std::intptr_t {name[4:].lower()} = {value};"
        elif group.name not in ("event", "size"):
            yield f"inline constexpr Pair {group.name}[] = {{"
            for name, value in group.values.items():
                yield f"  {{int({value}), int({handles.get(name, name)})}},"
            yield "};"
    names = [f"P{function.name}" for function in read_functions()]
    yield "}\n/// The functions of libmpi_abi.\nstruct Library {"
    yield from (f"  decltype(::{name})* {name};" for name in names)
    listed = " ".join(f'"{name}\\0"' for name in names)
    yield f"}};\ninline constexpr char library_names[] = {listed};"


def parameter(argument: Argument) -> str:
    declared = c_parameter(argument)
    if argument.kind in [*HANDLES, "status", "request_address"]:
        own = OWN_TYPES.get(argument.kind, "int")
        return declared.replace(c_type(argument.kind).rstrip("*"), own)
    return declared


def converted(argument: Argument, function: Function, groups: dict[str, str]) -> str:
    name, kind, intent, length = argument.name, argument.kind, argument.intent, argument.length
    if kind == "errcodes":
        return f"ErrcodesOut({name})"
    if kind == "buffer":
        return name if length == "first" else f"to_buffer({name})"
    if name == "buffer_addr":
        return f"BufferOut({name})"
    if kind == "status":
        array = f"StatusesOut({name}, {length})"
        return array if length else f"OneStatus<Intent::{intent}>({name})"
    if kind == "request_address":
        return f"One<Request, Intent::in>({name})"
    by_name = groups.get(f"{function.name}.{name}", groups.get(name) if kind == "int" else None)
    if not (group := kind if kind in HANDLES else by_name):
        return name
    types = f"<{translator(group)}, Intent::{intent}>"
    if length is None:
        return f"{translator(group)}::in({name})" if intent == "in" else f"One{types}({name})"
    is_given = any(each.name == length for each in function.arguments)
    size = length if is_given else LENGTHS[length].format(comm="Comm::in(comm)", at="")
    if name == "sendtypes" and length == "peers":
        size = f"to_buffer(sendbuf) == MPI_IN_PLACE ? 0 : {size}"
    if any(each.name == length and each.intent != "in" for each in function.arguments):
        size = f"{length} != nullptr ? *{length} : 0"
    return f"Array{types}({name}, {size})"


def entries() -> Iterator[str]:
    groups = {argument: group.name for group in read_groups() for argument in group.arguments}
    for function in read_functions():
        name, arguments = function.name, function.arguments
        has_callback = any(a.is_callback and "MPI_T_" not in a.kind for a in arguments)
        if has_callback or BY_HAND.fullmatch(name):
            continue
        passed = [converted(a, function, groups) for a in arguments if a.kind != "varargs"]
        call = f"library.P{name}({', '.join(passed)})"
        yield f"TAGWIRE_MPICH({c_type(function.result or 'int')}, {name},"
        yield f"    ({', '.join(map(parameter, arguments))})) {{"
        yield f"  return {call if function.result else f'Error::out({call})'};\n}}"


def main(part: str, *mpi_h: str) -> None:
    print("// Generated from tagwire's tables of MPI's functions and constants. NOLINTBEGIN")
    if part == "tables":
        print('#pragma once\n#include "lib/mpi/binding_support.hpp"')
    else:
        print('#include "lib/mpi/bindings/mpich/arguments.hpp"')
    print("namespace tagwire::mpi::mpich {")
    print("\n".join(tables(Path(*mpi_h).read_text()) if part == "tables" else entries()))
    print("}\n// NOLINTEND")


if __name__ == "__main__":
    main(*sys.argv[1:])
