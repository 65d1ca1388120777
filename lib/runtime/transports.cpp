#include "lib/runtime/transports.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <map>

#include "lib/base/module.hpp"
#include "lib/topology/fabrics.hpp"
#include "transports/reliable/reliable.hpp"
#include "transports/shm/heap.hpp"
#include "transports/shm/shm.hpp"
#include "transports/udp/udp.hpp"

namespace tagwire {
namespace {

using namespace std::chrono_literals;

enum class Use : std::uint8_t { always, off_node, by_name };

SurveyDevices survey_verbs;

/// Whom a transport is opened for.
struct Opener {
  const JobInfo& job;
  int queue = 0;
};

struct Maker {
  /// Whether it goes on over another device if one fails it.
  [[nodiscard]] bool fails_over() const { return survey == survey_verbs; }

  std::string_view name;
  Use use;  ///< When TAGWIRE_TRANSPORTS leaves the choice to us.
  SurveyDevices* survey;
  std::unique_ptr<Transport> (*make)(const TransportContext&, const Opener&);
  std::string_view talks_to = name;  ///< The name of the peer's routes, and so of ours.
};

void survey_shm(const Settings& /*settings*/, std::vector<DeviceInfo>& devices) {
  devices.push_back({.merit = {20e9, 200ns}});
}

void survey_verbs(const Settings& settings, std::vector<DeviceInfo>& devices) {
  // Unless they were asked for, a machine without devices does not pay for loading the libraries.
  if (settings.transports.empty() && access("/dev/infiniband", F_OK) != 0) {
    devices.push_back(DeviceInfo::none("there is no RDMA device (/dev/infiniband does not exist)",
                                       "if there is an adapter, load its driver and ib_uverbs"));
    return;
  }
  module_function<SurveyDevices>("verbs", "tagwire_survey_verbs")(settings, devices);
}

void survey_mlx5(const Settings& settings, std::vector<DeviceInfo>& devices) {
  module_function<SurveyDevices>("mlx5", "tagwire_survey_mlx5")(settings, devices);
}

// Loading libfabric can take half a second, and adapters that verbs drives do not need it.
void survey_ofi(const Settings& settings, std::vector<DeviceInfo>& devices) {
  const bool wanted = settings.transports.empty()
                          ? std::getenv("FI_PROVIDER") != nullptr || has_adapter_for_libfabric()
                          : std::ranges::count(settings.transports, "ofi") > 0;
  if (wanted) return module_function<SurveyDevices>("ofi", "tagwire_survey_ofi")(settings, devices);
  devices.push_back(
      DeviceInfo::none("libfabric is loaded only on request, or for EFA, Slingshot, "
                       "Omni-Path and iWARP",
                       "name ofi in TAGWIRE_TRANSPORTS"));
}

std::unique_ptr<Transport> from_module(std::string_view module, const char* entry,
                                       const TransportContext& context) {
  return std::unique_ptr<Transport>{module_function<OpenTransport>(module, entry)(context)};
}

/// Among those that score alike, best first.
constexpr std::array makers{
    Maker{
        "shm", Use::always, survey_shm,
        [](const TransportContext& context, const Opener& opener) {
          const JobInfo& job = opener.job;
          return make_shm_transport(context, job.launcher, {job.key, opener.queue, job.local_size});
        }},
    Maker{"rc", Use::off_node, survey_verbs,
          [](const TransportContext& context, const Opener& /*opener*/) {
            return from_module("verbs", "tagwire_open_rc", context);
          }},
    Maker{"ud", Use::off_node, survey_verbs,
          [](const TransportContext& context, const Opener& /*opener*/) {
            return from_module("verbs", "tagwire_open_ud", context);
          }},
    Maker{"mlx5", Use::by_name, survey_mlx5,
          [](const TransportContext& context, const Opener& /*opener*/) {
            return from_module("mlx5", "tagwire_open_mlx5", context);
          },
          "udp"},
    Maker{"ofi", Use::off_node, survey_ofi,
          [](const TransportContext& context, const Opener& /*opener*/) {
            return from_module("ofi", "tagwire_open_ofi", context);
          }},
    Maker{"udp", Use::off_node, survey_udp,
          [](const TransportContext& context, const Opener& /*opener*/) {
            return ReliableTransport::with_thread(context, make_udp_wire(context));
          }},
};

using Makers = std::vector<const Maker*>;

/// What TAGWIRE_TRANSPORTS names is all opened at the start.
Makers wanted_makers(const Settings& settings, Use use) {
  Makers wanted;
  for (const Maker& maker : makers) {
    if (settings.transports.empty() && maker.use == use) wanted.push_back(&maker);
  }
  if (use != Use::always) return wanted;
  for (const std::string& name : settings.transports) {
    const auto* maker = std::ranges::find(makers, name, &Maker::name);
    if (maker != makers.end() && std::ranges::count(wanted, maker) == 0) wanted.push_back(maker);
  }
  return wanted;
}

std::size_t locate_with_hwloc(const Seat& seat, std::span<const std::string> pci_addresses,
                              std::span<Location> locations) {
  return module_function<LocateDevices>("topology", "tagwire_locate_devices")(seat, pci_addresses,
                                                                              locations);
}

/// Surveys and chooses once for the transports that share their devices.
class Planner {
 public:
  Planner(const Settings& settings, Seat seat) : settings_(settings), seat_(std::move(seat)) {}

