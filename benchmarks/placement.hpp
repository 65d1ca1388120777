// How near each other the cores of a job's two ranks are. A hypervisor changes that at any time.
#pragma once

#include <memory>

namespace bench {

/// Times a cache line's trip between the two ranks, in shared memory that MPI knows nothing of.
/// Both ranks make every call.
class PlacementProbe {
 public:
  /// Null on both ranks if they cannot share memory, which one of them explains.
  static std::unique_ptr<PlacementProbe> open(int rank);

  PlacementProbe(const PlacementProbe&) = delete;
  PlacementProbe& operator=(const PlacementProbe&) = delete;
  ~PlacementProbe();

  /// Microseconds one way. Only rank 0 learns them.
  double line_trip();

 private:
  struct Shared;

  PlacementProbe(Shared* shared, int rank) : shared_(shared), rank_(rank) {}

  Shared* shared_;
  int rank_;
};

}  // namespace bench
