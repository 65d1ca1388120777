#include "lib/protocol/outbox.hpp"

namespace tagwire::protocol {

void Outbox::notify(Peer& peer, const Header& header, Bytes payload, Operation* then_complete) {
  if (peer.failed() || (peer.notices.empty() && peer.link->inject(header, payload))) {
    if (then_complete != nullptr) operations_.complete(*then_complete);
    return;
  }
  Notice& notice = notices_.make();
  notice.header = header;
  notice.size = payload.size();
  copy_bytes(notice.payload.data(), payload.data(), payload.size());
  notice.then_complete = then_complete;
  peer.notices.push_back(notice);
  mark_backlogged(peer);
}

bool Outbox::flush(Peer& peer) {
  bool posted = false;
  while (Notice* notice = peer.notices.front()) {
    if (!peer.link->inject(notice->header, {notice->payload.data(), notice->size})) break;
    retire(*notice);
    posted = true;
  }
  return posted;
}

void Outbox::abandon(Peer& peer) {
  while (Notice* notice = peer.notices.front()) retire(*notice);
  backlogged_.remove(peer);
}

void Outbox::retire(Notice& notice) {
  notice.unlink();
  if (notice.then_complete != nullptr) operations_.complete(*notice.then_complete);
  notices_.recycle(notice);
}

}  // namespace tagwire::protocol
