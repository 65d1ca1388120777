"""Reads functions.txt, whose first lines give its format."""

import re
from dataclasses import dataclass, replace
from pathlib import Path

HANDLES = {
    name.lower(): f"MPI_{name}"
    for name in "Comm Datatype Errhandler File Group Info Message Op Request Session Win".split()
}

# The C type of each kind, or of one element.
KINDS = HANDLES | {
    "int": "int",
    "logical": "int",
    "index": "int",  # Of a request. Fortran counts these from 1.
    "later": "int",  # It is written when the request completes.
    "count": "int",
    "displ": "int",
    "bytes": "MPI_Aint",
    "aint": "MPI_Aint",
    "offset": "MPI_Offset",
    "large_count": "MPI_Count",
    "double": "double",
    "request_address": "MPI_Request*",  # Which is only read.
    "status": "MPI_Status",
    "weights": "int",
    "errcodes": "int",
    "ranges": "int",  # Triples of ranks.
    "buffer": "void",
    "pointer": "void",  # Receives an address.
    "attribute": "void",
    "state": "void",  # What the program wants its callbacks to be given.
    "int_attribute": "void",  # These two are default integers in Fortran.
    "int_state": "void",
    "string": "char",
    "strings": "char**",
    "string_lists": "char***",
    "argc": "int",  # Fortran lacks these three.
    "argv": "char**",
    "varargs": "...",
}

# What kinds become in a large-count twin.
WIDER = {
    "count": "large_count",
    "displ": "aint",
    "bytes": "large_count",
    "MPI_User_function": "MPI_User_function_c",
    "MPI_Datarep_conversion_function": "MPI_Datarep_conversion_function_c",
}

# The lengths that a communicator gives, in C++. {at} comes before an integer argument.
IS_ROOT = "tagwire_mpi_is_root({comm}, {at}root)"
LENGTHS = {
    "peers": "tagwire_mpi_peers({comm})",
    "indegree": "tagwire_mpi_degrees({comm}).in",
    "outdegree": "tagwire_mpi_degrees({comm}).out",
    "root_count": f"({IS_ROOT} ? {{at}}count : 0)",
}

MARKS = {"large", "async", "c_only", "no_f08"}
INTENTS = {"": "in", ">": "out", "&": "inout"}
ROW = re.compile(r"(\w+)\((.*)\)(?: -> (\w+))?((?: \w+)*)")
ARGUMENT = re.compile(r"(\+?)([>&]?)(\w+)(?::(\w+))?(?:\[([\w*]*)\])?")


@dataclass(frozen=True)
class Argument:
    name: str
    kind: str
    intent: str
    length: str | None  # None for a scalar.

    @property
    def is_callback(self) -> bool:
        return "_function" in self.kind


@dataclass(frozen=True)
class Function:
    name: str
    arguments: tuple[Argument, ...]
    result: str | None  # None for an error code.
    marks: frozenset[str]
    is_twin: bool = False


def parse_row(row: str) -> list[Function]:
    """The row's function, and its twin if it has one."""
    parts = ROW.fullmatch(row)
    if not parts or not MARKS.issuperset(parts[4].split()):
        raise ValueError(f"bad row or mark: {row}")
    narrow, wide = [], []
    for text in filter(None, parts[2].split(", ")):
        found = ARGUMENT.fullmatch(text)
        if not found:
            raise ValueError(f"{parts[1]}: bad argument '{text}'")
        only_wide, intent, name, kind, length = found.groups()
        kind = kind or (name if name in KINDS else "int")
        if kind not in KINDS and not kind.startswith("MPI_"):
            raise ValueError(f"{parts[1]}: there is no kind '{kind}'")
        if not only_wide:
            narrow.append(Argument(name, kind, INTENTS[intent], length))
        wide.append(Argument(name, WIDER.get(kind, kind), INTENTS[intent], length))
    function = Function(parts[1], tuple(narrow), parts[3], frozenset(parts[4].split()))
    twin = replace(function, name=f"{function.name}_c", arguments=tuple(wide), is_twin=True)
    return [function, twin] if "large" in function.marks else [function]


def read_rows(path: Path) -> list[str]:
    """Without comments, and each with the indented lines that continue it."""
    rows = re.sub(r"\n +", " ", path.read_text()).splitlines()
    return [row for row in rows if row and not row.startswith("#")]


def read_functions(path: Path = Path(__file__).with_name("functions.txt")) -> list[Function]:
    return [each for row in read_rows(path) for each in parse_row(row)]
