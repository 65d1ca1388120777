#include "lib/api/transports.hpp"

#include <algorithm>
#include <array>

#include "lib/base/module.hpp"
#include "transports/reliable/reliable.hpp"
#include "transports/shm/shm.hpp"
#include "transports/udp/udp.hpp"

namespace tagwire {
namespace {

enum class Use : std::uint8_t { always, off_node };

struct Maker {
  std::string_view name;
  Use use;  ///< When TAGWIRE_TRANSPORTS leaves the choice to us.
  std::unique_ptr<Transport> (*make)(const TransportContext&, const JobInfo&);
};

std::unique_ptr<Transport> from_verbs(const char* entry, const TransportContext& context) {
  // Unless they were asked for, a machine without devices does not pay for loading the libraries.
  if (context.settings.transports.empty() && access("/dev/infiniband", F_OK) != 0) {
    throw Error(Errc::unreachable, "there is no RDMA device (/dev/infiniband does not exist)");
  }
  return std::unique_ptr<Transport>{module_function<OpenTransport>("verbs", entry)(context)};
}

/// Best first.
constexpr std::array makers{
    Maker{"shm", Use::always,
          [](const TransportContext& context, const JobInfo& job) {
            return make_shm_transport(context, job.launcher);
          }},
    Maker{"rc", Use::off_node,
          [](const TransportContext& context, const JobInfo& /*job*/) {
            return from_verbs("tagwire_open_rc", context);
          }},
    Maker{"ud", Use::off_node,
          [](const TransportContext& context, const JobInfo& /*job*/) {
            return from_verbs("tagwire_open_ud", context);
          }},
    Maker{"udp", Use::off_node,
          [](const TransportContext& context, const JobInfo& /*job*/) {
            return ReliableTransport::attended(context, make_udp_wire(context));
          }},
};

void open(Engine& engine, const JobInfo& job, const Maker& maker) {
  Router& router = engine.router();
  if (router.has(maker.name)) return;
  try {
    router.add(maker.make(engine.transport_context(), job));
  } catch (const Error& error) {
    // TAGWIRE_DEVICES need name no network interface once it has named an RDMA device.
    if (error.code() == Errc::bad_setting && !router.has("rc") && !router.has("ud")) throw;
    router.reject(maker.name, error.what());
  }
}

void open_by_default(Engine& engine, const JobInfo& job, Use use) {
  if (!engine.transport_context().settings.transports.empty()) return;
  for (const Maker& maker : makers) {
    if (maker.use == use) open(engine, job, maker);
  }
}

}  // namespace

void open_first_transports(Engine& engine, const JobInfo& job) {
  open_by_default(engine, job, Use::always);
  const auto& named = engine.transport_context().settings.transports;
  for (const std::string& name : named) {
    for (const Maker& maker : makers) {
      if (maker.name == name) open(engine, job, maker);
    }
  }
  const Router& router = engine.router();
  if (!named.empty() && router.active().empty() && !router.rejections().empty()) {
    throw Error(Errc::unreachable,
                "nothing in TAGWIRE_TRANSPORTS works here" + router.rejections());
  }
}

std::uint64_t neighbourhood(Engine& engine) {
  return engine.router().has("shm") ? node_id() : random_word();
}

void open_network_transports(Engine& engine, const JobInfo& job) {
  open_by_default(engine, job, Use::off_node);
}

}  // namespace tagwire
