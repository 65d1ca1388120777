// TW_ACTS_AS gives a software provider the name and the habits of a hardware one:
//   efa         each offer follows a twin on the fabric efa-direct, which must not be opened
//   cxi, opx    no fi_writedata; the msg offers become those of verbs
//   psm2, psm3  a wait object must not be used; each offer follows a twin without completion data
//   iwarp       verbs, with no completion data
#pragma once

#include <rdma/fabric.h>

#include <cstdlib>
#include <cstring>
#include <string>
#include <string_view>
#include <utility>

namespace disguise {

inline const char* const role = std::getenv("TW_ACTS_AS");
// What the provider said of itself.
inline std::string true_name;
inline std::uint32_t true_protocol;

inline bool acts_as(std::string_view name) { return role != nullptr && role == name; }
inline bool lacks_writedata() { return acts_as("cxi") || acts_as("opx"); }
inline bool sleeps_through_traffic() { return acts_as("psm2") || acts_as("psm3"); }

inline bool is_decoy(const fi_fabric_attr& fabric) {
  return std::string_view{fabric.name} == "efa-direct" ||
         (std::string_view{fabric.prov_name} == "verbs" && !acts_as("iwarp"));
}

inline void rename(char*& name, const char* to) { std::free(std::exchange(name, strdup(to))); }

/// All offers in the list have one type of endpoint.
inline void apply(fi_info*& offers) {
  if (role == nullptr) return;
  const bool genuine = (offers->ep_attr->type == FI_EP_MSG) == acts_as("iwarp");
  const std::string first = offers->fabric_attr->prov_name;
  if (genuine && true_name.empty()) {
    true_name = first;
    true_protocol = offers->ep_attr->protocol;
  }
  for (fi_info** place = &offers; *place != nullptr; place = &(*place)->next) {
    fi_info* offer = *place;
    if (offer->fabric_attr->prov_name != first) continue;
    if (acts_as("iwarp")) {
      if (!genuine) continue;
      offer->domain_attr->cq_data_size = 0;
      offer->ep_attr->protocol = FI_PROTO_IWARP;
    }
    rename(offer->fabric_attr->prov_name, genuine && !acts_as("iwarp") ? role : "verbs");
    if (!genuine || !(acts_as("efa") || sleeps_through_traffic())) continue;
    fi_info* twin = fi_dupinfo(offer);
    if (acts_as("efa")) rename(twin->fabric_attr->name, "efa-direct");
    if (sleeps_through_traffic()) twin->domain_attr->cq_data_size = 0;
    twin->next = offer;
    *place = twin;
    place = &twin->next;
  }
}

/// Shows the provider its own description for a while.
class Unmasked {
 public:
  explicit Unmasked(fi_fabric_attr& fabric) : fabric_(fabric), name_(fabric.prov_name) {
    if (name_ != nullptr &&
        (acts_as(name_) || (acts_as("iwarp") && std::strcmp(name_, "verbs") == 0))) {
      fabric.prov_name = true_name.data();
    }
  }
  explicit Unmasked(fi_info& info) : Unmasked(*info.fabric_attr) {
    if (info.ep_attr->protocol != FI_PROTO_IWARP) return;
    iwarp_ = info.ep_attr;
    iwarp_->protocol = true_protocol;
  }
  Unmasked(const Unmasked&) = delete;
  Unmasked& operator=(const Unmasked&) = delete;
  ~Unmasked() {
    fabric_.prov_name = name_;
    if (iwarp_ != nullptr) iwarp_->protocol = FI_PROTO_IWARP;
  }

 private:
  fi_fabric_attr& fabric_;
  char* name_;
  fi_ep_attr* iwarp_ = nullptr;
};

}  // namespace disguise
