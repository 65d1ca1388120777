"""Prints the C++ functions behind the Fortran interfaces. fortran/ has what they are made of."""

from collections.abc import Iterator

from c_binding import c_type
from fortran_modules import Specific, specifics
from table import HANDLES, IS_ROOT, LENGTHS, Argument

# How an argument is passed on, by its kind, or by its intent and kind. {} is its name.
CONVERSIONS = {
    "buffer": "to_buffer({})",
    "status": "to_status({})",
    "weights": "to_weights({})",
    "errcodes": "to_errcodes({})",
    "ranges": "reinterpret_cast<int(*)[3]>({})",
    "MPI_F08_status": "{}",
    "pointer": "AddressOut{{{}}}",
    "in string": "StringIn{{{0}, {0}_length}}",
    "out string": "StringOut{{{0}, {0}_length}}",
    "in attribute": "to_attribute(*{})",
    "in int_attribute": "to_attribute(*{})",
    "request_address": "OneHandle<MPI_Request, Intent::in>({})",
    "in argc": "0",
    "inout argc": "nullptr",
    "argv": "nullptr",
}
STORED_AS = {
    "attribute": "MPI_Aint",
    "state": "MPI_Aint",
    "int_attribute": "int",
    "int_state": "int",
    "pointer": "void*",
    "strings": "char",
    "string_lists": "char",
    **dict.fromkeys([*HANDLES, "request_address"], "int"),
}
# Leading blanks are no part of these strings.
STRIPPED = {"key", "value", "command"}


def has_state(specific: Specific) -> bool:
    return any(argument.kind.endswith("state") for argument in specific.arguments)


def parameters(specific: Specific) -> str:
    given, hidden = [], []
    for argument in specific.arguments:
        stored = STORED_AS.get(argument.kind, c_type(argument.kind))
        if argument.kind == "buffer" and specific.has_descriptors:
            stored = "const CFI_cdesc_t"
        if argument.is_callback and has_state(specific):
            stored = "Procedure"
        given.append(f"{stored}* {argument.name}")
        if stored == "char":
            hidden.append(f"std::size_t {argument.name}_length")
    return ", ".join(given + ["int* ierror"] * specific.has_ierror + hidden)


def in_fortran(expression: str) -> str:
    return expression.format(comm="to_handle<MPI_Comm>(comm)", at="*")


def handles(argument: Argument) -> str:
    name, handle, length = argument.name, HANDLES[argument.kind], argument.length
    types = f"<{handle}, Intent::{argument.intent}>"
    if length is None:
        maker = f"to_handle<{handle}>" if argument.intent == "in" else f"OneHandle{types}"
        return f"{maker}({name})"
    size = in_fortran(LENGTHS.get(length, f"*{length}"))
    if name == "sendtypes" and length == "peers":
        size = f"is_in_place(sendbuf) ? 0 : {size}"
    return f"Handles{types}({name}, {size})"


def converted(argument: Argument, specific: Specific) -> str:
    name, kind, others = argument.name, argument.kind, specific.arguments
    if kind in HANDLES:
        return handles(argument)
    if kind in ("strings", "string_lists"):
        maker = "CommandsIn" if kind == "strings" and argument.length else "ArgumentsIn"
        count = in_fortran(LENGTHS.get(argument.length or "", IS_ROOT))
        return f"{maker}({name}, {name}_length, {count})"
    if kind == "pointer" and argument not in others:
        return "AddressOut{nullptr}"
    if kind == "index":
        return f"IndicesOut({name}, {argument.length})" if argument.length else f"IndexOut({name})"
    if kind.endswith("attribute") and argument.intent == "out":
        key = next(each.name for each in others if each.name.endswith("keyval"))
        return f"AttributeOut({name}, *{key})"
    if kind == "string" and argument.intent == "in" and name in STRIPPED:
        return f"StringIn{{{name}, {name}_length, true}}"
    if argument.intent == "inout" and any(each.length == name for each in others):
        return f"StringLength{{{name}}}"
    if pattern := CONVERSIONS.get(f"{argument.intent} {kind}", CONVERSIONS.get(kind)):
        return pattern.format(name)
    by_value = argument.intent == "in" and argument.length is None and not argument.is_callback
    return f"*{name}" if by_value else name


def sections(specific: Specific, passed: dict[str, str]) -> tuple[list[str], list[str]]:
    """The statements before and after a call that takes descriptors. Changes what is passed."""
    is_collective = {"comm", "request"} <= passed.keys() and not {"tag", "sendtag"} & passed.keys()
    owner = next((passed[name] for name in ("comm", "win", "fh") if name in passed), "")
    before, after = [], []
    for buffer in (each for each in specific.arguments if each.kind == "buffer"):
        name, section = buffer.name, f"{buffer.name}_section"
        if buffer.length == "first":
            passed[name] = f"to_buffer({name}->base_addr)"
            continue
        passed[name], given = f"{section}.address", name
        if buffer.length:
            count, datatype = buffer.length.split("*")
            given += f", {passed[count]}, {passed[datatype]}"
            passed[count], passed[datatype] = f"{section}.count", f"{section}.type"
        before.append(f"Section {section}({given});")
        if is_collective:
            before.append(f"if ({section}.scattered) {section}.stage();")
            is_written = str(buffer.intent != "in").lower()
            after.append(f"if (code == MPI_SUCCESS) {section}.follow(request, {is_written});")
        else:
            handler = owner if owner.startswith("to_handle") else "MPI_COMM_NULL"
            refusal = f'refuse_section("P{specific.function.name}", "{name}", {handler})'
            before.append(f"if ({section}.scattered) return give(ierror, {refusal});")
    return before, after


def body(specific: Specific) -> list[str]:
    function = specific.function
    passed = {a.name: converted(a, specific) for a in function.arguments if a.kind != "varargs"}
    before, after = sections(specific, passed) if specific.has_descriptors else ([], [])
    listed = ", ".join(passed.values())
    call = f"P{function.name}({listed})"
    if has_state(specific):
        call = f"with_callbacks(P{function.name}, {listed})"
    if not specific.has_ierror:
        return [f"return {call};" if function.result else f"{call};"]
    return [*before, f"const int code = {call};", *after, "give(ierror, code);"]


def definitions() -> Iterator[str]:
    """Specifics with the same definition are one function under several names."""
    first_names: dict[str, str] = {}
    for specific in specifics():
        # gfortran's linker name, unless the interface is bind(C).
        name = specific.name if specific.has_descriptors else f"{specific.name.lower()}_"
        twin = f"P{name}" if specific.has_descriptors else f"p{name}"
        text = f"({parameters(specific)}) {{\n  " + "\n  ".join(body(specific)) + "\n}"
        first = first_names.setdefault(text, twin)
        if first == twin:
            yield f"{c_type(specific.function.result or 'void')} {twin}{text}"
        else:
            yield f"TAGWIRE_FORTRAN_ALIAS({twin}, {first});"
        yield f"TAGWIRE_FORTRAN_ALIAS({name}, {first});"


def main() -> None:
    print("// Generated from tagwire's table of MPI's functions. NOLINTBEGIN")
    for header in "arguments", "callbacks", "sections":
        print(f'#include "lib/mpi/bindings/fortran/{header}.hpp"')
    print('#pragma GCC diagnostic ignored "-Wunused-parameter"')
    print("#pragma GCC visibility push(default)")
    print('namespace tagwire::mpi::fortran {\nextern "C" {')
    print("\n".join(definitions()))
    print("}\n}\n#pragma GCC visibility pop\n// NOLINTEND")


if __name__ == "__main__":
    main()
