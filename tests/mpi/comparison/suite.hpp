// The comparison suite is plain MPI whose output is the same on every correct library. A section
// checks its own results with EXPECT and writes what it saw with note(). It never notes a handle
// or the value of an MPI constant, which differ between libraries.
#pragma once

#include <mpi.h>

#include <cstdint>
#include <sstream>
#include <string>
#include <vector>

#define EXPECT(...) comparison::expect((__VA_ARGS__), #__VA_ARGS__, __FILE__, __LINE__)

namespace comparison {

/// Excuses Open MPI 4.1 from the few checks that it fails. Each use names the fault.
#ifdef OPEN_MPI
inline constexpr bool is_open_mpi = true;
#else
inline constexpr bool is_open_mpi = false;
#endif

/// This rank's place in a communicator whose ranks form a ring.
struct Ring {
  explicit Ring(MPI_Comm its_comm) : comm(its_comm) {
    MPI_Comm_rank(comm, &rank);
    MPI_Comm_size(comm, &size);
    next = (rank + 1) % size;
    previous = (rank + size - 1) % size;
  }

  MPI_Comm comm;
  int rank = 0;
  int size = 0;
  int next = 0;
  int previous = 0;
};

using Bytes = std::vector<unsigned char>;

/// Whether to leave out the largest sizes, for slow transports.
bool quick();

/// Lengths in bytes, on both sides of the thresholds that libraries tend to have.
std::vector<int> message_lengths();

/// Bytes that depend on `seed` and on their position.
Bytes payload(int length, int seed);

void expect(bool holds, const char* condition, const char* file, int line);
void add_line(const std::string& line);

template <class... Words>
void note(const Words&... words) {
  std::ostringstream line;
  ((line << ' ' << words), ...);
  add_line(line.str());
}

/// A hash of values whose type has no padding.
template <class T>
std::uint64_t digest(const std::vector<T>& values) {
  std::uint64_t hash = values.size();
  const auto* bytes = reinterpret_cast<const unsigned char*>(values.data());
  for (std::size_t i = 0; i < values.size() * sizeof(T); ++i) hash = hash * 1000003 + bytes[i];
  return hash;
}

int count_of(const MPI_Status& status, MPI_Datatype type = MPI_BYTE);

/// Checks and notes the envelope of a received or probed message of bytes.
void expect_envelope(const MPI_Status& status, int source, int tag, int length);

// The sections.
void send_modes(const Ring& world);
void late_receives(const Ring& world);
void exchanges(const Ring& world);
void completion(const Ring& world);
void persistent(const Ring& world);
void probes(const Ring& world);
void matched_probes(const Ring& world);
void wildcards(const Ring& world);
void tags(const Ring& world);
void cancellation(const Ring& world);
void truncation(const Ring& world);
void error_classes(const Ring& world);
void datatypes(const Ring& world);
void reductions(const Ring& world);
void communicators(const Ring& world);
void collectives(const Ring& world);
void derived(const Ring& world);
void groups(const Ring& world);
void attributes(const Ring& world);
void topologies(const Ring& world);
void forms(const Ring& world);
void two_groups(const Ring& world);
void windows(const Ring& world);
void files(const Ring& world);

}  // namespace comparison