  TransportPlan plan(const Maker& maker, bool wanted) {
    const auto [known, is_new] = plans_.try_emplace(maker.survey);
    if (is_new) {
      known->second.devices = survey(maker);
      known->second.chosen = choose_devices(known->second.devices, settings_, seat_,
                                            locate_with_hwloc, maker.fails_over());
    }
    TransportPlan plan{maker.name, wanted, known->second.devices, known->second.chosen};
    // A second transport on the same devices is a fallback, and not worth the memory of rails.
    if (!is_new && !plan.chosen.empty()) {
      const auto first = plan.chosen.front().device;
      for (Choice& it : plan.chosen) it.spare = it.device.name != first.name;
      std::erase_if(plan.chosen, [&](const Choice& it) {
        return it.spare && it.device.merit.networks == first.merit.networks;
      });
    }
    return plan;
  }

  /// The complaint of a survey about a setting, if there was one.
  [[nodiscard]] const std::string& bad_setting() const { return bad_setting_; }

 private:
  std::vector<DeviceInfo> survey(const Maker& maker) {
    std::vector<DeviceInfo> devices;
    try {
      maker.survey(settings_, devices);
    } catch (const Error& error) {
      if (error.code() == Errc::bad_setting) bad_setting_ = error.what();
      devices = {DeviceInfo::none(error.what(), error.code() == Errc::bad_setting
                                                    ? "correct the setting"
                                                    : "install or enable what is missing")};
    }
    return devices;
  }

  const Settings& settings_;
  Seat seat_;
  std::map<SurveyDevices*, TransportPlan> plans_;
  std::string bad_setting_;
};

/// Returns whether it opened on any device.
bool open(Engine& engine, const Opener& opener, const Maker& maker, const TransportPlan& plan,
          bool network_follows) {
  Router& router = engine.router();
  if (plan.chosen.empty()) router.reject(maker.name, plan.rejection());
  // mlx5 and udp share their links, so whichever comes second is no further rail.
  const bool second = std::ranges::count(router.address().routes, maker.talks_to,
                                         &QueueAddress::Route::transport) > 0;
  for (const auto& [device, spare] : plan.chosen) {
    TransportContext context = engine.transport_context();
    context.own_memory = &detail::heap_mappings();
    context.device = device.name;
    context.has_fallback = network_follows || (maker.fails_over() && plan.chosen.size() > 1);
    try {
      router.add(maker.make(context, opener),
                 {std::string{maker.talks_to}, {}, device.name, device.merit, spare || second});
    } catch (const Error& error) {
      if (error.code() == Errc::bad_setting) throw;
      router.reject(maker.name, error.what());
      // A network would take its place, and the job would only seem slow.
      if (maker.use == Use::always) {
        warn(fmt::format("warning: rank {} does without {}: {}", opener.job.rank, maker.name,
                         error.what()));
      }
    }
  }
  return router.has(maker.name);
}

void open_wanted(Engine& engine, const Opener& opener, Use use) {
  const Settings& settings = engine.transport_context().settings;
  Planner planner{settings, {.local_rank = opener.job.local_rank}};
  const Makers wanted = wanted_makers(settings, use);
  std::vector<TransportPlan> plans;
  std::size_t last_network = 0;
  for (const Maker* maker : wanted) {
    plans.push_back(planner.plan(*maker, true));
    if (maker->use != Use::always && !plans.back().chosen.empty()) last_network = plans.size() - 1;
  }
  bool networked = false;
  for (std::size_t i = 0; i < wanted.size(); ++i) {
    const Maker& maker = *wanted[i];
    networked |=
        open(engine, opener, maker, plans[i], i < last_network) && maker.use != Use::always;
  }
  // TAGWIRE_DEVICES need name no network interface once it has named an RDMA device.
  if (!networked && !planner.bad_setting().empty()) {
    throw Error(Errc::bad_setting, planner.bad_setting());
  }
}

}  // namespace

std::string TransportPlan::rejection() const {
  std::string text;
  if (!chosen.empty()) return text;
  for (const DeviceInfo& device : devices) {
    text += fmt::format("{}{}{}{} ({})", text.empty() ? "" : ", ", device.name,
                        device.name.empty() ? "" : " ", device.rejection, device.remedy);
  }
  return text;
}

std::vector<TransportPlan> plan_transports(const Settings& settings, const Seat& seat) {
  Planner planner{settings, seat};
  std::vector<TransportPlan> plans;
  for (const Use use : {Use::always, Use::off_node}) {
    for (const Maker* maker : wanted_makers(settings, use)) {
      plans.push_back(planner.plan(*maker, true));
    }
  }
  for (const Maker& maker : makers) {
    if (std::ranges::count(plans, maker.name, &TransportPlan::transport) > 0) continue;
    plans.push_back(planner.plan(maker, false));
  }
  return plans;
}

void open_first_transports(Engine& engine, const JobInfo& job, int queue) {
  open_wanted(engine, {job, queue}, Use::always);
  const Router& router = engine.router();
  if (router.address().ordered && router.active().empty() && !router.rejections().empty()) {
    throw Error(Errc::unreachable,
                "nothing in TAGWIRE_TRANSPORTS works here" + router.rejections());
  }
}

std::uint64_t neighbourhood(Engine& engine) {
  return engine.router().has("shm") ? node_id() : random_word();
}

void open_network_transports(Engine& engine, const JobInfo& job) {
  open_wanted(engine, {job}, Use::off_node);
}

}  // namespace tagwire
