// Committing, copying and freeing types, and the names and attributes that users give them.
#include <map>

#include "lib/mpi/communicators/attributes.hpp"
#include "lib/mpi/datatypes/construction.hpp"
#include "lib/mpi/text.hpp"

namespace tagwire::mpi {
namespace {

struct Labels {
  std::string name;
  Attributes attributes{Attributes::Owner::type};
};

/// Under the Guard. Beside the types, since the predefined ones are constant. Never destroyed.
std::map<MPI_Datatype, Labels>& all_labels() {
  static auto& labels = *new std::map<MPI_Datatype, Labels>;
  return labels;
}

/// Null, after raising an error, if the handle is invalid.
Labels* labels_of(Call& call, MPI_Datatype handle) {
  const Datatype* type = nullptr;
  if (!call.check_datatype(handle, type)) return nullptr;
  const Guard guard;
  return &all_labels()
              .try_emplace(handle, Labels{type->handle == nullptr ? type->name : ""})
              .first->second;
}

/// False, after raising an error, if an attribute's callback fails.
bool remove_labels(Call& call, MPI_Datatype handle) {
  if (const Guard guard; !all_labels().contains(handle)) return true;
  if (!labels_of(call, handle)->attributes.clear(call, handle)) return false;
  const Guard guard;
  all_labels().erase(handle);
  return true;
}

}  // namespace

TAGWIRE_MPI(MPI_Type_commit)(MPI_Datatype* datatype) {
  Call call{__func__};
  const Datatype* type = nullptr;
  if (!call.check_pointer(datatype, "datatype") || !call.check_datatype(*datatype, type))
    return call.error();
  if (!type->committed) derived_types.find(*datatype)->committed = true;
  return MPI_SUCCESS;
}

TAGWIRE_MPI(MPI_Type_dup)(MPI_Datatype oldtype, MPI_Datatype* newtype) {
  Construction it{__func__, MPI_COMBINER_DUP, false};
  if (!it.note_type(oldtype)) return it.call.error();
  const Datatype& old = it.type();
  if (it.finish(newtype, [&] { return TypeBuilder{}.add(0, 1, 0, old).finish(); }) != MPI_SUCCESS)
    return it.call.error();
  Derived& copy = *derived_types.find(*newtype);
  copy.committed = old.committed;
  copy.basic = old.basic;
  copy.family = old.family;
  if (!labels_of(it.call, oldtype)
           ->attributes.copy_to(it.call, oldtype, labels_of(it.call, *newtype)->attributes)) {
    PMPI_Type_free(newtype);
  }
  return it.call.error();
}

TAGWIRE_MPI(MPI_Type_free)(MPI_Datatype* datatype) {
  Call call{__func__};
  if (!call.check_pointer(datatype, "datatype")) return call.error();
  if (const Datatype* found = find_datatype(*datatype);
      found != nullptr && found->name != nullptr) {
    return call.fail(MPI_ERR_TYPE, "{} is predefined and cannot be freed",
                     found->handle == nullptr ? found->name : "the type of a Fortran kind");
  }
  Derived* type = derived_types.find(*datatype);
  if (type == nullptr || type->users.empty()) {
    call.reject_handle(MPI_ERR_TYPE, "datatype", bits_of(*datatype));
    return call.error();
  }
  if (type->users.size() == 1 && !remove_labels(call, *datatype)) return call.error();
  const Guard guard;
  const TypeHold until_the_end = std::move(type->users.back());
  type->users.pop_back();
  *datatype = MPI_DATATYPE_NULL;
  return MPI_SUCCESS;
}

TAGWIRE_MPI(MPI_Type_get_name)(MPI_Datatype datatype, char* type_name, int* resultlen) {
  Call call{__func__};
  if (datatype == MPI_DATATYPE_NULL) {
    return return_text(call, "MPI_DATATYPE_NULL", type_name, MPI_MAX_OBJECT_NAME, resultlen);
  }
  const Labels* labels = labels_of(call, datatype);
  return labels != nullptr
             ? return_text(call, labels->name, type_name, MPI_MAX_OBJECT_NAME, resultlen)
             : call.error();
}

TAGWIRE_MPI(MPI_Type_set_name)(MPI_Datatype datatype, const char* type_name) {
  Call call{__func__};
  Labels* labels = labels_of(call, datatype);
  if (labels != nullptr && call.check_pointer(type_name, "type_name"))
    labels->name = as_name(type_name);
  return call.error();
}

TAGWIRE_MPI(MPI_Type_set_attr)(MPI_Datatype datatype, int keyval, void* value) {
  Call call{__func__};
  if (Labels* labels = labels_of(call, datatype))
    labels->attributes.set(call, datatype, keyval, value);
  return call.error();
}

TAGWIRE_MPI(MPI_Type_get_attr)(MPI_Datatype datatype, int keyval, void* value, int* flag) {
  Call call{__func__};
  if (Labels* labels = labels_of(call, datatype)) labels->attributes.get(call, keyval, value, flag);
  return call.error();
}

TAGWIRE_MPI(MPI_Type_delete_attr)(MPI_Datatype datatype, int keyval) {
  Call call{__func__};
  if (Labels* labels = labels_of(call, datatype)) labels->attributes.erase(call, datatype, keyval);
  return call.error();
}

}  // namespace tagwire::mpi
