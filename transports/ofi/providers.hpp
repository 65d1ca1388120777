// What libfabric offers here, and which of it to use.
#pragma once

#include <string>

#include "lib/base/settings.hpp"
#include "transports/ofi/handles.hpp"

namespace tagwire::ofi {

/// The description of a `device` that the survey has named. With `for_gpu` it has FI_HMEM if
/// libfabric and the device can do that through dma-bufs. Throws Error.
Owned<fi_info> find_offer(const Settings& settings, const std::string& device, bool for_gpu);

/// Whether its addresses mean something on this node alone.
bool stays_on_node(const fi_info& info);
/// Whether it claims that a write can carry a notice. fi_writedata() may be missing all the same.
bool has_completion_data(const fi_info& info);
/// Whether traffic makes its wait descriptor readable.
bool wakes_sleepers(const fi_info& info);

}  // namespace tagwire::ofi
