"""Each rank writes a row and a column of a file, which rank 0 then reads without MPI."""

import sys

import h5py
import numpy
from mpi4py import MPI

world = MPI.COMM_WORLD
values = numpy.arange(1000) + 1000 * world.rank
with h5py.File(sys.argv[1], "w", driver="mpio", comm=world) as file:
    file.create_dataset("rows", (world.size, 1000), "i8")[world.rank] = values
    columns = file.create_dataset("columns", (1000, world.size), "i8")
    with columns.collective:
        columns[:, world.rank] = values
        assert (columns[:, world.rank] == values).all()

if world.rank == 0:
    with h5py.File(sys.argv[1]) as file:
        expected = numpy.arange(1000 * world.size)
        right = [(file["rows"][:].ravel() == expected), (file["columns"][:].T.ravel() == expected)]
        print(*(matches.sum() for matches in right))
