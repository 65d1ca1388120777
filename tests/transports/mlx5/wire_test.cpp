// The mlx5 wire on the running model.
#include "tests/transport/wire/conformance.hpp"
#include "transports/mlx5/mlx5.hpp"

namespace tagwire::test {
namespace {

INSTANTIATE_TEST_SUITE_P(Mlx5, WireConformance,
                         testing::Values(WireKind{"plain", make_mlx5_wire, {}},
                                         WireKind{"hashed",
                                                  make_mlx5_wire,
                                                  {"TAGWIRE_MLX5_QUEUES=4", "TAGWIRE_MLX5_GRE=1"}}),
                         testing::PrintToStringParamName());

// The model fails every send. A removed adapter ends the same way, and leaves its channel readable.
TEST(FailingAdapter, LeavesNothingToSleepOn) {
  WireEnd end{{"plain", make_mlx5_wire, {}}};
  const std::unique_ptr<Route> route = end->resolve(end->address());
  EXPECT_GE(end->descriptor(), 0);
  while (end->service().empty() && !HasFailure()) {
    if (end->reap() == 0) end.send(*route, {WireEnd::smallest});
  }
  EXPECT_EQ(end->descriptor(), -1);
}

}  // namespace
}  // namespace tagwire::test
