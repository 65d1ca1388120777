// Reads of a peer's memory, copied by both sides.
//
// The reader cuts a transfer into chunks and pulls them from the front. It invites the owner of the
// data, who, if it is in the library, pushes chunks from the back. They meet wherever their speeds
// put them, and the reader finishes alone if the owner is computing.
#pragma once

#include <cstdint>
#include <vector>

#include "lib/base/pool.hpp"
#include "transports/shm/link.hpp"

namespace tagwire::shm {

/// SharedCopy::claims: the chunks in [front, back) are unclaimed.
struct Claims {
  std::uint32_t generation;  ///< Makes a late invitation harmless.
  std::uint16_t front;
  std::uint16_t back;
};

/// The body of EntryType::help_copy.
struct Invitation {
  std::uint32_t slot;
  std::uint32_t generation;
  RemoteBuffer source;
  RemoteBuffer destination;
  std::uint64_t length;
  std::uint64_t chunk;
};

class Copier {
 public:
  /// On `crowded` cores there is no idle one to help, so nobody is invited.
  Copier(Resources& resources, bool crowded);

  void start(ShmLink& link, Transfer& transfer);
  void on_invitation(ShmLink& link, Bytes body);
  /// Returns only when the peer can no longer write to our buffers.
  void abandon(ShmLink& link);

  [[nodiscard]] bool busy() const { return work_ > 0; }
  /// Returns whether anything happened.
  bool advance();

 private:
  struct Pull : Hook<> {
    Pull(ShmLink& its_link, Transfer& its_transfer) : link(&its_link), transfer(&its_transfer) {}

    ShmLink* link;
    Transfer* transfer;
    SharedCopy* shared = nullptr;  ///< Null if the peer was not invited.
    Invitation plan{};
    std::uint32_t chunks = 1;
    std::uint32_t theirs = 0;  ///< How many the peer claimed, once claims are closed.
    bool failed = false;
  };

  struct Push {
    ShmLink* link;
    Invitation plan;
  };

  void invite(Pull& pull);
  static void pull_chunks(Pull& pull);
  static void close_claims(Pull& pull);
  static bool pushes_landed(const Pull& pull);
  void finish(Pull& pull);
  void discard(Pull& pull);
  bool finish_landed();
  void push_chunks(const Push& push);

  Resources& resources_;
  /// It cannot see a peer's writes, and would object to our pushing a struct's padding.
  bool under_memcheck_;
  bool invites_;
  std::size_t work_ = 0;
  Pool<Pull> pool_;
  List<Pull> fresh_;
  List<Pull> landing_;  ///< Our part is done, and the peer's last chunk is on its way.
  std::vector<Push> pushes_;
  std::vector<std::uint32_t> free_slots_;
  std::uint32_t generation_ = 0;
};

}  // namespace tagwire::shm
