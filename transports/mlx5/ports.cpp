#include "transports/mlx5/ports.hpp"

#include <fmt/core.h>
#include <infiniband/mlx5dv.h>

#include <algorithm>

#include "tagwire/types.hpp"
#include "transports/verbs/survey.hpp"

namespace tagwire::mlx5 {
namespace {

/// Gives the port its interface and its preference. Returns an objection and its remedy, if any.
std::pair<std::string, std::string> judge(RawPort& raw, const Settings& settings) {
  verbs::Port& port = raw.port;
  if (!port.trouble.empty()) return {port.rejection, port.remedy};
  if (!mlx5dv_is_supported(verbs::open_context(port.device)->device)) {
    return {"is not an mlx5 adapter", "use rc, ud or udp"};
  }
  if (port.attributes.link_layer != IBV_LINK_LAYER_ETHERNET) {
    return {"is an InfiniBand port, and raw queues need Ethernet", "use rc or ud"};
  }
  if (port.attributes.state != IBV_PORT_ACTIVE) return {port.rejection, port.remedy};
  std::vector<udp::Interface> addresses = udp::list_interfaces();
  std::erase_if(addresses, [&](const udp::Interface& it) {
    return it.name != port.interface || it.ip.family() != AF_INET;
  });
  if (addresses.empty()) return {"has no interface with an IPv4 address", "give it one"};
  raw.interface = addresses.front();
  port.preference = 0;
  for (const std::string& item : settings.devices) {
    const auto named = std::ranges::find_if(addresses, [&](auto& it) { return it.goes_by(item); });
    if (named != addresses.end()) raw.interface = *named;
    if (named != addresses.end() || item == port.device || item == port.name) return {};
    ++port.preference;
  }
  if (settings.devices.empty()) return {};
  return {"is not in TAGWIRE_DEVICES", "name it there"};
}

std::vector<RawPort> survey(const Settings& settings, const std::string& only) {
  std::vector<RawPort> all;
  for (verbs::Port& port : verbs::survey(settings, only)) {
    RawPort& raw = all.emplace_back(RawPort{std::move(port), {}});
    std::tie(raw.port.rejection, raw.port.remedy) = judge(raw, settings);
    raw.port.raw = true;
  }
  return all;
}

}  // namespace

RawPort usable_port(const Settings& settings, const std::string& name) {
  std::string reason = "there is no RDMA device";
  for (RawPort& raw : survey(settings, name)) {
    if (raw.port.rejection.empty()) return std::move(raw);
    reason = fmt::format("{} {}", raw.port.name, raw.port.rejection);
  }
  throw Error(Errc::unreachable, reason);
}

}  // namespace tagwire::mlx5

extern "C" [[gnu::visibility("default")]] tagwire::SurveyDevices tagwire_survey_mlx5;

void tagwire_survey_mlx5(const tagwire::Settings& settings,
                         std::vector<tagwire::DeviceInfo>& devices) {
  using namespace tagwire;
  for (const auto& [port, interface] : mlx5::survey(settings, {})) {
    devices.emplace_back(port.info()).merit.networks = {network_id(interface.subnet().text())};
  }
  if (!devices.empty()) return;
  devices.push_back(
      DeviceInfo::none("there is no mlx5 adapter", "if there is one, load mlx5_ib and ib_uverbs"));
}
