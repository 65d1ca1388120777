#include "tagwire/types.hpp"

namespace tagwire {

const char* describe(Errc error) noexcept {
  switch (error) {
    case Errc::ok: return "success";
    case Errc::truncated: return "the message is longer than the buffer";
    case Errc::cancelled: return "the request was cancelled";
    case Errc::timed_out: return "the wait timed out";
    case Errc::bad_rank: return "there is no such rank";
    case Errc::bad_argument: return "bad argument: an empty handle, or a size that cannot be right";
    case Errc::bad_setting: return "a TAGWIRE_ variable has a bad value";
    case Errc::unreachable: return "no transport reaches the peer";
    case Errc::peer_failed: return "the peer has failed";
    case Errc::peer_closed: return "the peer has closed its queue";
    case Errc::overflow: return "more messages await a receive than TAGWIRE_MAX_UNEXPECTED allows";
    case Errc::closed: return "the queue is closed";
    case Errc::system: return "the system refused a resource";
    case Errc::out_of_range: return "the access lies outside the region";
    case Errc::gpu: return "a GPU buffer could not be copied";
    case Errc::revoked: return "the communicator has been revoked";
  }
  return "unknown error";
}

}  // namespace tagwire
