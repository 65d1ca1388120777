// The three forms of a collective: it runs to its end, starts now, or starts at each MPI_Start.
#pragma once

#include "lib/mpi/call.hpp"
#include "lib/mpi/collectives/schedule.hpp"

namespace tagwire::mpi {

struct Form {
  using Kind = Schedule::Form;

  /// Ends a call on its communicator. `plan` writes the steps.
  template <class Plan>
  int run(Call& call, const Plan& plan) const {
    if (kind != Kind::blocking && !call.check_pointer(request, "request")) return call.error();
    Schedule::Owner schedule = Schedule::open(call.communicator(), kind);
    plan(*schedule);
    if (kind != Kind::blocking) return hand_over(call, std::move(schedule));
    return call.check(schedule->finish()) ? MPI_SUCCESS : call.error();
  }
  int hand_over(Call& call, Schedule::Owner schedule) const;

  Kind kind = Kind::blocking;
  MPI_Request* request = nullptr;
};

}  // namespace tagwire::mpi
