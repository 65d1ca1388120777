#include "lib/protocol/outbox.hpp"

namespace tagwire::protocol {

void Outbox::notify_by(Path& path, Peer& peer, const Header& header, Bytes payload,
                       Operation* then_complete) {
  if (peer.failed() || (path.notices.empty() && path.link->inject(header, payload))) {
    if (then_complete != nullptr) operations_.complete(*then_complete);
    return;
  }
  Notice& notice = notices_.make();
  notice.header = header;
  notice.size = payload.size();
  copy_bytes(notice.payload.data(), payload.data(), payload.size());
  notice.then_complete = then_complete;
  path.notices.push_back(notice);
  mark_backlogged(peer);
}

bool Outbox::flush(Path& path) {
  bool posted = false;
  while (Notice* notice = path.notices.front()) {
    if (!path.link->inject(notice->header, {notice->payload.data(), notice->size})) break;
    retire(*notice);
    posted = true;
  }
  return posted;
}

void Outbox::drop(Path& path) {
  while (Notice* notice = path.notices.front()) retire(*notice);
}

void Outbox::abandon(Peer& peer) {
  peer.for_each_path([&](Path& path) { drop(path); });
  backlogged_.remove(peer);
}

void Outbox::retire(Notice& notice) {
  notice.unlink();
  if (notice.then_complete != nullptr) operations_.complete(*notice.then_complete);
  notices_.recycle(notice);
}

}  // namespace tagwire::protocol
