// Finding the runner's own arguments, in the spellings of Open MPI's and MPICH's launchers.
#pragma once

#include <CLI/CLI.hpp>
#include <span>
#include <string>
#include <vector>

namespace tagwire::run {

/// An option with this type name takes two words, which are joined as "NAME=VALUE".
inline constexpr const char* name_and_value = "NAME VALUE";

/// Takes the options of `app` off the front, and a "--" that ends them, so that no parser ever
/// sees the program's arguments. Spells them as CLI11 expects. Throws std::invalid_argument.
std::vector<std::string> take_own_arguments(const CLI::App& app, std::span<char*>& arguments);

}  // namespace tagwire::run
