#include "tools/run/spawn_plan.hpp"

#include <algorithm>
#include <filesystem>
#include <sstream>

#include "tools/run/mapping.hpp"

namespace tagwire::run {
namespace {

/// One of the names may have a user in front, or a domain behind.
bool name_one_host(std::string one, std::string other) {
  one.erase(0, one.find('@') + 1);
  other.erase(0, other.find('@') + 1);
  return one == other || one.starts_with(other + '.') || other.starts_with(one + '.');
}

class SpawnPlanner {
 public:
  SpawnPlanner(const control::SpawnRequest& request, const Parent& parent, Hosts vacancies,
               const Options& options)
      : request_(request), parent_(parent), vacancies_(std::move(vacancies)), options_(options) {}

  JobPlan plan() && {
    for (const Part& part : request_.parts) {
      if (part.count < 0 || part.count > most_ranks - plan_.ranks) {
        refuse("a job has at most {} ranks", most_ranks);
      }
      const auto program = static_cast<std::uint32_t>(plan_.programs.size());
      plan_.programs.push_back(program_of(part));
      const Hosts named = hosts_of(part);
      if (named.empty()) {
        for (Rank i = 0; i < part.count; ++i) add_rank(vacant_host(), program);
      } else {
        for (const std::size_t place : options_.distribution.place(part.count, named)) {
          add_rank(named[place].name, program);
        }
      }
    }
    if (plan_.ranks == 0) refuse("a job has at least one rank");
    plan_.parent_value = control::as_text(request_.parent_value);
    return std::move(plan_);
  }

 private:
  using Part = control::SpawnRequest::Part;

  [[nodiscard]] std::string from_caller(const std::string& path) const {
    if (path.empty()) return request_.caller_directory;
    return std::filesystem::path{request_.caller_directory} / path;
  }

  [[nodiscard]] Program program_of(const Part& part) const {
    if (part.command.empty() || part.command.front().empty()) refuse("a program needs a name");
    Program program{part.command, parent_.program.variables, from_caller(part.directory), {}, {}};
    for (const std::string& variable : part.variables) {
      if (variable.find('=') == std::string::npos || variable.front() == '=') {
        refuse("'{}' is not a variable in the form NAME=value", variable);
      }
      program.variables.push_back(variable);
    }
    std::istringstream path{part.path};
    for (std::string directory; std::getline(path, directory, ':');) {
      program.searched_first.push_back(from_caller(directory));
    }
    if (!part.directory.empty()) {
      const bool has_slash = part.command.front().find('/') != std::string::npos;
      (has_slash ? program.searched_first : program.searched_last).push_back(from_caller(""));
    }
    return program;
  }

  [[nodiscard]] Hosts hosts_of(const Part& part) const {
    Hosts hosts;
    if (!part.hostfile.empty()) add_host_file(hosts, from_caller(part.hostfile));
    try {
      if (!part.hosts.empty()) add_host_list(hosts, part.hosts);
    } catch (const std::invalid_argument& mistake) {
      refuse("in the hosts '{}': {}", part.hosts, mistake.what());
    }
    for (Host& host : hosts) host.name = destination_of(host.name);
    return hosts;
  }

  [[nodiscard]] std::string destination_of(const std::string& name) const {
    if (name == "localhost" || name == "127.0.0.1" || name == request_.caller_host) {
      return parent_.host;
    }
    std::string destination = options_.allocation.destination(name);
    if (options_.client || options_.allocation.has_slurm_node(destination) ||
        std::ranges::count(options_.hosts, destination, &Host::name) > 0) {
      return destination;
    }
    for (const Host& host : options_.hosts) {
      if (!host.name.empty() && name_one_host(host.name, name)) return host.name;
    }
    if (name_one_host(name, request_.caller_host)) return parent_.host;
    refuse("host {} is not among those that tagwire-run was given (see --host)", name);
  }

  [[nodiscard]] std::string vacant_host() const {
    if (vacancies_.empty()) return parent_.host;
    const auto has_room = [](const Host& host) { return host.slots > 0; };
    const auto first = std::ranges::find_if(vacancies_, has_room);
    if (first != vacancies_.end() && !options_.distribution.by_node) return first->name;
    return std::ranges::max_element(vacancies_, {}, &Host::slots)->name;
  }

  void add_rank(const std::string& host, std::uint32_t program) {
    plan_.add_rank(host, program);
    const auto vacancy = std::ranges::find(vacancies_, host, &Host::name);
    if (vacancy != vacancies_.end()) --vacancy->slots;
  }

  const control::SpawnRequest& request_;
  const Parent& parent_;
  Hosts vacancies_;
  const Options& options_;
  JobPlan plan_;
};

}  // namespace

JobPlan plan_spawn(const control::SpawnRequest& request, const Parent& parent, Hosts vacancies,
                   const Options& options) {
  return SpawnPlanner{request, parent, std::move(vacancies), options}.plan();
}

}  // namespace tagwire::run
