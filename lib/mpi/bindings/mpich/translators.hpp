// MPICH's handles and constants as the standard ABI's, and back. Each translator has the types
// Theirs and Ours, and the functions in() and out().
#pragma once

#include <algorithm>
#include <array>
#include <climits>
#include <cstdint>
#include <span>

#include "mpich_tables.hpp"

namespace tagwire::mpi::mpich {

// These are filled when this library is loaded.
[[gnu::visibility("hidden")]] extern Directories directories;
[[gnu::visibility("hidden")]] extern Library library;

/// No call takes this for a constant, and none gives it.
inline constexpr int no_constant = INT_MIN;

/// A value that is not listed stays as it is or, if that would give it a meaning, becomes one that
/// has none. Either way the opposite call brings it back.
int look_up(std::span<const Pair> pairs, int Pair::*from, int Pair::*to, int value);

template <const auto& pairs>
struct Enumeration {
  using Theirs = int;
  using Ours = int;
  static int in(int value) { return look_up(pairs, &Pair::theirs, &Pair::ours, value); }
  static int out(int value) { return look_up(pairs, &Pair::ours, &Pair::theirs, value); }
};

/// For numbers whose constants are all negative. The first is the commonest.
template <const auto& pairs>
struct Number : Enumeration<pairs> {
  static int in(int value) { return translate<&Pair::theirs, &Pair::ours>(value); }
  static int out(int value) { return translate<&Pair::ours, &Pair::theirs>(value); }

 private:
  template <int Pair::*from, int Pair::*to>
  static int translate(int value) {
    if (value >= 0) [[likely]]
      return value;
    return value == pairs[0].*from ? pairs[0].*to : look_up(pairs, from, to, value);
  }
};

/// An unknown bit gives one that no call takes.
int look_up_bits(std::span<const Pair> pairs, int Pair::*from, int Pair::*to, int bits);

template <const auto& pairs>
struct Bits {
  using Theirs = int;
  using Ours = int;
  static int in(int bits) { return look_up_bits(pairs, &Pair::theirs, &Pair::ours, bits); }
  static int out(int bits) { return look_up_bits(pairs, &Pair::ours, &Pair::theirs, bits); }
};

/// The codes that a program adds follow MPI_ERR_LASTCODE in both. The numbers between ours and
/// theirs, which a callback may return, go to the top.
struct Error : Enumeration<constants::error> {
  static constexpr Pair last = std::end(constants::error)[-1];
  static constexpr int shift = last.theirs - last.ours;
  static_assert(last.ours == MPI_ERR_LASTCODE);

  static int in(int code);
  static int out(int code) { return code == MPI_SUCCESS ? code : failure_out(code); }
  [[gnu::cold]] static int failure_out(int code);
};

struct Displacement {
  static MPI_Offset in(MPI_Offset offset) {
    return offset < 0 && offset >= INT_MIN
               ? Enumeration<constants::displacement>::in(static_cast<int>(offset))
               : offset;
  }
};

/// A handle of MPICH's has two bits that say where the object is, four for its kind, and a number.
/// Ours are all "indirect", with the number that MPI_Comm_toint and its like give.
template <class Handle, const auto& pairs, HandleDirectory Directories::*directory>
struct HandleOf {
  using Theirs = int;
  using Ours = Handle;

  [[gnu::always_inline]] static Handle in(int handle) {
    const auto bits = static_cast<std::uint32_t>(handle);
    const std::uint32_t number = bits ^ prefix;
    if (__builtin_expect(number - first_number < numbers - first_number, std::size(pairs) < 8))
      return reinterpret_cast<Handle>((directories.*directory).bits_for(number));
    const Pair& listed = predefined[place_of(bits)];
    if (listed.theirs != handle || listed.ours == 0) [[unlikely]]
      return unlisted(bits);
    return reinterpret_cast<Handle>(std::uintptr_t(listed.ours));
  }

