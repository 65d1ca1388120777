#include "tools/run/preload.hpp"

#include <fmt/core.h>

#include <cstdlib>
#include <filesystem>

#include "tagwire/types.hpp"

namespace tagwire::run {
namespace {

std::string path_in_build_tree(std::string name) {
  constexpr std::string_view installed = "tagwire/";
  if (name.starts_with(installed)) name.replace(0, installed.size(), "mpi/bindings/");
  return name;
}

std::string find_own_library(const std::string& name) {
  std::error_code absent;
  const auto bin = std::filesystem::read_symlink("/proc/self/exe", absent).parent_path();
  const auto installed = (bin / TAGWIRE_BIN_TO_LIB / name).lexically_normal();
  const auto in_build_tree = bin.parent_path() / "lib" / path_in_build_tree(name);
  for (const auto& path : {installed, in_build_tree}) {
    if (!std::filesystem::exists(path, absent)) continue;
    if (path.native().find_first_of(" :") == std::string::npos) return path;
    throw Error(Errc::system,
                fmt::format("cannot preload '{}': LD_PRELOAD allows no space or colon in a path",
                            path.native()));
  }
  throw Error(Errc::system,
              fmt::format("cannot preload '{}': it is not installed", installed.native()));
}

void append_entries(std::string& list, const std::string& entries) {
  list += list.empty() ? entries : ':' + entries;
}

}  // namespace

std::string find_preloads(std::span<const std::string> libraries) {
  std::string entries;
  for (const std::string& name : libraries) append_entries(entries, find_own_library(name));
  return entries;
}

void add_preloads(const std::string& entries) {
  if (entries.empty()) return;
  const char* given = std::getenv("LD_PRELOAD");
  std::string list = given != nullptr ? given : "";
  append_entries(list, entries);
  setenv("LD_PRELOAD", list.c_str(), 1);
}

}  // namespace tagwire::run
