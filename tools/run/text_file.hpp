// Host files and rank files, however an editor has saved them.
#pragma once

#include <functional>
#include <string>
#include <string_view>

namespace tagwire::run {

/// Passes each line, without its comment, to `parse`. Throws std::invalid_argument, and adds the
/// file and the line's number to one from `parse`.
void parse_lines(const std::string& path, const std::function<void(std::string_view)>& parse);

}  // namespace tagwire::run
