// tagwire-bench: times the kernels and reports from rank 0.
#include <fmt/core.h>
#include <mpi.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <fstream>
#include <new>
#include <stdexcept>
#include <string>

#include "benchmark.hpp"
#include "device.hpp"
#include "options.hpp"
#include "placement.hpp"
#include "report.hpp"

#ifdef WITH_CHECK
#include "check/check.hpp"
#endif

namespace bench {
namespace {

/// The seconds that the slowest rank takes, known to all.
double time_steps(Kernel& kernel, std::int64_t steps) {
  MPI_Barrier(MPI_COMM_WORLD);
  const double start = MPI_Wtime();
  for (std::int64_t left = kernel.takes_part() ? steps : 0; left > 0; --left) kernel.step();
  double seconds = MPI_Wtime() - start;
  MPI_Allreduce(MPI_IN_PLACE, &seconds, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
  return seconds;
}

Measurement measure(const Benchmark& benchmark, const Setup& setup, const Options& options,
                    PlacementProbe* probe) {
  const Repeats usual = setup.size <= 8192 ? benchmark.small : benchmark.large;
  const auto kernel = benchmark.prepare(setup);
  if (!benchmark.once) time_steps(*kernel, options.warmup.value_or(usual.warmup));

  std::int64_t steps =
      options.seconds || benchmark.once ? 1 : options.iterations.value_or(usual.timed);
  double trip_before = probe ? probe->line_trip() : 0;
  double seconds = time_steps(*kernel, steps);
  while (!benchmark.once && options.seconds && seconds < *options.seconds) {
    const double growth = std::min(1.2 * *options.seconds / seconds, 30.0);
    steps = static_cast<std::int64_t>(std::ceil(static_cast<double>(steps) * growth));
    if (probe) trip_before = probe->line_trip();
    seconds = time_steps(*kernel, steps);
  }
  std::optional<LineTrips> trips;
  if (probe) trips = {trip_before, probe->line_trip()};

  std::int64_t damaged = kernel->damaged();
  MPI_Allreduce(MPI_IN_PLACE, &damaged, 1, MPI_INT64_T, MPI_SUM, MPI_COMM_WORLD);
  return {setup, steps, seconds / static_cast<double>(steps), damaged, trips};
}

std::string library_version() {
  std::string text(MPI_MAX_LIBRARY_VERSION_STRING, '\0');
  int length = 0;
  MPI_Get_library_version(text.data(), &length);
  return text.substr(0, text.find_first_of(std::string_view(",\n\0", 3)));
}

int run(const Options& options, std::span<const Table> tables, PlacementProbe* probe, int rank,
        int ranks) {
  std::unique_ptr<Report> report;
  if (rank == 0) {
    report = options.json ? json_report(library_version(), ranks)
                          : table_report(options.validate, options.placement);
  }
  std::int64_t damaged = 0;
  for (const auto& [benchmark, sizes, offsets] : tables) {
    if (report) report->begin(*benchmark);
    for (const int size : sizes) {
      const Setup setup{rank,
                        ranks,
                        size,
                        options.window,
                        options.validate,
                        benchmark->touched,
                        offsets,
                        options.device ? Memory::device : Memory::heap};
      const Measurement row = measure(*benchmark, setup, options, probe);
      if (report) report->add(*benchmark, row);
      damaged += row.damaged;
    }
  }
  if (!report) return 0;
  report->finish();
  std::fflush(stdout);
  if (damaged == 0) return 0;
  fmt::print(stderr, "tagwire-bench: {} messages arrived damaged\n", damaged);
  return 1;
}

/// Between cues the ranks sleep outside MPI, so the jobs of several libraries can take turns.
int run_on_cue(const Options& options, PlacementProbe* probe, int rank, int ranks) {
  std::ifstream cues{fmt::format("{}/{}", options.cues, rank)};
  int status = 0;
  for (std::size_t table = 0; cues >> table && table < options.tables.size();) {
    status |= run(options, {&options.tables[table], 1}, probe, rank, ranks);
  }
  return status;
}

int run(const Options& options, int rank, int ranks) {
#ifdef WITH_CHECK
  if (options.check) return check::run_check(rank, options.seconds.value_or(50), options.report);
#endif
  if (options.device) choose_device();
  const auto probe = options.placement ? PlacementProbe::open(rank) : nullptr;
  if (options.placement && !probe) return 1;
  if (!options.cues.empty()) return run_on_cue(options, probe.get(), rank, ranks);
  return run(options, options.tables, probe.get(), rank, ranks);
}

}  // namespace
}  // namespace bench

int main(int argc, char** argv) {
#ifdef WITH_CHECK
  if (argc == 2 && argv[1] == bench::check::trial_flag) return bench::check::run_trial();
  if (std::count(argv, argv + argc, std::string_view{"--check"}) > 0)
    bench::check::prefer_plain_transports();
#endif
  // MPI starts before the options are parsed, since only rank 0 may speak of mistakes.
  const bool threads = std::count(argv, argv + argc, std::string_view{"--thread-multiple"}) > 0;
  int provided = 0;
  MPI_Init_thread(&argc, &argv, threads ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE, &provided);
  int rank = 0;
  int ranks = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);

  int status = 0;
  try {
    const auto parsed = bench::parse_options(argc, argv, ranks, rank == 0);
    const auto* options = std::get_if<bench::Options>(&parsed);
    status = options ? bench::run(*options, rank, ranks) : get<bench::ExitStatus>(parsed).value;
  } catch (const std::bad_alloc&) {
    fmt::print(stderr, "tagwire-bench: out of memory; lower --sizes or --window\n");
    MPI_Abort(MPI_COMM_WORLD, 1);
  } catch (const std::runtime_error& error) {
    fmt::print(stderr, "tagwire-bench: {}\n", error.what());
    MPI_Abort(MPI_COMM_WORLD, 1);
  }
  std::fflush(stdout);
  MPI_Finalize();
  // A launcher may end the job at the first failure, so only the rank that explains it fails.
  return rank == 0 ? status : 0;
}
