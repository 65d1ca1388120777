// Which adapters a node has, as far as sysfs tells before any library is loaded.
#pragma once

#include <string>

namespace tagwire {

/// Slingshot, EFA, Omni-Path or iWARP, which the verbs transports drive badly or not at all.
bool has_adapter_for_libfabric(const std::string& sysfs = "/sys");

}  // namespace tagwire
