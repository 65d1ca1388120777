#include "placement.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <mpi.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <cstdint>
#include <cstring>
#include <random>
#include <string>

#include "cache_line.h"

namespace bench {
namespace {

/// Gives 0 or an errno.
int map_segment(const std::string& name, bool create, std::size_t length, void*& address) {
  const int file = shm_open(name.c_str(), create ? O_RDWR | O_CREAT | O_EXCL : O_RDWR, 0600);
  if (file < 0) return errno;
  int error = posix_fallocate(file, 0, static_cast<off_t>(length));
  if (error == 0) {
    address = mmap(nullptr, length, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (address == MAP_FAILED) error = errno;
  }
  close(file);
  return error;
}

}  // namespace

struct PlacementProbe::Shared {
  CacheLine arrivals[2];
  CacheLines lines;
};

std::unique_ptr<PlacementProbe> PlacementProbe::open(int rank) {
  std::random_device random;
  std::int64_t number = std::uniform_int_distribution<std::int64_t>{}(random);
  MPI_Allreduce(MPI_IN_PLACE, &number, 1, MPI_INT64_T, MPI_MAX, MPI_COMM_WORLD);
  const std::string name = fmt::format("/tagwire-bench-{:x}", number);

  void* address = MAP_FAILED;
  int error = 0;
  for (int turn = 0; turn < 2 && error == 0; ++turn) {
    if (turn == rank) error = map_segment(name, rank == 0, sizeof(Shared), address);
    MPI_Allreduce(MPI_IN_PLACE, &error, 1, MPI_INT, MPI_MAX, MPI_COMM_WORLD);
  }
  if (rank == 0) shm_unlink(name.c_str());
  if (error == 0) {
    return std::unique_ptr<PlacementProbe>(new PlacementProbe(static_cast<Shared*>(address), rank));
  }
  if (address != MAP_FAILED) munmap(address, sizeof(Shared));
  if (rank == 0) {
    fmt::print(stderr, "tagwire-bench: --placement needs both ranks to share /dev/shm: {}\n",
               std::strerror(error));
  }
  return nullptr;
}

PlacementProbe::~PlacementProbe() { munmap(shared_, sizeof(Shared)); }

double PlacementProbe::line_trip() {
  const long visit = load_count(&shared_->arrivals[rank_]) + 1;
  store_count(&shared_->arrivals[rank_], visit);
  // The other rank may still be in an MPI call that cannot end unless this one makes progress.
  while (load_count(&shared_->arrivals[1 - rank_]) < visit) {
    int found = 0;
    MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE);
  }
  if (rank_ == 0) return time_cache_lines(&shared_->lines);
  echo_cache_lines(&shared_->lines);
  return 0;
}

}  // namespace bench
