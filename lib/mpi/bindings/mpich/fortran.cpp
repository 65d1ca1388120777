// What MPICH's Fortran libraries expect of the C library, beside callbacks and attributes.
#include <dlfcn.h>

#include <string>

#include "lib/mpi/bindings/mpich/arguments.hpp"

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are a type and names.
/// A program may have its own copy of such a variable, so none is const.
#define DEFINE_VARIABLE(Type, name, value)            \
  extern Type their_##name TAGWIRE_EXPORTED_AS(name); \
  Type their_##name = value
// NOLINTEND(bugprone-macro-parentheses)

// These are variables here.
#undef MPI_F_STATUS_IGNORE
#undef MPI_F_STATUSES_IGNORE
#undef MPI_F08_STATUS_IGNORE
#undef MPI_F08_STATUSES_IGNORE

namespace tagwire::mpi::mpich {

DEFINE_VARIABLE(int, MPIR_fortran_true, 1);
DEFINE_VARIABLE(int, MPIR_fortran_false, 0);
DEFINE_VARIABLE(void*, MPI_F_STATUS_IGNORE, nullptr);
DEFINE_VARIABLE(void*, MPI_F_STATUSES_IGNORE, nullptr);
DEFINE_VARIABLE(int, MPIR_F08_MPI_BOTTOM, 0);
DEFINE_VARIABLE(int, MPIR_F08_MPI_IN_PLACE, 0);
DEFINE_VARIABLE(Status, MPIR_F08_MPI_STATUS_IGNORE_OBJ, {});
DEFINE_VARIABLE(Status, MPIR_F08_MPI_STATUSES_IGNORE_OBJ, {});
DEFINE_VARIABLE(Status*, MPI_F08_STATUS_IGNORE, &their_MPIR_F08_MPI_STATUS_IGNORE_OBJ);
DEFINE_VARIABLE(Status*, MPI_F08_STATUSES_IGNORE, &their_MPIR_F08_MPI_STATUSES_IGNORE_OBJ);
DEFINE_VARIABLE(int*, MPIR_C_MPI_UNWEIGHTED, MPI_UNWEIGHTED);
DEFINE_VARIABLE(int*, MPIR_C_MPI_WEIGHTS_EMPTY, MPI_WEIGHTS_EMPTY);

// The rest is in the Fortran library itself from MPICH 3.3 on.
DEFINE_VARIABLE(int, MPIR_F_TRUE, 1);
DEFINE_VARIABLE(int, MPIR_F_FALSE, 0);
DEFINE_VARIABLE(int, MPIR_F_NeedInit, 1);
DEFINE_VARIABLE(void*, MPIR_F_MPI_BOTTOM, nullptr);
DEFINE_VARIABLE(void*, MPIR_F_MPI_IN_PLACE, nullptr);
DEFINE_VARIABLE(void*, MPIR_F_MPI_UNWEIGHTED, nullptr);
DEFINE_VARIABLE(void*, MPIR_F_MPI_WEIGHTS_EMPTY, nullptr);
DEFINE_VARIABLE(void*, MPI_F_ERRCODES_IGNORE, nullptr);
DEFINE_VARIABLE(void*, MPI_F_ARGVS_NULL, nullptr);
DEFINE_VARIABLE(void*, MPIR_C_MPI_ARGV_NULL, nullptr);
DEFINE_VARIABLE(void*, MPIR_C_MPI_ARGVS_NULL, nullptr);
DEFINE_VARIABLE(void*, MPIR_C_MPI_ERRCODES_IGNORE, nullptr);
DEFINE_VARIABLE(std::intptr_t, MPIR_C_MPI_STATUS_IGNORE, constants::status_ignore);
DEFINE_VARIABLE(std::intptr_t, MPIR_C_MPI_STATUSES_IGNORE, constants::statuses_ignore);

// The common blocks of mpif.h.
using Ints7 = std::array<int, 7>;
using Ints6 = std::array<int, 6>;
using Chars2 = std::array<char, 2>;
DEFINE_VARIABLE(Ints7, mpipriv1_, {});
DEFINE_VARIABLE(Ints6, mpipriv2_, {});
DEFINE_VARIABLE(Chars2, mpiprivc_, {});
DEFINE_VARIABLE(int, mpifcmb5_, 0);
DEFINE_VARIABLE(int, mpifcmb9_, 0);

/// Notes the addresses of mpif.h's constants. A later Fortran library has a function of this name
/// that knows of more, and which this one hides.
void note_fortran_constants() TAGWIRE_EXPORTED_AS(mpirinitf_);
void note_fortran_constants() {
  Dl_info own{};
  dladdr(&library, &own);
  for (const char* name : {"libmpifort.so.12", "libmpichfort.so.12"}) {
    void* fortran = dlopen(name, RTLD_LAZY | RTLD_NOLOAD);
    void* found = fortran != nullptr ? dlsym(fortran, "mpirinitf_") : nullptr;
    if (Dl_info place{}; dladdr(found, &place) != 0 && place.dli_fbase != own.dli_fbase)
      return reinterpret_cast<void (*)()>(found)();
  }
  their_MPIR_F_MPI_BOTTOM = their_mpipriv1_.data();
  their_MPIR_F_MPI_IN_PLACE = &their_mpipriv1_[1];
  their_MPI_F_STATUS_IGNORE = &their_mpipriv1_[2];
  their_MPI_F_STATUSES_IGNORE = their_mpipriv2_.data();
  their_MPI_F_ERRCODES_IGNORE = &their_mpipriv2_[5];
  their_MPI_F_ARGVS_NULL = their_mpiprivc_.data();
  their_MPIR_F_MPI_UNWEIGHTED = &their_mpifcmb5_;
  their_MPIR_F_MPI_WEIGHTS_EMPTY = &their_mpifcmb9_;
}

// With these two, the Fortran library of MPICH 3 reports an error of its own.
int error_code_for(int, int, const char*, int, int) TAGWIRE_EXPORTED_AS(MPIR_Err_create_code);
int error_code_for(int /*earlier*/, int /*is_fatal*/, const char* /*function*/, int /*line*/,
                   int error_class) {
  return error_class;
}

int raise_for(void* comm, const char* function, int code) TAGWIRE_EXPORTED_AS(MPIR_Err_return_comm);
int raise_for(void* /*comm*/, const char* function, int code) {
  return fail((std::string{"P"} + function).c_str(), Error::in(code),
              "MPICH's Fortran library has refused an argument");
}

}  // namespace tagwire::mpi::mpich
