#include "lib/mpi/files/datarep.hpp"

#include "lib/mpi/datatypes/construction.hpp"
#include "lib/mpi/datatypes/external.hpp"
#include "lib/mpi/files/transfers.hpp"

namespace tagwire::mpi {

struct Datarep {
  /// One of the two is set, or neither if the bytes stay as they are.
  struct Conversion {
    Conversion() = default;
    Conversion(MPI_Datarep_conversion_function* function) : narrow(function) {}
    Conversion(MPI_Datarep_conversion_function_c* function) : wide(function) {}

    MPI_Datarep_conversion_function* narrow = nullptr;
    MPI_Datarep_conversion_function_c* wide = nullptr;
  };

  [[nodiscard]] bool is_external32() const { return extent == nullptr; }

  Conversion read;
  Conversion write;
  MPI_Datarep_extent_function* extent = nullptr;
  void* state = nullptr;
};

namespace {

/// Under the Guard. The native ones are null. Never destroyed.
std::map<std::string, const Datarep*>& datareps() {
  static const Datarep external32;
  static auto& all = *new std::map<std::string, const Datarep*>{
      {"native", nullptr}, {"internal", nullptr}, {"external32", &external32}};
  return all;
}

int register_datarep(FileCall call, const char* name, const Datarep& datarep) {
  if (!call.enter_without_file() || !call.check_pointer(name, "datarep") ||
      !call.check_pointer(reinterpret_cast<void*>(datarep.extent), "dtype_file_extent_fn")) {
    return call.error();
  }
  if (const std::size_t length = std::strlen(name); length == 0 || length >= MPI_MAX_DATAREP_STRING)
    return call.fail(MPI_ERR_ARG, "a datarep's name cannot have {} characters", length);
  if (const Guard guard; !datareps().contains(name)) {
    datareps()[name] = new Datarep{datarep};
    return MPI_SUCCESS;
  }
  return call.fail(MPI_ERR_DUP_DATAREP, "datarep '{}' is already defined", name);
}

/// Calls the constructor of a recipe with other types.
int construct_again(const Recipe& recipe, const MPI_Datatype* types, MPI_Datatype* made) {
  // The numbers of a narrow call, of which a large one keeps some apart.
  std::vector<MPI_Count> arguments(recipe.integers.begin(), recipe.integers.end());
  const auto apart = recipe.combiner == MPI_COMBINER_SUBARRAY ? arguments.begin() + 1
                     : recipe.combiner == MPI_COMBINER_DARRAY ? arguments.begin() + 3
                                                              : arguments.end();
  arguments.insert(apart, recipe.large_counts.begin(), recipe.large_counts.end());
  arguments.insert(arguments.end(), recipe.addresses.begin(), recipe.addresses.end());
  const MPI_Count* n = arguments.data();
  const MPI_Datatype old = types[0];
  switch (recipe.combiner) {
    case MPI_COMBINER_CONTIGUOUS: return PMPI_Type_contiguous_c(n[0], old, made);
    case MPI_COMBINER_VECTOR: return PMPI_Type_vector_c(n[0], n[1], n[2], old, made);
    case MPI_COMBINER_HVECTOR: return PMPI_Type_create_hvector_c(n[0], n[1], n[2], old, made);
    case MPI_COMBINER_INDEXED: return PMPI_Type_indexed_c(n[0], n + 1, n + 1 + n[0], old, made);
    case MPI_COMBINER_HINDEXED:
      return PMPI_Type_create_hindexed_c(n[0], n + 1, n + 1 + n[0], old, made);
    case MPI_COMBINER_INDEXED_BLOCK:
      return PMPI_Type_create_indexed_block_c(n[0], n[1], n + 2, old, made);
    case MPI_COMBINER_HINDEXED_BLOCK:
      return PMPI_Type_create_hindexed_block_c(n[0], n[1], n + 2, old, made);
    case MPI_COMBINER_STRUCT:
      return PMPI_Type_create_struct_c(n[0], n + 1, n + 1 + n[0], types, made);
    case MPI_COMBINER_RESIZED: return PMPI_Type_create_resized_c(old, n[0], n[1], made);
    case MPI_COMBINER_SUBARRAY:
      return PMPI_Type_create_subarray_c(recipe.integers.front(), n + 1, n + 1 + n[0],
                                         n + 1 + 2 * n[0], recipe.integers.back(), old, made);
    case MPI_COMBINER_DARRAY: {
      const int* order = &recipe.integers.back();
      return PMPI_Type_create_darray_c(recipe.integers[0], recipe.integers[1], recipe.integers[2],
                                       n + 3, order - 3 * n[2], order - 2 * n[2], order - n[2],
                                       *order, old, made);
    }
    default: return PMPI_Type_contiguous_c(1, old, made);
  }
}

}  // namespace

bool check_file_datarep(Call& call, const char* name, const Datarep*& datarep) {
  if (!call.check_pointer(name, "datarep")) return false;
  if (const Guard guard; datareps().contains(name)) {
    datarep = datareps()[name];
    return true;
  }
  return call.reject(MPI_ERR_UNSUPPORTED_DATAREP, "there is no datarep '{}'", name);
}

std::size_t Converter::size_of_predefined(const Datatype& type) {
  if (datarep_.is_external32()) return external_size(type);
  MPI_Aint extent = 0;
  if (!call_.ok()) return 1;
  const int code = datarep_.extent(handle_of(type), &extent, datarep_.state);
  if (code == MPI_SUCCESS && extent > 0 && extent <= INT32_MAX) return extent;
  call_.fail(
      code == MPI_SUCCESS && extent == MPI_UNDEFINED ? MPI_ERR_VALUE_TOO_LARGE : MPI_ERR_CONVERSION,
      "the datarep of '{}' gave {} the extent {}, and returned {}", call_.file().name, type.name,
      extent, code);
  return 1;
}

std::size_t Converter::size_in_file(const Datatype& type) {
  if (const auto found = sizes_.find(&type); found != sizes_.end()) return found->second;
  if (type.name != nullptr) return sizes_[&type] = size_of_predefined(type);
  __uint128_t bytes = 0;
  for (const auto& part : static_cast<const Derived&>(type).parts)
    bytes += __uint128_t{part.count} * size_in_file(*part.type);
  return sizes_[&type] = std::min<__uint128_t>(bytes, INT64_MAX);
}

TypeHold Converter::in_file(const Datatype& type) {
  if (const auto found = types_.find(&type); found != types_.end()) return found->second;
  const TypeHold made = type.name == nullptr ? rebuilt(static_cast<const Derived&>(type))
                                             : block_of(static_cast<MPI_Count>(size_in_file(type)),
                                                        *find_predefined(MPI_BYTE));
  return types_.emplace(&type, made).first->second;
}

// Displacements that count elements scale with their type, and those that count bytes stay.
TypeHold Converter::rebuilt(const Derived& type) {
  if (type.recipe.types.empty()) return TypeHold{&type};  // A struct of nothing.
  std::vector<MPI_Datatype> types;
  types.reserve(type.recipe.types.size());
  for (const TypeHold& it : type.recipe.types) types.push_back(handle_of(*in_file(*it)));
  MPI_Datatype handle = MPI_DATATYPE_NULL;
  if (const int code = construct_again(type.recipe, types.data(), &handle); code != MPI_SUCCESS) {
    if (call_.ok()) call_.fail(code, "the datatype has no form in '{}'", call_.file().name);
    return TypeHold{&type};
  }
  TypeHold made{find_derived(handle)};
  PMPI_Type_free(&handle);
  return made;
}

/// Collects the items of a buffer, which are its elements of predefined types, and transfers them a
/// batch at a time.
class Converter::Stream {
 public:
  Stream(Converter& converter, Direction direction, std::size_t position, Elements data)
      : converter_(converter),
        writes_(direction == Direction::write),
        position_(position),
        data_(std::move(data)) {}

