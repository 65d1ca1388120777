#include "tools/run/node_protocol.hpp"

namespace tagwire::run {

std::vector<std::byte> NodePlan::serialize() const {
  std::vector<std::byte> bytes;
  append(bytes, bytes_of(launch));
  append(bytes, bytes_of(static_cast<std::uint32_t>(programs.size())));
  for (const Program& program : programs) {
    append_texts(bytes, program.command);
    append_texts(bytes, program.variables);
    append_texts(bytes, {program.directory});
    append_texts(bytes, program.searched_first);
    append_texts(bytes, program.searched_last);
  }
  append_texts(bytes, {cpu_lists.job});
  append_texts(bytes, cpu_lists.ranks);
  append_texts(bytes, preloads);
  append_texts(bytes, {parent_value});
  append(bytes, std::as_bytes(std::span{members}));
  return bytes;
}

NodePlan NodePlan::parse(Frame frame) {
  NodePlan plan;
  plan.launch = frame.take<Launch>();
  for (auto count = frame.take<std::uint32_t>(); count > 0; --count) {
    plan.programs.push_back({take_texts(frame), take_texts(frame), take_texts(frame).at(0),
                             take_texts(frame), take_texts(frame)});
  }
  plan.cpu_lists = {take_texts(frame).at(0), take_texts(frame)};
  plan.preloads = take_texts(frame);
  plan.parent_value = take_texts(frame).at(0);
  while (!frame.payload.empty()) plan.members.push_back(frame.take<Member>());
  return plan;
}

}  // namespace tagwire::run
