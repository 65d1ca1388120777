#include "lib/topology/resources.hpp"

#include "lib/base/module.hpp"

namespace tagwire::detail {

void find_resources(ResourceInstances& instances) {
  module_function<FindResources>("topology", "tagwire_find_resources")(instances);
}

}  // namespace tagwire::detail
