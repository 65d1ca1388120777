"""Messages, a user's reduction and a window. Rank 0 prints what every rank has found."""

import json

import numpy
from mpi4py import MPI

world = MPI.COMM_WORLD
rank, size = world.rank, world.size
found = {"library": MPI.Get_library_version().split()[0]}

status = MPI.Status()
found["object"] = world.sendrecv({"from": rank}, (rank + 1) % size, sendtag=7, status=status)
found["status"] = [status.source, status.tag]

values, incoming = numpy.arange(100_000.0) * (rank + 1), numpy.empty(100_000)
requests = [world.Irecv(incoming, (rank - 1) % size), world.Isend(values, (rank + 1) % size)]
MPI.Request.Waitall(requests)
found["array"] = incoming.sum()
world.Allreduce(MPI.IN_PLACE, values)
found["sum"] = values.sum()


def append_digit(left, right, datatype):
    assert datatype == MPI.INT64_T
    digits = numpy.frombuffer(right, "i8")
    digits += numpy.frombuffer(left, "i8") * 10 ** len(str(digits[0]))


number = numpy.array([rank + 1], "i8")
world.Allreduce(MPI.IN_PLACE, [number, MPI.INT64_T], MPI.Op.Create(append_digit, commute=False))
found["digits"] = int(number[0])

total = numpy.zeros(1)
window = MPI.Win.Create(total, comm=world)
window.Fence()
for target in range(size):
    window.Accumulate(numpy.array([rank + 1.0]), target)
window.Fence()
window.Free()
found["window"] = total[0]

try:
    world.send(None, size)
except MPI.Exception as error:
    found["error"] = error.Get_error_class() == MPI.ERR_RANK

everyone = world.gather(found)
if rank == 0:
    print(json.dumps(everyone))