  static int out(Handle handle) {
    const auto number = static_cast<std::uint32_t>(reinterpret_cast<std::uintptr_t>(handle));
    if (number >= first_number) [[likely]]
      return static_cast<int>(prefix | number);
    const int ours = static_cast<int>(number);
    return ours == pairs[0].ours ? pairs[0].theirs : Enumeration<pairs>::out(ours);
  }

 private:
  static constexpr std::uint32_t first_number = 4096;
  static constexpr std::uint32_t numbers = 1U << 26;
  static constexpr std::uint32_t prefix = 0xc0000000U | pairs[0].theirs;

  [[gnu::cold]] static Handle unlisted(std::uint32_t bits) {
    if constexpr (std::is_same_v<Handle, MPI_Datatype>) {
      if (bits == constants::lb || bits == constants::ub)
        return tagwire_mpi_marker(bits == constants::ub);
    }
    // No object's generation is 0, and none has a number below the first.
    return reinterpret_cast<Handle>(bits >= 2 * first_number ? bits
                                                             : bits | HandleDirectory::generation);
  }

  static constexpr std::size_t place_of(std::uint32_t bits) {
    return (bits * 4 + (bits >> 30)) % places;
  }
  static constexpr std::size_t places = std::size(pairs) > 16 ? 512 : 64;
  static constexpr auto predefined = [] {
    std::array<Pair, places> table{};
    for (const Pair& pair : pairs) table[place_of(pair.theirs)] = pair;
    return table;
  }();
  static_assert(std::ranges::count(predefined, 0, &Pair::ours) == places - std::size(pairs));
};

struct File {
  using Theirs = struct TheirFile*;
  using Ours = MPI_File;
  static_assert(constants::file_null == 0);

  static MPI_File in(Theirs file) {
    return file == nullptr ? MPI_FILE_NULL : reinterpret_cast<MPI_File>(file);
  }
  static Theirs out(MPI_File file) {
    return file == MPI_FILE_NULL ? nullptr : reinterpret_cast<Theirs>(file);
  }
};

using Comm = HandleOf<MPI_Comm, constants::comm, &Directories::comm>;
using Datatype = HandleOf<MPI_Datatype, constants::datatype, &Directories::datatype>;
using Errhandler = HandleOf<MPI_Errhandler, constants::errhandler, &Directories::errhandler>;
using Group = HandleOf<MPI_Group, constants::group, &Directories::group>;
using Info = HandleOf<MPI_Info, constants::info, &Directories::info>;
using Message = HandleOf<MPI_Message, constants::message, &Directories::message>;
using Op = HandleOf<MPI_Op, constants::op, &Directories::op>;
using Request = HandleOf<MPI_Request, constants::request, &Directories::request>;
using Session = HandleOf<MPI_Session, constants::session, &Directories::session>;
using Win = HandleOf<MPI_Win, constants::win, &Directories::win>;

using Rank = Number<constants::rank>;
using Tag = Number<constants::tag>;
using FileMode = Bits<constants::file_mode>;
using WindowMode = Bits<constants::window_mode>;
using Bind = Enumeration<constants::bind>;
using Combiner = Enumeration<constants::combiner>;
using Comparison = Enumeration<constants::comparison>;
using Darg = Enumeration<constants::darg>;
using Distribution = Enumeration<constants::distribution>;
using Keyval = Enumeration<constants::keyval>;
using LockType = Enumeration<constants::lock_type>;
using Order = Enumeration<constants::order>;
using PvarClass = Enumeration<constants::pvar_class>;
using Scope = Enumeration<constants::scope>;
using SplitType = Enumeration<constants::split_type>;
using ThreadLevel = Enumeration<constants::thread_level>;
using Topology = Enumeration<constants::topology>;
using Typeclass = Enumeration<constants::typeclass>;
using Verbosity = Enumeration<constants::verbosity>;
using Whence = Enumeration<constants::whence>;

}  // namespace tagwire::mpi::mpich
