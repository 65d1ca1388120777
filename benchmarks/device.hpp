// GPU memory for --device, from CUDA's driver, which is loaded only then.
#pragma once

#include <cstddef>
#include <memory>

namespace bench {

/// Collective. The ranks of a node take its devices in turn. All of these throw std::runtime_error.
void choose_device();

std::shared_ptr<unsigned char> allocate_on_device(std::size_t size);

/// Either side may be the device's. The copy has ended when this returns.
void copy_with_device(void* to, const void* from, std::size_t size);

}  // namespace bench