  Moved run() {
    add(data_.type(), data_.count());
    if (!ended_) flush();
    return moved_;
  }

 private:
  struct Items {
    const Datatype* type;
    std::size_t size_in_file;
    std::size_t count;
  };

  static constexpr std::size_t batch_bytes = 256 << 10;

  void add(const Datatype& type, std::size_t count) {
    if (type.size == 0) return;
    if (const Datatype* item = predefined_in(type))
      return add_items(*item, count * (type.size / item->size));
    for (; count > 0 && !ended_; --count) {
      for (const auto& part : static_cast<const Derived&>(type).parts) add(*part.type, part.count);
    }
  }

  void add_items(const Datatype& type, std::size_t count) {
    const std::size_t size = converter_.size_in_file(type);
    while (count > 0 && !ended_) {
      const std::size_t taken = std::min(count, (batch_bytes - batched_) / size + 1);
      batch_.push_back({&type, size, taken});
      batched_ += taken * size;
      count -= taken;
      if (batched_ >= batch_bytes) flush();
    }
  }

  void flush() {
    stored_.resize(std::exchange(batched_, 0));
    if (writes_) convert();
    Moved part;
    if (converter_.call_.ok()) {
      part = transfer_through_view(converter_.call_.file(), Direction{writes_}, position_,
                                   Elements::of_bytes(stored_.data(), stored_.size()));
    }
    std::size_t left = part.bytes;
    for (Items& it : batch_) {
      const std::size_t present = std::min(left, it.count * it.size_in_file);
      it.count = present / it.size_in_file;
      left -= present;
    }
    if (!writes_) convert();
    ended_ = part.bytes < stored_.size() || !converter_.call_.ok();
    if (converter_.call_.ok()) moved_ = {moved_.bytes + native_bytes(), part.error};
    position_ += part.bytes;
    batch_.clear();
  }

