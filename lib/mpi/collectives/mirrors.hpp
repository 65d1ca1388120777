// Copies on the host that stand for a collective's GPU buffers, so that reductions and the shared
// segment see only the host's memory. No algorithm learns of them, so ranks may differ in the kind.
#pragma once

#include <functional>
#include <utility>
#include <vector>

#include "lib/mpi/collectives/algorithms.hpp"

namespace tagwire::mpi {

/// Each method points its argument at a mirror if it is in a GPU's memory, and plans the loading.
class Mirrors {
 public:
  /// Output is loaded too, since a sender may leave some of it unfilled.
  enum class Use : bool { input, output };

  explicit Mirrors(Schedule& schedule) : schedule_(schedule) {}

  /// For data that is only moved, whose mirror is packed bytes.
  void packed(Elements& data, Use use);
  void packed(Parts& parts, int ranks, Use use);

  /// These have the argument's type.
  void operand(Elements& data);
  void result(Elements& room);

  /// Comes after the collective's own steps.
  void plan_stores();

 private:
  Schedule& schedule_;
  std::vector<std::pair<Elements, Elements>> stores_;  ///< From a mirror to its buffer.
};

/// `substitute` changes the arguments that `plan` then uses.
void plan_with_mirrors(Schedule& schedule, const std::function<void(Mirrors&)>& substitute,
                       const std::function<void(Schedule&)>& plan);

}  // namespace tagwire::mpi
