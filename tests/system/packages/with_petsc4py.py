"""Solves -u'' = 2 with the options given. Prints the ranks, the peak, the sum and the method."""

import sys

from petsc4py import PETSc

POINTS = 199  # Between zeros at 0 and 200, so that u = x (200 - x).

PETSc.Options().insertString(" ".join(sys.argv[1:]))
matrix = PETSc.Mat().createAIJ([POINTS, POINTS], nnz=3)
for row in range(*matrix.getOwnershipRange()):
    for column in range(max(row - 1, 0), min(row + 2, POINTS)):
        matrix[row, column] = 2 if column == row else -1
matrix.assemble()
solution, load = matrix.createVecs()
load.set(2)

solver = PETSc.KSP().create()
solver.setOperators(matrix)
solver.setTolerances(rtol=1e-12)
solver.setFromOptions()
solver.solve(load, solution)
method = solver.getPC().getFactorSolverType() or solver.getType()
PETSc.Sys.Print(PETSc.COMM_WORLD.size, solution.max()[1], solution.sum(), method)