  [[nodiscard]] std::size_t native_bytes() const {
    std::size_t bytes = 0;
    for (const Items& it : batch_) bytes += it.count * it.type->size;
    return bytes;
  }

  void convert() {
    const Datarep& datarep = converter_.datarep_;
    const Datarep::Conversion& users = writes_ ? datarep.write : datarep.read;
    if (users.narrow != nullptr || users.wide != nullptr) return call_user(users);
    native_.resize(native_bytes());
    if (writes_) data_.pack(moved_.bytes, native_);
    std::byte* ours = native_.data();
    std::byte* theirs = stored_.data();
    for (const Items& it : batch_) {
      const std::size_t bytes = it.count * it.type->size;
      if (datarep.is_external32()) {
        (writes_ ? to_external32 : from_external32)(*it.type, it.count, ours, theirs);
      } else if (it.size_in_file == it.type->size) {
        std::copy_n(writes_ ? ours : theirs, bytes, writes_ ? theirs : ours);
      } else {
        converter_.call_.fail(MPI_ERR_CONVERSION,
                              "the datarep of '{}' changes the size of {}, but converts nothing",
                              converter_.call_.file().name, it.type->name);
        return;
      }
      ours += bytes;
      theirs += it.count * it.size_in_file;
    }
    if (!writes_) data_.unpack(moved_.bytes, native_);
  }

  void call_user(const Datarep::Conversion& users) {
    int count = 0;
    for (const Items& it : batch_) count += static_cast<int>(it.count);
    if (count == 0) return;
    const auto run = [&](auto* function) {
      return function(data_.base(), handle_of(data_.type()), count, stored_.data(), items_done_,
                      converter_.datarep_.state);
    };
    const int code = users.narrow != nullptr ? run(users.narrow) : run(users.wide);
    items_done_ += count;
    if (code == MPI_SUCCESS) return;
    converter_.call_.fail(MPI_ERR_CONVERSION, "the conversion function of '{}' returned error {}",
                          converter_.call_.file().name, code);
  }

  Converter& converter_;
  bool writes_;
  std::size_t position_;
  Elements data_;
  std::vector<Items> batch_;
  std::size_t batched_ = 0;  ///< In bytes of the file.
  std::vector<std::byte> stored_;
  std::vector<std::byte> native_;
  MPI_Offset items_done_ = 0;
  Moved moved_;
  bool ended_ = false;
};

Moved Converter::transfer(Direction direction, std::size_t position, const Elements& data) {
  return Stream{*this, direction, position, data}.run();
}

TAGWIRE_MPI(MPI_Register_datarep)
(const char* datarep, MPI_Datarep_conversion_function* read, MPI_Datarep_conversion_function* write,
 MPI_Datarep_extent_function* extent, void* extra_state) {
  return register_datarep(FileCall{__func__}, datarep, {read, write, extent, extra_state});
}

TAGWIRE_MPI(MPI_Register_datarep_c)
(const char* datarep, MPI_Datarep_conversion_function_c* read,
 MPI_Datarep_conversion_function_c* write, MPI_Datarep_extent_function* extent, void* extra_state) {
  return register_datarep(FileCall{__func__}, datarep, {read, write, extent, extra_state});
}

}  // namespace tagwire::mpi
