// The report for people.
#include <fmt/core.h>

#include "lib/protocol/messages.hpp"
#include "lib/protocol/sizes.hpp"
#include "tools/info/report.hpp"

namespace tagwire::info {
namespace {

std::string word(const Json& entry, const char* key) { return entry.value(key, ""); }

std::string tree(const Json& node, std::size_t depth) {
  std::string text = std::string(2 * depth, ' ') + word(node, "type");
  if (node.contains("name")) text += ' ' + word(node, "name");
  if (node.contains("cpuset")) {
    const int cores = node.at("cores");
    text += fmt::format(": {} core{}, processors {}", cores, cores == 1 ? "" : "s",
                        word(node, "cpuset"));
  }
  text += '\n';
  for (const Json& child : node.at("children")) text += tree(child, depth + 1);
  return text;
}

std::string rejection(const Json& entry, std::string_view indent) {
  return fmt::format("rejected: {}\n{}remedy: {}\n", word(entry, "reason"), indent,
                     word(entry, "remedy"));
}

std::string device_lines(const Json& device) {
  std::string text = "    device " + word(device, "name");
  if (device.contains("pci_address")) text += " at " + word(device, "pci_address");
  if (!device.at("usable")) return text + ": " + rejection(device, "      ");
  return text + fmt::format(": {:g} Gbit/s, {}\n", device.at("gbit_per_s").get<double>(),
                            word(device, "role"));
}

std::string transport_lines(const Json& transport) {
  std::string text =
      fmt::format("  {}: {}", word(transport, "name"),
                  transport.at("usable") ? "usable\n" : rejection(transport, "    "));
  for (const Json& device : transport.at("devices")) text += device_lines(device);
  if (const auto cache = transport.find("registration_cache"); cache != transport.end()) {
    text += "    registration cache: " +
            (cache->at("usable") ? "usable\n" : rejection(*cache, "      "));
  }
  for (const Json& sizes : transport.value("sizes", Json::array())) {
    const std::string protocol = word(sizes, "protocol");
    const Json& last = sizes.at("last");
    const protocol::SizeRange range{sizes.at("first"),
                                    last.is_null() ? protocol::max_length : last.get<std::size_t>(),
                                    protocol, sizes.at("rails")};
    text += "    " + range.text() + '\n';
  }
  return text;
}

std::string gpu_lines(const Json& gpus) {
  if (gpus.at("kind").is_null()) return fmt::format("  none: {}\n", word(gpus, "reason"));
  std::string text;
  for (const Json& line : gpus.at("found")) text += "  " + line.get<std::string>() + '\n';
  return text;
}

}  // namespace

std::string as_text(const Json& report) {
  std::string text = fmt::format("tagwire {}\n\nTopology\n", word(report, "version"));
  text += tree(report.at("topology"), 1);
  const bool bound = !report.at("cpuset").is_null();
  text += fmt::format("\nTransports of rank {} of {}, {}\n", report.at("rank").get<Rank>(),
                      report.at("ranks").get<Rank>(),
                      bound ? "bound to processors " + word(report, "cpuset") : "not bound");
  for (const Json& transport : report.at("transports")) text += transport_lines(transport);
  text += "\nGPUs\n" + gpu_lines(report.at("gpus"));
  text += "\nSettings\n";
  for (const Json& setting : report.at("settings")) {
    text += fmt::format("  {}={} (default {})\n    {}\n", word(setting, "name"),
                        word(setting, "value"), word(setting, "default"), word(setting, "meaning"));
  }
  return text;
}

}  // namespace tagwire::info
