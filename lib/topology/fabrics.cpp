#include "lib/topology/fabrics.hpp"

#include <unistd.h>

#include <filesystem>
#include <fstream>

namespace tagwire {

bool has_adapter_for_libfabric(const std::string& sysfs) {
  for (const char* driver : {"/class/cxi", "/bus/pci/drivers/efa", "/bus/pci/drivers/hfi1"}) {
    if (access((sysfs + driver).c_str(), F_OK) == 0) return true;
  }
  std::error_code absent;
  for (const auto& it : std::filesystem::directory_iterator{sysfs + "/class/infiniband", absent}) {
    std::string type;
    std::getline(std::ifstream{it.path() / "node_type"}, type);
    if (type.ends_with(": RNIC")) return true;
  }
  return false;
}

}  // namespace tagwire
