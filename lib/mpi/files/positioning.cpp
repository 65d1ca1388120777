// Setting and getting a file's view and its two pointers.
#include <algorithm>

#include "lib/mpi/environment/memory_kinds.hpp"
#include "lib/mpi/files/datarep.hpp"

namespace tagwire::mpi {
namespace {

/// Checks what MPI_File_set_view was given, and then makes it the file's.
class ViewChange {
 public:
  explicit ViewChange(FileCall& call) : call_(call) {}

  int run(MPI_Offset disp, MPI_Datatype etype, MPI_Datatype filetype, const char* datarep,
          MPI_Info info) {
    Terms mine{file_.hints};
    call_.attempt([&] {
      Info given;
      if (!check_displacement(disp) || !check_file_datarep(call_, datarep, datarep_) ||
          !check_hints(call_, info, given) || !check_types(etype, filetype, disp)) {
        return;
      }
      mine.hints.adopt(given);
      adopt_asserted_kinds(file_.communicator->hints, given);
      mine = {mine.hints, std::hash<std::string_view>{}(datarep), etype_size_};
    });
    const Terms first = call_.agree_on_first(mine);
    const Findings all = call_.agree_on_least(Findings{
        mine.datarep == first.datarep, mine.etype_size == first.etype_size, view_.contiguous()});
    check_same(all.same_datarep, "datarep");
    check_same(all.same_etype_size, "size of etype");
    std::uint64_t shared = 0;
    if (call_.ok() && file_.is_first_rank())
      call_.check_status(file_.shared_pointer.update(AtomicOp::replace, 0, shared));
    shared = call_.agree_on_first(shared);
    if (!call_.ok()) return call_.error();
    if (disp == MPI_DISPLACEMENT_CURRENT) {
      const std::size_t position = std::min(shared * file_.etype_size, file_.view.capacity());
      disp = static_cast<MPI_Offset>(file_.view.offset_of(position));
      view_ = View{static_cast<std::size_t>(disp), *stored_filetype_};
    }
    file_.displacement = disp;
    file_.etype = TypeHold{etype_};
    file_.filetype = TypeHold{filetype_};
    file_.datarep_name = datarep;
    file_.datarep = datarep_;
    file_.etype_size = etype_size_;
    file_.view = view_;
    file_.any_view_has_gaps = all.contiguous == 0;
    file_.pointer = 0;
    file_.set_hints(first.hints);
    return MPI_SUCCESS;
  }

 private:
  struct Terms {
    FileHints hints;
    std::uint64_t datarep = 0;
    std::uint64_t etype_size = 0;
  };
  /// Each is one or zero.
  struct Findings {
    std::uint64_t same_datarep;
    std::uint64_t same_etype_size;
    std::uint64_t contiguous;
  };

  bool check_displacement(MPI_Offset disp) {
    if (disp == MPI_DISPLACEMENT_CURRENT) {
      return file_.has_mode(MPI_MODE_SEQUENTIAL) ||
             call_.reject(MPI_ERR_ARG, "MPI_DISPLACEMENT_CURRENT needs MPI_MODE_SEQUENTIAL");
    }
    return disp >= 0 || call_.reject(MPI_ERR_ARG, "disp {} is negative", disp);
  }

  bool check_types(MPI_Datatype etype, MPI_Datatype filetype, MPI_Offset disp) {
    if (!call_.check_datatype(etype, etype_) || !call_.check_datatype(filetype, filetype_))
      return false;
    if (!etype_->committed) return call_.reject(MPI_ERR_TYPE, "the etype has not been committed");
    if (!filetype_->committed) return reject_filetype("has not been committed");
    stored_filetype_ = TypeHold{filetype_};
    etype_size_ = etype_->size;
    if (datarep_ != nullptr) {
      Converter converter{call_, *datarep_};
      stored_filetype_ = converter.in_file(*filetype_);
      etype_size_ = converter.size_in_file(*etype_);
      if (!call_.ok()) return false;
    }
    etype_size_ = std::max<std::size_t>(etype_size_, 1);
    if (stored_filetype_->size % etype_size_ != 0)
      return reject_filetype("is no whole number of etypes");
    if (stored_filetype_->true_lb < 0) return reject_filetype("has a negative displacement");
    view_ = View{static_cast<std::size_t>(std::max<MPI_Offset>(disp, 0)), *stored_filetype_};
    if (view_.order() == View::Order::descending)
      return reject_filetype("has displacements that decrease");
    return view_.order() == View::Order::ascending || file_.has_mode(MPI_MODE_RDONLY) ||
           reject_filetype("overlaps itself, which needs MPI_MODE_RDONLY");
  }

  bool reject_filetype(const char* fault) {
    return call_.reject(MPI_ERR_TYPE, "the filetype for '{}' {}", file_.name.c_str(), fault);
  }

  void check_same(std::uint64_t same, const char* what) {
    if (call_.ok() && same == 0)
      call_.fail(MPI_ERR_NOT_SAME, "the ranks differ in the {} for '{}'", what, file_.name);
  }

