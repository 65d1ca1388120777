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

}  // namespace
}  // namespace tagwire::test
