#include "tools/run/arguments.hpp"

#include <cctype>
#include <cstdlib>
#include <map>

#include "lib/base/parse.hpp"
#include "tools/run/hosts.hpp"

namespace tagwire::run {
namespace {

/// For options of other launchers that have no equal here. Null for any other.
const char* advice_on(std::string_view name) {
  constexpr const char* tags = "--tag-output starts each line with its rank";
  constexpr const char* files = "--output-filename writes a file for each rank";
  constexpr const char* programs = "put the programs on the command line, with ':' between them";
  constexpr const char* login = "--ssh chooses the command that reaches other hosts";
  constexpr const char* paths = "tagwire-run must have the same path on every host";
  constexpr const char* hosts = "leave this host out of --host or --hostfile";
  constexpr const char* variables = "start the program with `env -u NAME` to drop a variable";
  static const std::map<std::string_view, const char*> advice{
      {"l", tags},
      {"prepend-rank", tags},
      {"prepend-pattern", tags},
      {"timestamp-output", tags},
      {"outfile-pattern", files},
      {"errfile-pattern", files},
      {"output", files},
      {"merge-stderr-to-stdout", "add 2>&1 to the command"},
      {"app", programs},
      {"configfile", programs},
      {"launcher", login},
      {"launcher-exec", login},
      {"bootstrap", login},
      {"prefix", paths},
      {"noprefix", paths},
      {"nolocal", hosts},
      {"genvnone", variables},
      {"envnone", variables},
      {"iface", "TAGWIRE_DEVICES chooses the network interfaces"},
      {"disable-auto-cleanup", "--keep-going lets the other ranks go on when one dies"},
      {"nooversubscribe", "--map-by ppr:N:node limits the ranks on a host"},
  };
  const auto found = advice.find(name);
  return found == advice.end() ? nullptr : found->second;
}

[[noreturn]] void refuse_option(const CLI::App& app, std::string_view written,
                                std::string_view name) {
  if (const char* advice = advice_on(name)) refuse("'{}' is not supported: {}", written, advice);
  std::vector<std::string_view> known;
  for (const CLI::Option* option : app.get_options()) {
    known.insert(known.end(), option->get_lnames().begin(), option->get_lnames().end());
    known.insert(known.end(), option->get_snames().begin(), option->get_snames().end());
  }
  const std::string_view guess = nearest(name, known);
  const bool two_dashes = guess.size() > 1 && written.starts_with("--");
  refuse("unknown option '{}'; did you mean '{}{}'?", written, two_dashes ? "--" : "-", guess);
}

/// As in -n4, -Hnode1 and -xNAME=value. Anything else, such as -nolocal or -xterm, is far more
/// likely a long option that we lack.
bool has_value_attached(const std::string& word) {
  if (word.size() < 3) return false;
  const std::string value = word.substr(2);
  switch (word[1]) {
    case 'n':
    case 'N':
    case 'c': return std::isdigit(static_cast<unsigned char>(value.front())) != 0;
    case 'H': return true;
    case 'x': return value.find('=') != std::string::npos || std::getenv(value.c_str()) != nullptr;
    default: return false;
  }
}

}  // namespace

std::vector<std::string> take_own_arguments(const CLI::App& app, std::span<char*>& arguments) {
  std::vector<std::string> own;
  const auto take = [&] {
    std::string word = arguments.front();
    arguments = arguments.subspan(1);
    return word;
  };
  while (!arguments.empty() && arguments.front()[0] == '-') {
    const std::string word = own.emplace_back(take());
    if (word == "--") break;
    const std::string written = word.substr(0, word.find('='));
    const std::string name = written.substr(written.starts_with("--") ? 2 : 1);
    // The users of both launchers write long options with one dash too.
    const std::string spelled = (name.size() == 1 ? "-" : "--") + name;
    const CLI::Option* option = name.empty() ? nullptr : app.get_option_no_throw(spelled);
    if (option == nullptr) {
      if (has_value_attached(word)) continue;
      refuse_option(app, written, name);
    }
    own.back() = spelled;
    if (written != word) {
      own.back() += word.substr(written.size() + (name.size() == 1 ? 1 : 0));
    } else if (option->get_items_expected_min() > 0 && !arguments.empty()) {
      std::string& value = own.emplace_back(take());
      if (option->get_type_name() != name_and_value || value.find('=') != std::string::npos)
        continue;
      if (arguments.empty()) refuse("{} needs a name and a value", written);
      value += '=' + take();
    }
  }
  return own;
}

}  // namespace tagwire::run