  FileCall& call_;
  File& file_ = call_.file();
  const Datatype* etype_ = nullptr;
  const Datatype* filetype_ = nullptr;
  const Datarep* datarep_ = nullptr;
  TypeHold stored_filetype_{nullptr};
  std::size_t etype_size_ = 1;
  View view_;
};

/// Where a seek leads from `current`. False as for Call's checks.
bool check_seek(FileCall& call, MPI_Offset offset, int whence, std::uint64_t& current) {
  const File& file = call.file();
  if (whence == MPI_SEEK_END) {
    std::size_t size = 0;
    if (!call.check_system(find_size(file.fd.get(), size), "seek in")) return false;
    current = (file.view.position_of(size) + file.etype_size - 1) / file.etype_size;
  } else if (whence == MPI_SEEK_SET) {
    current = 0;
  } else if (whence != MPI_SEEK_CUR) {
    return call.reject(MPI_ERR_ARG, "whence {} is none of MPI_SEEK_SET, _CUR and _END", whence);
  }
  const __int128_t target = __int128_t{offset} + current;
  if (target < 0 || target > INT64_MAX) {
    return call.reject(MPI_ERR_ARG, "offset {} from {} is outside the view of '{}'", offset,
                       current, file.name.c_str());
  }
  current = static_cast<std::uint64_t>(target);
  return true;
}

int extent_in_file(FileCall call, MPI_File fh, MPI_Datatype datatype, MPI_Aint* extent) {
  const Datatype* type = nullptr;
  if (!call.enter_file(fh) || !call.check_datatype(datatype, type)) return call.error();
  const Datarep* datarep = call.file().datarep;
  const TypeHold stored =
      datarep != nullptr ? Converter{call, *datarep}.in_file(*type) : TypeHold{type};
  return call.ok() ? call.give(extent, stored->extent, "extent") : call.error();
}

}  // namespace

TAGWIRE_MPI(MPI_File_set_view)
(MPI_File fh, MPI_Offset disp, MPI_Datatype etype, MPI_Datatype filetype, const char* datarep,
 MPI_Info info) {
  FileCall call{__func__};
  if (!call.enter_file(fh)) return call.error();
  return ViewChange{call}.run(disp, etype, filetype, datarep, info);
}

TAGWIRE_MPI(MPI_File_get_view)
(MPI_File fh, MPI_Offset* disp, MPI_Datatype* etype, MPI_Datatype* filetype, char* datarep) {
  FileCall call{__func__};
  if (!call.enter_file(fh) || !call.check_pointer(disp, "disp") ||
      !call.check_pointer(etype, "etype") || !call.check_pointer(filetype, "filetype") ||
      !call.check_pointer(datarep, "datarep")) {
    return call.error();
  }
  const File& file = call.file();
  *disp = file.displacement;
  *etype = hand_out(*file.etype);
  *filetype = hand_out(*file.filetype);
  datarep[file.datarep_name.copy(datarep, MPI_MAX_DATAREP_STRING - 1)] = '\0';
  return MPI_SUCCESS;
}

TAGWIRE_MPI(MPI_File_get_type_extent)(MPI_File fh, MPI_Datatype datatype, MPI_Aint* extent) {
  return extent_in_file(FileCall{__func__}, fh, datatype, extent);
}

TAGWIRE_MPI(MPI_File_get_type_extent_c)(MPI_File fh, MPI_Datatype datatype, MPI_Count* extent) {
  return extent_in_file(FileCall{__func__}, fh, datatype, extent);
}

TAGWIRE_MPI(MPI_File_get_byte_offset)(MPI_File fh, MPI_Offset offset, MPI_Offset* disp) {
  FileCall call{__func__};
  if (!call.enter_file(fh)) return call.error();
  const File& file = call.file();
  const __int128_t position = __int128_t{offset} * file.etype_size;
  if (position < 0 || position >= std::max<std::size_t>(file.view.capacity(), 1))
    return call.fail(MPI_ERR_ARG, "offset {} is outside the view of '{}'", offset, file.name);
  const std::size_t byte = file.view.offset_of(static_cast<std::size_t>(position));
  return call.give(disp, static_cast<MPI_Offset>(byte), "disp");
}

TAGWIRE_MPI(MPI_File_seek)(MPI_File fh, MPI_Offset offset, int whence) {
  FileCall call{__func__};
  if (!call.enter_file(fh) || !call.check_seekable()) return call.error();
  std::uint64_t pointer = call.file().pointer;
  if (check_seek(call, offset, whence, pointer)) call.file().pointer = pointer;
  return call.error();
}

TAGWIRE_MPI(MPI_File_get_position)(MPI_File fh, MPI_Offset* offset) {
  FileCall call{__func__};
  if (!call.enter_file(fh) || !call.check_seekable()) return call.error();
  return call.give(offset, static_cast<MPI_Offset>(call.file().pointer), "offset");
}

TAGWIRE_MPI(MPI_File_seek_shared)(MPI_File fh, MPI_Offset offset, int whence) {
  FileCall call{__func__};
  if (!call.enter_file(fh)) return call.error();
  SharedPointer& shared = call.file().shared_pointer;
  call.check_seekable();
  call.agree_on(offset, "offset");
  call.agree_on(whence, "whence");
  if (std::uint64_t pointer = 0; call.ok() && call.file().is_first_rank() &&
                                 call.check_status(shared.update(AtomicOp::none, 0, pointer)) &&
                                 check_seek(call, offset, whence, pointer)) {
    call.check_status(shared.update(AtomicOp::replace, pointer, pointer));
  }
  call.agree();
  return call.error();
}

TAGWIRE_MPI(MPI_File_get_position_shared)(MPI_File fh, MPI_Offset* offset) {
  FileCall call{__func__};
  std::uint64_t pointer = 0;
  if (!call.enter_file(fh) ||
      !call.check_status(call.file().shared_pointer.update(AtomicOp::none, 0, pointer))) {
    return call.error();
  }
  return call.give(offset, static_cast<MPI_Offset>(pointer), "offset");
}

}  // namespace tagwire::mpi
