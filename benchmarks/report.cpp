#include "report.hpp"

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include <cstdio>
#include <utility>

namespace bench {
namespace {

class TableReport final : public Report {
 public:
  TableReport(bool validate, bool placement) : validate_(validate), placement_(placement) {}

  void begin(const Benchmark& benchmark) override {
    if (std::exchange(started_, true)) fmt::print("\n");
    fmt::print("# tagwire-bench MPI {} Test\n", benchmark.title);
    constexpr const char* by_axis[] = {"# Size", "# Depth",   "# Side",
                                       "# Size", "# Threads", "# Rows"};
    fmt::print("{:<10}", by_axis[static_cast<int>(benchmark.axis)]);
    for (const Metric& metric : benchmark.metrics) fmt::print("{:>20}", metric.heading);
    if (placement_) fmt::print("{:>20}{:>20}", "Line before (us)", "Line after (us)");
    end_line("Validation");
  }

  void add(const Benchmark& benchmark, const Measurement& row) override {
    fmt::print("{:<10}", row.setup.size);
    for (const Metric& metric : benchmark.metrics) {
      fmt::print("{:>20.2f}", metric.compute(row.setup, row.seconds_per_step));
    }
    if (row.trips) fmt::print("{:>20.3f}{:>20.3f}", row.trips->before, row.trips->after);
    end_line(row.damaged == 0 ? "Pass" : "Fail");
  }

 private:
  void end_line(std::string_view validation) const {
    if (validate_) fmt::print("{:>20}", validation);
    fmt::print("\n");
    std::fflush(stdout);
  }

  bool validate_;
  bool placement_;
  bool started_ = false;
};

class JsonReport final : public Report {
 public:
  using Json = nlohmann::ordered_json;

  JsonReport(const std::string& library, int ranks)
      : document_{{"library", library}, {"ranks", ranks}, {"results", Json::array()}} {}

  void begin(const Benchmark& /*benchmark*/) override {}

  void add(const Benchmark& benchmark, const Measurement& row) override {
    Json result{
        {"benchmark", benchmark.name}, {"size", row.setup.size}, {"iterations", row.iterations}};
    for (const Metric& metric : benchmark.metrics) {
      result[std::string(metric.key)] = metric.compute(row.setup, row.seconds_per_step);
    }
    if (row.trips) {
      result["line_before_us"] = row.trips->before;
      result["line_after_us"] = row.trips->after;
    }
    if (row.setup.touches()) result["valid"] = row.damaged == 0;
    document_["results"].push_back(std::move(result));
  }

  void finish() override { fmt::print("{}\n", document_.dump(2)); }

 private:
  Json document_;
};

}  // namespace

std::unique_ptr<Report> table_report(bool validate, bool placement) {
  return std::make_unique<TableReport>(validate, placement);
}

std::unique_ptr<Report> json_report(const std::string& library, int ranks) {
  return std::make_unique<JsonReport>(library, ranks);
}

}  // namespace bench
