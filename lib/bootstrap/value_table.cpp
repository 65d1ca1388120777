#include "lib/bootstrap/value_table.hpp"

#include <fmt/core.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "lib/bootstrap/control.hpp"

namespace tagwire::control {
namespace {

constexpr std::size_t place_of_start(std::size_t rank) {
  return (1 + rank) * sizeof(std::uint64_t);
}

std::uint64_t word_at(Bytes table, std::size_t place) {
  Bytes rest = table.subspan(std::min(place, table.size()));
  return take<std::uint64_t>(rest).value_or(0);
}

Bytes entries_of(Bytes table, Rank rank) {
  if (rank < 0 || static_cast<std::uint64_t>(rank) >= word_at(table, 0)) return {};
  const std::uint64_t start = word_at(table, place_of_start(rank));
  const std::uint64_t end = word_at(table, place_of_start(rank + 1));
  return start <= end && end <= table.size() ? table.subspan(start, end - start) : Bytes{};
}

}  // namespace

std::vector<std::byte> table_of(const Values& values, Rank size) {
  std::vector<std::byte> table(place_of_start(size + 1));
  const auto set = [&](std::size_t place, std::uint64_t word) {
    std::memcpy(&table[place], &word, sizeof word);
  };
  set(0, size);
  auto next = values.begin();
  for (Rank rank = 0; rank <= size; ++rank) {
    set(place_of_start(rank), table.size());
    for (; next != values.end() && next->first.first == rank; ++next) {
      const std::string entry = next->first.second + '\0' + next->second;
      append(table, bytes_of(static_cast<std::uint32_t>(entry.size())));
      append(table, text_bytes(entry));
    }
  }
  return table;
}

Bytes find_value(Bytes table, Rank rank, std::string_view name) {
  for (Frame entries{Kind::values, rank, entries_of(table, rank)}; !entries.payload.empty();) {
    const std::string_view entry = entries.take_text(entries.take<std::uint32_t>());
    if (entry.starts_with(name) && entry.find('\0') == name.size()) {
      return text_bytes(entry.substr(name.size() + 1));
    }
  }
  throw Error(Errc::bad_argument, fmt::format("rank {} has not published '{}'", rank, name));
}

MappedTable::MappedTable(int file) {
  struct stat status {};
  if (fstat(file, &status) < 0) return;
  const auto size = static_cast<std::size_t>(status.st_size);
  // Some kernels refuse MAP_SHARED on a sealed file. Pages that nobody writes are shared anyway.
  const void* start = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file, 0);
  if (start != MAP_FAILED) bytes_ = {static_cast<const std::byte*>(start), size};
}

MappedTable::~MappedTable() {
  if (!bytes_.empty()) munmap(const_cast<std::byte*>(bytes_.data()), bytes_.size());
}

}  // namespace tagwire::control
