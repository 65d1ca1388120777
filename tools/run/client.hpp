// The process that has started this runner in order to spawn. It is the one rank of the first job.
#pragma once

#include "tools/run/options.hpp"

namespace tagwire::run {

class Client {
 public:
  /// Takes over its connection from standard input, and closes what else it has left open. Throws
  /// Error.
  Client();

  [[nodiscard]] int connection() const { return connection_.get(); }
  /// Spawned ranks get `variables`. Throws std::invalid_argument.
  [[nodiscard]] Options options(Texts variables) const;
  /// Ends it as any rank is ended, unless it is already on its way out.
  void terminate() const;

 private:
  Fd connection_;
  control::Client facts_{};
};

}  // namespace tagwire::run
