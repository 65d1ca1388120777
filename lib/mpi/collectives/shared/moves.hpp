// Moving data through a segment: broadcasts, gathers, scatters and all-to-alls.
#pragma once

#include "lib/mpi/collectives/algorithms.hpp"
#include "lib/mpi/collectives/shared/node_team.hpp"

namespace tagwire::mpi {

/// Each writer posts its data piece by piece, one piece ahead of what it has read.
class MoveStage final : public SegmentStage<MoveStage> {
 public:
  struct Route {
    int writer;      ///< Or every_rank.
    int reader;      ///< Likewise.
    bool scattered;  ///< Each reader has a part of its own, and all are of one length.
  };

  /// `outgoing` is the first part of a writer, and `incoming` has a reader's room for each writer.
  MoveStage(const Route& route, const Elements& outgoing, const Parts& incoming)
      : route_(route), outgoing_(outgoing), incoming_(incoming) {}

  void start(Schedule& schedule);
  bool advance(Schedule& schedule);

 private:
  [[nodiscard]] Elements part_for(int reader) const;
  [[nodiscard]] std::size_t pieces_in(std::size_t length) const;
  [[nodiscard]] Loan choose_loan() const;
  void send_parts(Schedule& schedule);
  void receive_part(Schedule& schedule, int writer);
  bool await_messages(Schedule& schedule);
  bool write(Schedule& schedule, std::size_t post);
  void keep_own(Schedule& schedule);
  bool read(Schedule& schedule, int writer);

  Route route_;
  Elements outgoing_;
  Parts incoming_;

  Loan loan_;
  std::uint32_t failure_ = 0;  ///< What was missing from the start. Nothing else spoils our data.
  int piece_bits_ = 0;
  std::size_t posts_ = 0;  ///< How many this rank writes.
  std::size_t written_ = 0;
  int writers_ = 0;         ///< How many it reads from.
  bool keeps_own_ = false;  ///< It has a part for itself, which is not yet in place.
  std::size_t rounds_ = 0;  ///< Grows as the writers tell their lengths.
  std::size_t round_ = 0;
  bool round_begun_ = false;
  bool has_messages_ = false;
  int writers_read_ = 0;  ///< In this round.
};

}  // namespace tagwire::mpi
