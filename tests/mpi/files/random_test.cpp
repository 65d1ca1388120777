// Every rank draws the whole of a random program and applies it to a model of the file's bytes.
#include <algorithm>
#include <array>
#include <cstdlib>
#include <random>

#include "faults.hpp"
#include "fixture.hpp"

namespace {

/// A datatype, and the byte at which each of its numbers starts.
struct Shape {
  MPI_Datatype type;
  std::vector<MPI_Aint> numbers{};
  MPI_Aint extent = 0;

  void add(const Shape& part, MPI_Aint start, int count) {
    for (int copy = 0; copy < count; ++copy) {
      for (const MPI_Aint number : part.numbers)
        numbers.push_back(start + copy * part.extent + number);
    }
  }
  [[nodiscard]] int count() const { return static_cast<int>(numbers.size()); }
  /// In a row of copies.
  [[nodiscard]] MPI_Aint place(MPI_Aint number) const {
    return number / count() * extent + numbers[number % count()];
  }
};

struct FileView {
  MPI_Offset displacement;
  Shape filetype;
};

/// One rank's part in a step. Its data is `count` copies of `memory`.
struct Part {
  MPI_Offset offset;
  Shape memory;
  int count;

  [[nodiscard]] int numbers() const { return count * memory.count(); }
};

class Random : public Files {
 protected:
  void run_programs(int first_seed, int programs) {
    const char* factor = std::getenv("TW_SEEDS");
    if (factor != nullptr) programs *= std::atoi(factor);
    for (int seed = first_seed; seed < first_seed + programs; ++seed) {
      SCOPED_TRACE("seed " + std::to_string(seed));
      generator_.seed(seed * 16 + size);
      run_program();
    }
  }

 private:
  int draw(int low, int high) { return low + static_cast<int>(generator_() % (high - low + 1)); }
  /// Small numbers are the most likely.
  int draw_up_to(int high) { return draw(0, high >> draw(0, 6)); }

  Shape finish(Shape shape) {
    MPI_Aint lower = 0;
    MPI_Type_get_extent(keep(shape.type), &lower, &shape.extent);
    return shape;
  }

  Shape with_extent(const Shape& shape, MPI_Aint extent) {
    return {resized(shape.type, extent), shape.numbers, extent};
  }

  /// Its numbers ascend, also from one copy to the next, unless it is for memory.
  Shape draw_shape(int depth, bool for_memory) {
    if (depth == 0) return number_;
    const Shape part = draw_shape(depth - 1, for_memory);
    // Many copies of a part with gaps make a nested plan.
    const bool many = part.count() <= 100 && draw(0, 2) == 0;
    const int count = draw(1, many ? 2 : 4);
    const int length = many ? draw(20, 70) : draw(1, 3);
    const int stride = length + draw(0, 3);
    Shape made{};
    switch (draw(0, 4)) {
      case 0:
        MPI_Type_contiguous(length, part.type, &made.type);
        made.add(part, 0, length);
        return finish(made);
      case 1:
        MPI_Type_vector(count, length, stride, part.type, &made.type);
        for (int i = 0; i < count; ++i) made.add(part, i * stride * part.extent, length);
        return finish(made);
      case 2: return draw_struct({part, draw_shape(depth - 1, for_memory)}, for_memory);
      case 3: {
        const Shape cell = with_extent(part, end_of(part));
        const std::array whole{count + 1, stride};
        const std::array some{count, length};
        const std::array starts{draw(0, 1), stride - length};
        MPI_Type_create_subarray(2, whole.data(), some.data(), starts.data(), MPI_ORDER_C,
                                 cell.type, &made.type);
        for (int i = 0; i < count; ++i)
          made.add(cell, ((starts[0] + i) * stride + starts[1]) * cell.extent, length);
        return finish(made);
      }
      default: return with_extent(part, end_of(part) + unit() * draw_up_to(200));
    }
  }

