#include "lib/runtime/transports.hpp"

#include <algorithm>

#include "lib/base/system.hpp"
#include "lib/protocol/sizes.hpp"
#include "tools/info/report.hpp"

namespace tagwire::info {
namespace {

Json describe(const std::vector<protocol::SizeRange>& ranges) {
  Json all = Json::array();
  for (const auto& range : ranges) {
    all.push_back({{"first", range.first},
                   {"last", range.last == protocol::max_length ? Json{} : Json(range.last)},
                   {"protocol", range.protocol},
                   {"rails", range.rails}});
  }
  return all;
}

Json describe_cache(std::string_view obstacle, const Settings& settings) {
  if (obstacle.empty()) return {{"usable", true}};
  return {{"usable", false},
          {"reason", obstacle},
          {"remedy", settings.registration_cache == 0U
                         ? "unset it"
                         : "remove that cause, or take buffers from MPI_Alloc_mem or run with "
                           "--shared-heap, whose memory stays registered"}};
}

/// The limits of a link depend on its device, so this connects two queues of our own. Throws Error.
Json try_out(const TransportPlan& plan, Settings settings) {
  settings.transports = {std::string{plan.transport}};
  settings.explain = false;
  const JobInfo job{.size = 2, .key = random_word(), .parent_value = {}};
  const std::string& device = plan.chosen.front().device.name;
  if (!device.empty()) settings.devices = {device};
  Engine ours{{{job.key, 0}, job.size, settings, nullptr}};
  Engine theirs{{{job.key, 1}, job.size, settings, nullptr}};
  open_first_transports(ours, job);
  open_first_transports(theirs, job);
  const Link& link = ours.router().connect(theirs.router().address());
  const auto rails =
      static_cast<std::size_t>(std::ranges::count(plan.chosen, false, &Choice::spare));
  Json found{{"usable", true},
             {"sizes", describe(protocol::size_ranges(link.limits, rails, settings))}};
  if (link.limits.reads && !link.limits.same_node) {
    found["registration_cache"] = describe_cache(link.limits.uncached, settings);
  }
  return found;
}

Json sizes_to_self(const Settings& settings) {
  Engine engine{{{random_word(), 0}, 1, settings, nullptr}};
  return describe(protocol::size_ranges(engine.router().connect_to_self().limits, 1, settings));
}

/// What the rank does with a usable device.
std::string_view role_of(const DeviceInfo& device, const std::vector<Choice>& chosen) {
  const auto found =
      std::ranges::find_if(chosen, [&](const Choice& it) { return it.device.name == device.name; });
  if (found == chosen.end()) return "unused";
  return found == chosen.begin() ? "first" : found->spare ? "spare" : "rail";
}

Json describe(const DeviceInfo& device, const std::vector<Choice>& chosen) {
  Json entry{{"name", device.name}, {"usable", device.usable()}};
  if (!device.pci_address.empty()) entry["pci_address"] = device.pci_address;
  if (device.usable()) {
    entry["gbit_per_s"] = device.merit.bandwidth * 8e-9;
    entry["role"] = role_of(device, chosen);
  } else {
    entry["reason"] = device.rejection;
    entry["remedy"] = device.remedy;
  }
  return entry;
}

Json describe(const TransportPlan& plan, const Settings& settings) {
  Json entry{{"name", plan.transport}, {"usable", false}};
  const auto reject = [&](std::string_view reason, std::string_view remedy) {
    entry["reason"] = reason;
    entry["remedy"] = remedy;
  };
  if (plan.chosen.empty()) {
    const DeviceInfo& only = plan.devices.front();
    if (only.name.empty()) {
      reject(only.rejection, only.remedy);
    } else {
      reject("none of its devices is usable", "see each device's remedy");
    }
  } else if (!plan.wanted) {
    reject(settings.transports.empty() ? "it is used only on request"
                                       : "TAGWIRE_TRANSPORTS leaves it out",
           "name it in TAGWIRE_TRANSPORTS");
  } else {
    try {
      entry.update(try_out(plan, settings));
    } catch (const Error& error) {
      reject(error.what(), "remove that cause, or choose another device with TAGWIRE_DEVICES");
    }
  }
  Json& devices = entry["devices"] = Json::array();
  for (const DeviceInfo& device : plan.devices) {
    if (device.name.empty()) continue;
    devices.push_back(describe(device, plan.wanted ? plan.chosen : std::vector<Choice>{}));
  }
  return entry;
}

}  // namespace

Json describe_transports(const Settings& settings, const Seat& seat) {
  Json all = Json::array();
  all.push_back({{"name", "self"},
                 {"usable", true},
                 {"sizes", sizes_to_self(settings)},
                 {"devices", Json::array()}});
  for (const TransportPlan& plan : plan_transports(settings, seat)) {
    all.push_back(describe(plan, settings));
  }
  return all;
}

}  // namespace tagwire::info
