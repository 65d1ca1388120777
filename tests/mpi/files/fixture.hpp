// Every case runs on every rank, in an empty working directory, and the first failure ends the job.
// The flag --thread-multiple asks for MPI_THREAD_MULTIPLE.
#pragma once

#include <gtest/gtest.h>
#include <mpi.h>

#include <cstdint>
#include <map>
#include <string>
#include <vector>

using Bytes = std::vector<unsigned char>;
using Hints = std::map<std::string, std::string>;

/// One of the ways to read or write.
struct Form {
  enum Position : std::uint8_t { offset, individual, shared };
  enum Timing : std::uint8_t { blocking, nonblocking, split };

  const char* name;
  Position position;
  bool collective;
  Timing timing;
};

inline constexpr Form forms[] = {
    {"at", Form::offset, false, Form::blocking},
    {"nonblocking at", Form::offset, false, Form::nonblocking},
    {"at_all", Form::offset, true, Form::blocking},
    {"nonblocking at_all", Form::offset, true, Form::nonblocking},
    {"split at_all", Form::offset, true, Form::split},
    {"individual", Form::individual, false, Form::blocking},
    {"nonblocking individual", Form::individual, false, Form::nonblocking},
    {"all", Form::individual, true, Form::blocking},
    {"nonblocking all", Form::individual, true, Form::nonblocking},
    {"split all", Form::individual, true, Form::split},
    {"shared", Form::shared, false, Form::blocking},
    {"nonblocking shared", Form::shared, false, Form::nonblocking},
    {"ordered", Form::shared, true, Form::blocking},
    {"split ordered", Form::shared, true, Form::split},
};
inline constexpr const Form& alone = forms[0];
inline constexpr const Form& together = forms[2];

enum class Way : std::uint8_t { read, write };

/// `words` must be in the error's text.
void expect_class(int code, int error_class, const std::string& words = "",
                  const char* source = __builtin_FILE(), int line = __builtin_LINE());

inline void ok(int code, const char* source = __builtin_FILE(), int line = __builtin_LINE()) {
  expect_class(code, MPI_SUCCESS, "", source, line);
}

void expect_bytes(const Bytes& found, const Bytes& wanted, const char* source = __builtin_FILE(),
                  int line = __builtin_LINE());

/// Never zero, which is what a hole holds.
unsigned char byte_at(std::int64_t place, int seed);
Bytes pattern(std::int64_t length, int seed);

class Files : public testing::Test {
 protected:
  static constexpr int create = MPI_MODE_CREATE | MPI_MODE_RDWR;

  void SetUp() override;
  /// Also checks that no other file has been made.
  void TearDown() override;

  void open(int amode = create, const Hints& hints = {});
  /// Collective. Both go around MPI.
  void store(const Bytes& bytes) const;
  [[nodiscard]] Bytes stored() const;
  [[nodiscard]] std::vector<std::string> directory() const;

  /// Commits a type, which is freed with the fixture.
  MPI_Datatype keep(MPI_Datatype type);
  MPI_Datatype resized(MPI_Datatype type, MPI_Aint extent);
  MPI_Datatype contiguous(int count, MPI_Datatype type);
  MPI_Info info_of(const Hints& hints);
  /// Views this rank's `piece` bytes in each row of `lanes` such pieces.
  void view_lane(int piece, int lanes, MPI_Offset start = 0);

  /// Completes an access and sets `moved`. An individual one first seeks to `offset`, and a shared
  /// one ignores it.
  int access(Way way, const Form& form, MPI_Offset offset, void* buffer, int count,
             MPI_Datatype type);
  int access(Way way, const Form& form, Bytes& bytes, MPI_Offset offset = 0) {
    return access(way, form, offset, bytes.data(), static_cast<int>(bytes.size()), MPI_BYTE);
  }
  [[nodiscard]] MPI_Offset position(Form::Position which = Form::individual) const;
  [[nodiscard]] MPI_Offset file_size() const;

  MPI_Comm comm = MPI_COMM_WORLD;
  int rank = 0;
  int size = 0;
  std::string name = "12:30 a file";
  MPI_File file = MPI_FILE_NULL;
  MPI_Status status{};
  int moved = 0;  ///< In bytes of memory.

 private:
  std::vector<MPI_Datatype> types_;
  std::vector<MPI_Info> infos_;
};
