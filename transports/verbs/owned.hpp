// Ownership of rdma-core's objects.
#pragma once

#include <memory>

namespace tagwire::verbs {

template <auto destroy>
struct Destroy {
  void operator()(auto* object) const { destroy(object); }
};
/// For example, Owned<ibv_qp, ibv_destroy_qp>.
template <class Object, auto destroy>
using Owned = std::unique_ptr<Object, Destroy<destroy>>;

}  // namespace tagwire::verbs