  /// Some blocks are empty.
  Shape draw_struct(const std::array<Shape, 2>& parts, bool shuffled) {
    constexpr int blocks = 4;
    std::array<int, blocks> lengths{};
    std::array<MPI_Aint, blocks> starts{};
    std::array<MPI_Datatype, blocks> types{};
    const int first = shuffled ? draw(0, blocks - 1) : 0;
    MPI_Aint end = 0;
    for (int k = 0; k < blocks; ++k) {
      const int i = (first + k) % blocks;
      const Shape& part = parts[i % 2];
      lengths[i] = draw(i == 1 ? 1 : 0, 2);
      starts[i] = end + unit() * draw(0, 2);
      types[i] = part.type;
      end = starts[i] + lengths[i] * part.extent + end_of(part);
    }
    Shape made{};
    for (int i = 0; i < blocks; ++i) made.add(parts[i % 2], starts[i], lengths[i]);
    MPI_Type_create_struct(blocks, lengths.data(), starts.data(), types.data(), &made.type);
    made = finish(made);
    return with_extent(made, end_of(made));
  }

  /// Deals the pieces of a tile to the ranks, and perhaps to nobody.
  void deal_views() {
    const int owners = size + draw(0, 1);
    const int longest = 1 + draw_up_to(300);
    std::vector<std::vector<int>> lengths(owners);
    std::vector<std::vector<int>> starts(owners);
    int end = 0;
    for (int piece = 0, pieces = owners + draw_up_to(60); piece < pieces; ++piece) {
      const int owner = piece < owners ? piece : draw(0, owners - 1);
      starts[owner].push_back(end);
      end += lengths[owner].emplace_back(draw(1, longest));
    }
    const MPI_Offset displacement = draw_displacement();
    for (int owner = 0; owner < size; ++owner) {
      const int pieces = static_cast<int>(starts[owner].size());
      Shape tile{};
      MPI_Type_indexed(pieces, lengths[owner].data(), starts[owner].data(), number_.type,
                       &tile.type);
      for (int i = 0; i < pieces; ++i)
        tile.add(number_, starts[owner][i] * unit(), lengths[owner][i]);
      views_.push_back({displacement, with_extent(finish(tile), end * unit())});
    }
  }

  void set_views() {
    views_.clear();
    const int kind = draw(0, 3);
    same_views_ = kind == 0;
    if (kind >= 2) deal_views();
    while (std::ssize(views_) < size) {
      if (same_views_ && !views_.empty()) {
        views_.push_back(views_[0]);
      } else {
        views_.push_back({draw_displacement(), draw_shape(draw(0, 3), false)});
      }
    }
    big_endian_ = draw(0, 3) == 0;
    ok(MPI_File_set_view(file, views_[rank].displacement, number_.type, views_[rank].filetype.type,
                         big_endian_ ? "external32" : "native", MPI_INFO_NULL));
    EXPECT_EQ(position(), 0);
    shared_ = 0;
  }

  void run_program() {
    const int kind = draw(0, 3);
    number_ = {std::array{MPI_BYTE, MPI_SHORT, MPI_INT, MPI_INT64_T}[kind], {0}, 1 << kind};
    header_ = draw(0, 9);
    model_ = pattern(header_ + unit() * draw_up_to(20000), 0);
    store(model_);
    Hints hints;
    if (draw(0, 3) > 0) hints["cb_buffer_size"] = std::to_string(500 + draw_up_to(20000));
    if (draw(0, 1) > 0) hints["cb_nodes"] = std::to_string(draw(1, size));
    open(MPI_MODE_RDWR, hints);
    ok(MPI_File_set_atomicity(file, draw(0, 5) == 0));
    for (step_ = 0; step_ < 12; ++step_) {
      if (step_ % 4 == 0) set_views();
      const Form& form = forms[draw(0, same_views_ ? 13 : 9)];
      const Way way = draw(0, 1) == 0 ? Way::read : Way::write;
      SCOPED_TRACE("step " + std::to_string(step_) + (way == Way::read ? ": read " : ": write ") +
                   form.name);
      run_step(way, form);
      ok(MPI_File_sync(file));
      expect_bytes(stored(), model_);
      ok(MPI_File_sync(file));
    }
    ok(MPI_File_close(&file));
  }

