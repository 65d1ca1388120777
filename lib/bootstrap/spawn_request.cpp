#include "lib/bootstrap/spawn_request.hpp"

namespace tagwire::control {

std::vector<std::byte> SpawnRequest::serialize() const {
  std::vector<std::byte> bytes;
  append_texts(bytes, {std::string{as_text(parent_value)}, caller_directory, caller_host});
  for (const Part& part : parts) {
    append(bytes, bytes_of(part.count));
    append_texts(bytes, part.command);
    append_texts(bytes, part.variables);
    append_texts(bytes, {part.hosts, part.hostfile, part.directory, part.path});
  }
  return bytes;
}

SpawnRequest SpawnRequest::parse(Frame frame) {
  SpawnRequest request;
  const Texts head = take_texts(frame);
  append(request.parent_value, text_bytes(head.at(0)));
  request.caller_directory = head.at(1);
  request.caller_host = head.at(2);
  while (!frame.payload.empty()) {
    Part& part = request.parts.emplace_back();
    part.count = frame.take<std::int32_t>();
    part.command = take_texts(frame);
    part.variables = take_texts(frame);
    const Texts places = take_texts(frame);
    part.hosts = places.at(0);
    part.hostfile = places.at(1);
    part.directory = places.at(2);
    part.path = places.at(3);
  }
  return request;
}

}  // namespace tagwire::control
