"""Prints a profiling wrapper for each MPI function, which hands its buffers to twins.cpp."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "lib/mpi/bindings"))

from c_binding import c_parameter  # noqa: E402
from table import read_functions  # noqa: E402

# What these are given is the library's to use, or no message's data.
HOST_ONLY = ("Buffer_attach", "attach_buffer", "Free_mem", "fortran_booleans")


def wrapper(function):
    parameters = ", ".join(map(c_parameter, function.arguments)) or "void"
    moved = not function.name.endswith(HOST_ONLY)
    arguments = ", ".join(
        f"twin_of({it.name})" if moved and it.kind == "buffer" else it.name
        for it in function.arguments
    )
    return f"""int {function.name}({parameters}) {{
  twins_enter();
  const int returned = P{function.name}({arguments});
  twins_leave();
  return returned;
}}"""


print("""/* NOLINTBEGIN */
#include <mpi.h>
void twins_enter(void);
void twins_leave(void);
void* twin_of(const void* buffer);""")
for each in read_functions():
    if each.result is None and not each.is_twin and each.name != "MPI_Pcontrol":
        print(wrapper(each))
print("/* NOLINTEND */")
