// usage: comparison [--quick] [SECTION...]
// Prints each rank's notes in rank order, and fails if any check did.
#include <algorithm>
#include <iostream>
#include <string_view>
#include <utility>

#include "suite.hpp"

namespace comparison {
namespace {

struct Section {
  std::string_view name;
  void (*run)(const Ring& world);
};

constexpr Section sections[] = {
    {"send_modes", send_modes},
    {"late_receives", late_receives},
    {"exchanges", exchanges},
    {"completion", completion},
    {"persistent", persistent},
    {"probes", probes},
    {"matched_probes", matched_probes},
    {"wildcards", wildcards},
    {"tags", tags},
    {"cancellation", cancellation},
    {"truncation", truncation},
    {"error_classes", error_classes},
    {"datatypes", datatypes},
    {"reductions", reductions},
    {"communicators", communicators},
    {"collectives", collectives},
    {"derived", derived},
    {"groups", groups},
    {"attributes", attributes},
    {"topologies", topologies},
    {"forms", forms},
    {"two_groups", two_groups},
    {"windows", windows},
    {"files", files},
};

bool is_quick = false;
int failures = 0;
std::string line_prefix;
std::string notes;

/// Uses a communicator that no section sees, and as little of MPI as it can.
void print_notes(const Ring& ring) {
  std::string text = std::exchange(notes, {});
  int length = static_cast<int>(text.size());
  if (ring.rank != 0) {
    MPI_Send(&length, 1, MPI_INT, 0, 0, ring.comm);
    MPI_Send(text.data(), length, MPI_CHAR, 0, 0, ring.comm);
    return;
  }
  std::cout << text;
  for (int rank = 1; rank < ring.size; ++rank) {
    MPI_Recv(&length, 1, MPI_INT, rank, 0, ring.comm, MPI_STATUS_IGNORE);
    text.resize(length);
    MPI_Recv(text.data(), length, MPI_CHAR, rank, 0, ring.comm, MPI_STATUS_IGNORE);
    std::cout << text;
  }
  std::cout.flush();
}

void run(const std::vector<Section>& chosen) {
  const Ring world(MPI_COMM_WORLD);
  MPI_Comm reporting = MPI_COMM_NULL;
  MPI_Comm_dup(world.comm, &reporting);
  for (const Section& section : chosen) {
    line_prefix = std::string(section.name) + " rank " + std::to_string(world.rank) + ":";
    section.run(world);
    note("done");
    print_notes(Ring(reporting));
    MPI_Barrier(reporting);
  }
  MPI_Comm_free(&reporting);
}

}  // namespace

bool quick() { return is_quick; }

std::vector<int> message_lengths() {
  if (quick()) return {0, 1, 255, 4097, 70001};
  return {0, 1, 8, 57, 255, 1024, 4096, 4097, 8193, 16385, 65536, 70001, 262147, (2 << 20) + 5};
}

Bytes payload(int length, int seed) {
  Bytes bytes(length);
  std::uint32_t state = seed;
  for (unsigned char& byte : bytes) {
    state = state * 1664525 + 1013904223;
    byte = (state >> 24) ^ (state >> 8);
  }
  return bytes;
}

void add_line(const std::string& line) { notes += line_prefix + line + '\n'; }

void expect(bool holds, const char* condition, const char* file, int line) {
  if (holds) return;
  ++failures;
  note("FAILED", condition);
  // At once as well, because a wrong result often ends in a hang.
  std::cerr << line_prefix + ' ' + file + ':' + std::to_string(line) + ": " + condition + '\n';
}

int count_of(const MPI_Status& status, MPI_Datatype type) {
  int count = -1;
  MPI_Get_count(&status, type, &count);
  return count;
}

void expect_envelope(const MPI_Status& status, int source, int tag, int length) {
  note("from", status.MPI_SOURCE, "tag", status.MPI_TAG, "length", count_of(status));
  EXPECT(status.MPI_SOURCE == source);
  EXPECT(status.MPI_TAG == tag);
  EXPECT(count_of(status) == length);
}

}  // namespace comparison

int main(int argc, char** argv) {
  using comparison::sections;
  std::vector<comparison::Section> chosen;
  for (const std::string_view word : std::vector<std::string_view>(argv + 1, argv + argc)) {
    const auto* found = std::find_if(std::begin(sections), std::end(sections),
                                     [&](const auto& section) { return section.name == word; });
    if (found != std::end(sections)) {
      chosen.push_back(*found);
    } else if (word == "--quick") {
      comparison::is_quick = true;
    } else {
      std::cerr << "comparison: no section is called " << word << '\n';
      return 2;
    }
  }
  if (chosen.empty()) chosen.assign(std::begin(sections), std::end(sections));

  MPI_Init(&argc, &argv);
  comparison::run(chosen);
  MPI_Finalize();
  return comparison::failures == 0 ? 0 : 1;
}
