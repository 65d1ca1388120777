// One of each protocol, joined up for a queue.
#pragma once

#include "lib/protocol/active_messages.hpp"
#include "lib/protocol/receiver.hpp"
#include "lib/protocol/remote/requester.hpp"
#include "lib/protocol/remote/responder.hpp"
#include "lib/protocol/sender.hpp"

namespace tagwire {

struct Protocols {
  Protocols(const Settings& settings, void* owner, const protocol::NodeMemory& node_memory)
      : operations(owner),
        outbox(operations, counters),
        credits(settings.unexpected_budget, outbox, counters),
        gpu_sender(settings, counters),
        gpu_receiver(settings, counters),
        sender(settings, operations, outbox, gpu_sender, counters),
        rendezvous(settings, operations, outbox, gpu_receiver, counters),
        receiver(operations, credits, rendezvous, gpu_receiver),
        regions(node_memory),
        requester(operations, counters, settings.gpu_ipc),
        responder(regions, counters, settings.gpu_ipc) {}

  /// Fails all that is under way with a peer that has failed.
  void abandon(protocol::Peer& peer) {
    sender.abandon(peer);
    receiver.abandon(peer);
    rendezvous.abandon(peer);
    requester.abandon(peer);
    responder.abandon(peer);
    credits.close(peer);
    outbox.abandon(peer);
    active.abandon(peer);
  }

  /// See Pool::trim().
  void trim() {
    operations.trim();
    outbox.trim();
    rendezvous.trim();
    receiver.trim();
    requester.trim();
  }

  Counters counters;
  protocol::Operations operations;
  protocol::Outbox outbox;
  protocol::Credits credits;
  protocol::GpuSender gpu_sender;
  protocol::GpuReceiver gpu_receiver;
  protocol::Sender sender;
  protocol::RendezvousReceiver rendezvous;
  protocol::Receiver receiver;
  protocol::RegionTable regions;
  protocol::Requester requester;
  protocol::Responder responder;
  protocol::ActiveMessages active{operations, outbox};
};

}  // namespace tagwire
