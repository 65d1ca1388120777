// What C sees of Fortran: the types of selected kinds, and the compiler's properties.
#include <array>
#include <complex>
#include <vector>

#include "fixture.hpp"

namespace {

using FortranKinds = Mpi;

MPI_Datatype real_kind(int p, int r) {
  MPI_Datatype type = MPI_DATATYPE_NULL;
  MPI_Type_create_f90_real(p, r, &type);
  return type;
}

/// The size, the combiner and the integers.
std::vector<int> description_of(MPI_Datatype type) {
  std::vector<int> found(4);
  std::array<int, 3> counts{};
  MPI_Type_size(type, found.data());
  MPI_Type_get_envelope(type, counts.data(), &counts[1], &counts[2], &found[1]);
  MPI_Type_get_contents(type, 2, 0, 0, &found[2], nullptr, nullptr);
  found.resize(2 + counts[0] + counts[1] + counts[2]);
  return found;
}

TEST_F(FortranKinds, AreTheSmallestThatFitAndRememberTheirArguments) {
  constexpr int any = MPI_UNDEFINED;
  const int reals[][3] = {{6, 37, 4},  {7, any, 8},    {any, 38, 8},  {15, 307, 8},
                          {16, 1, 16}, {any, 308, 16}, {33, 4931, 16}};
  MPI_Datatype type = MPI_DATATYPE_NULL;
  for (const auto& [p, r, size] : reals) {
    EXPECT_EQ(description_of(real_kind(p, r)), (std::vector{size, MPI_COMBINER_F90_REAL, p, r}));
    MPI_Type_create_f90_complex(p, r, &type);
    EXPECT_EQ(description_of(type), (std::vector{2 * size, MPI_COMBINER_F90_COMPLEX, p, r}));
  }
  const int integers[][2] = {{2, 1},  {3, 2},  {4, 2},   {5, 4},  {9, 4},
                             {10, 8}, {18, 8}, {19, 16}, {38, 16}};
  for (const auto& [r, size] : integers) {
    MPI_Type_create_f90_integer(r, &type);
    EXPECT_EQ(description_of(type), (std::vector{size, MPI_COMBINER_F90_INTEGER, r}));
  }
  expect_error(MPI_Type_create_f90_integer(39, &type), MPI_ERR_ARG, "range 39");
  expect_error(MPI_Type_create_f90_real(34, 1, &type), MPI_ERR_ARG, "precision 34");
  expect_error(MPI_Type_create_f90_complex(1, 4932, &type), MPI_ERR_ARG, "range 4932");
  expect_error(MPI_Type_create_f90_real(any, any, &type), MPI_ERR_ARG, "both MPI_UNDEFINED");
}

TEST_F(FortranKinds, ArePredefinedButUnnamed) {
  MPI_Datatype type = real_kind(10, 20);
  EXPECT_NE(type, real_kind(10, 21));
  EXPECT_EQ(MPI_Type_fromint(MPI_Type_toint(type)), type);
  expect_error(MPI_Type_free(&type), MPI_ERR_TYPE, "predefined");
  char name[MPI_MAX_OBJECT_NAME];
  MPI_Type_get_name(type, name, &number);
  EXPECT_STREQ(name, "");

  MPI_Datatype row = MPI_DATATYPE_NULL;
  MPI_Datatype element = MPI_DATATYPE_NULL;
  MPI_Type_contiguous(3, type, &row);
  MPI_Type_get_contents(row, 1, 0, 1, &number, nullptr, &element);
  MPI_Type_free(&row);
  EXPECT_EQ(element, type);
  EXPECT_EQ(real_kind(10, 20), type);
}

TEST_F(FortranKinds, AreReducedAccumulatedAndPacked) {
  long double wide = rank + 0x1p-60L;
  MPI_Allreduce(MPI_IN_PLACE, &wide, 1, real_kind(18, MPI_UNDEFINED), MPI_SUM, world);
  EXPECT_EQ(wide, 1 + 0x1p-59L);
  MPI_Datatype type = MPI_DATATYPE_NULL;
  MPI_Type_create_f90_complex(6, 1, &type);
  std::complex<float> factor{0, 2};
  MPI_Allreduce(MPI_IN_PLACE, &factor, 1, type, MPI_PROD, world);
  EXPECT_EQ(factor, -4.0F);

  MPI_Type_create_f90_integer(9, &type);
  MPI_Win win = MPI_WIN_NULL;
  int exposed = 5;
  const int added = 0x100;
  MPI_Win_create(&exposed, sizeof exposed, 1, MPI_INFO_NULL, world, &win);
  MPI_Win_fence(0, win);
  MPI_Fetch_and_op(&added, &number, type, peer, 0, MPI_SUM, win);
  MPI_Win_fence(0, win);
  MPI_Win_free(&win);
  EXPECT_EQ(number, 5);
  std::array<char, 4> packed{};
  MPI_Aint position = 0;
  MPI_Pack_external("external32", &exposed, 1, type, packed.data(), 4, &position);
  EXPECT_EQ(packed, (std::array<char, 4>{0, 0, 1, 5}));
}

TEST_F(FortranKinds, TheCompilersPropertiesCanOnlyBeConfirmed) {
  MPI_Info info = MPI_INFO_NULL;
  MPI_Abi_get_fortran_info(&info);
  char value[8] = "";
  MPI_Info_get(info, "mpi_double_precision_size", 7, value, &number);
  EXPECT_STREQ(value, "8");
  MPI_Info_get(info, "mpi_real2_supported", 7, value, &number);
  EXPECT_STREQ(value, "true");
  MPI_Info_set(info, "mpi_integer_size", "8");
  expect_error(MPI_Abi_set_fortran_info(info), MPI_ERR_ABI, "mpi_integer_size is 4");
  MPI_Info_set(info, "mpi_integer_size", "4");
  EXPECT_EQ(MPI_Abi_set_fortran_info(info), MPI_SUCCESS);
  expect_error(MPI_Abi_set_fortran_info(info), MPI_ERR_ABI, "set before");
  MPI_Info_free(&info);

  std::array<short, 3> values{7, 7, 7};
  short* yes = values.data();
  short* no = &values[1];
  expect_error(MPI_Abi_get_fortran_booleans(3, yes, no, &number), MPI_ERR_ARG, "logical_size 3");
  expect_error(MPI_Abi_set_fortran_booleans(2, yes, no), MPI_ERR_ABI, ".TRUE. is 1");
  number = 0;
  MPI_Abi_get_fortran_booleans(2, yes, no, &number);
  EXPECT_EQ(values, (std::array<short, 3>{1, 0, 7}));
  EXPECT_EQ(number, 1);
  EXPECT_EQ(MPI_Abi_set_fortran_booleans(2, yes, no), MPI_SUCCESS);
  expect_error(MPI_Abi_set_fortran_booleans(2, yes, no), MPI_ERR_ABI, "set before");
}

}  // namespace