  void run_step(Way way, const Form& form) {
    const bool shared = form.position == Form::shared;
    if (shared) ok(MPI_File_seek_shared(file, shared_ = draw_up_to(500), MPI_SEEK_SET));
    std::vector<Part> parts;
    for (int other = 0; other < size; ++other) {
      const Shape& filetype = views_[other].filetype;
      const int most = std::min<int>(2000, 20000 * filetype.count() / filetype.extent);
      Shape memory = draw_shape(draw(0, 2), true);
      if (memory.count() > most) memory = number_;
      const int count = draw(0, 5) == 0 ? 0 : 1 + draw(0, most) / memory.count();
      parts.push_back({shared ? shared_ : draw_up_to(most), memory, count});
      shared_ += parts.back().numbers();
    }
    // The model needs an order among calls that have none of their own.
    const bool in_turn = shared && !form.collective;
    for (int other = 0; other < size; ++other) {
      if (other == rank) perform(way, form, parts[rank]);
      if (in_turn) MPI_Barrier(comm);
    }
    for (int other = 0; way == Way::write && other < size; ++other) {
      for (int i = 0; i < parts[other].numbers(); ++i) {
        const MPI_Aint at = place(other, parts[other].offset + i);
        if (at + unit() > std::ssize(model_)) model_.resize(at + unit());
        for (int byte = 0; byte < unit(); ++byte) model_[at + byte] = written_at(at + byte);
      }
    }
    if (shared && way == Way::write) {
      MPI_Barrier(comm);
      EXPECT_EQ(position(Form::shared), shared_);
    }
  }

  void perform(Way way, const Form& form, const Part& part) {
    const Bytes before = pattern(part.count * part.memory.extent + end_of(part.memory), -1);
    Bytes data = before;
    int numbers = 0;
    for (; numbers < part.numbers(); ++numbers) {
      const MPI_Aint at = place(rank, part.offset + numbers);
      if (way == Way::read && at >= std::ssize(model_)) break;
      for (int byte = 0; byte < unit(); ++byte) {
        data[part.memory.place(numbers) + (big_endian_ ? unit() - 1 - byte : byte)] =
            way == Way::read ? model_[at + byte] : written_at(at + byte);
      }
    }
    Bytes buffer = way == Way::read ? before : data;
    ok(access(way, form, part.offset, buffer.data(), part.count, part.memory.type));
    EXPECT_EQ(moved, numbers * unit());
    expect_bytes(buffer, data);
    if (form.position == Form::individual && numbers == part.numbers()) {
      EXPECT_EQ(position(), part.offset + numbers);
    }
    MPI_Offset byte = -1;
    ok(MPI_File_get_byte_offset(file, part.offset, &byte));
    EXPECT_EQ(byte, place(rank, part.offset));
  }

  [[nodiscard]] int unit() const { return static_cast<int>(number_.extent); }
  [[nodiscard]] MPI_Aint end_of(const Shape& shape) const {
    return std::ranges::max(shape.numbers) + unit();
  }
  MPI_Offset draw_displacement() { return header_ + unit() * draw_up_to(2000); }
  [[nodiscard]] MPI_Aint place(int owner, MPI_Offset offset) const {
    return views_[owner].displacement + views_[owner].filetype.place(offset);
  }
  /// Ranks whose views overlap write the same, so their order does not matter.
  [[nodiscard]] unsigned char written_at(MPI_Aint at) const { return byte_at(at, step_ + 1); }

  std::mt19937 generator_;
  Shape number_{};
  int header_ = 0;
  int step_ = 0;
  Bytes model_;
  std::vector<FileView> views_;
  bool same_views_ = false;
  bool big_endian_ = false;
  MPI_Offset shared_ = 0;
};

TEST_F(Random, Programs) { run_programs(0, 6); }

TEST_F(Random, ProgramsWhoseCallsAreShortOrInterrupted) {
  faults.stutter = true;
  run_programs(1000000, 2);
}

}  // namespace
