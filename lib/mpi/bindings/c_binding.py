"""Prints the C prototypes of all functions but the extensions, which mpi-ext.h has."""

from table import KINDS, Argument, Function, read_functions


def c_type(kind: str) -> str:
    return KINDS.get(kind, kind)


def c_parameter(argument: Argument) -> str:
    name, kind, base = argument.name, argument.kind, c_type(argument.kind)
    const = "const " if argument.intent == "in" else ""
    if kind == "varargs":
        return base
    if kind == "ranges":
        return f"{base} {name}[][3]"
    if kind in ("buffer", "string", "status", "MPI_F08_status", "weights"):
        return f"{const}{base}* {name}"
    if argument.length is not None and kind not in ("strings", "string_lists"):
        return f"{const}{base} {name}[]"
    if base == "void" or argument.is_callback or argument.intent != "in":
        return f"{base}* {name}"
    return f"{base} {name}"


def prototype(function: Function) -> str:
    parameters = ", ".join(map(c_parameter, function.arguments)) or "void"
    return f"TW_MPI({c_type(function.result or 'int')}, {function.name}, ({parameters}));"


def main() -> None:
    print("/* Generated from tagwire's table of MPI's functions. Include mpi.h instead. */")
    print("/* NOLINTBEGIN */")
    for function in read_functions():
        if not function.name.startswith("MPIX_"):
            print(prototype(function))
    print("/* NOLINTEND */")


if __name__ == "__main__":
    main()
