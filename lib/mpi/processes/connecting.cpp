// The calls by which running groups connect.
#include <map>

#include "lib/base/parse.hpp"
#include "lib/mpi/processes/port.hpp"
#include "lib/mpi/processes/processes.hpp"

#include "lib/runtime/strangers.hpp"

namespace tagwire::mpi {
namespace {

struct OpenPorts {
  std::map<std::string, std::shared_ptr<Port>, std::less<>> by_name;
  pid_t owner = cached_pid();
};

/// Under the Guard. Never destroyed, since their threads may run at exit.
OpenPorts& open_ports() {
  static auto& ports = *new OpenPorts;
  return ports;
}

std::shared_ptr<Port> find_port(const char* name, bool removes) {
  const Guard guard;
  auto& ports = open_ports().by_name;
  const auto found = ports.find(name);
  if (found == ports.end()) return nullptr;
  return removes ? ports.extract(found).mapped() : found->second;
}

/// For a message. Only the start is given, since a name that is nearly right is still a secret.
std::string words_for_port(std::string_view name) {
  constexpr std::size_t shown = 32;
  return fmt::format("'{}{}'", name.substr(0, shown), name.size() > shown ? "..." : "");
}

std::string not_open_here(std::string_view name) {
  return fmt::format("{} is no open port of this process", words_for_port(name));
}

/// Checks the root's arguments, and reads its `timeout`, which keeps its value if there is no hint.
Note read_port_arguments(const char* port_name, MPI_Info info, std::optional<Duration>& timeout) {
  if (port_name == nullptr) return Note::failure(MPI_ERR_ARG, "port_name is a null pointer");
  const std::optional<Info> hints = find_hints(info);
  if (!hints) return Note::failure(MPI_ERR_INFO, "the info handle is invalid or has been freed");
  const std::string* value = hints->find("timeout");
  if (value == nullptr) return {};
  try {
    timeout = parse_seconds(*value);
    return {};
  } catch (const std::invalid_argument& expected) {
    return Note::failure(MPI_ERR_INFO_VALUE,
                         fmt::format("timeout={}: expected {}", *value, expected.what()));
  }
}

Socket accept_at(const char* port_name, std::optional<Duration> timeout) {
  const std::shared_ptr<Port> port = find_port(port_name, false);
  if (!port) throw Error(Errc::bad_argument, not_open_here(port_name));
  return port->accept(timeout.value_or(forever));
}

Socket connect_to(const char* port_name, std::optional<Duration> timeout) {
  const std::optional<PortName> name = PortName::parse(port_name);
  if (!name) {
    throw Error(Errc::bad_argument, fmt::format("{} is not a name that MPI_Open_port has given",
                                                words_for_port(port_name)));
  }
  return dial_port(*name, timeout.value_or(Settings::from_environment().port_timeout));
}

int meet_at_port(Call call, decltype(accept_at) open, const char* port_name, MPI_Info info,
                 int root, MPI_Comm comm, MPI_Comm* newcomm) {
  if (!call.enter_intra(comm) || !call.check_pointer(newcomm, "newcomm")) return call.error();
  *newcomm = MPI_COMM_NULL;
  if (!call.check_rank(root, "root", MPI_ERR_ROOT)) return call.error();
  const Delegation ours{call.communicator(), root};
  std::optional<Duration> timeout;
  const Note arguments =
      ours.share(ours.leads() ? read_port_arguments(port_name, info, timeout) : Note{});
  if (!check_note(call, arguments)) return call.error();
  const auto no_deadlock = strangers().expect_callers();
  Socket socket;
  const auto open_socket = [&] { return (socket = open(port_name, timeout))->get(); };
  meet_group(call, ours, swap_over_socket(MPI_ERR_PORT, open_socket), newcomm);
  return call.error();
}

}  // namespace

void close_all_ports() {
  const Guard guard;
  if (open_ports().owner == cached_pid()) open_ports().by_name.clear();
}

TAGWIRE_MPI(MPI_Open_port)(MPI_Info info, char* port_name) {
  Call call{__func__};
  Info hints;
  if (!call.enter() || !check_hints(call, info, hints) ||
      !call.check_pointer(port_name, "port_name"))
    return call.error();
  std::shared_ptr<Port> port;
  try {
    port = std::make_shared<Port>();
  } catch (const Error& error) {
    return call.fail(MPI_ERR_PORT, "{}", error.what());
  }
  const std::string name = port->name().text();
  port_name[name.copy(port_name, PortName::longest)] = '\0';
  const Guard guard;
  open_ports().by_name.emplace(name, std::move(port));
  return MPI_SUCCESS;
}

TAGWIRE_MPI(MPI_Close_port)(const char* port_name) {
  Call call{__func__};
  if (!call.enter() || !call.check_pointer(port_name, "port_name")) return call.error();
  const std::shared_ptr<Port> port = find_port(port_name, true);
  if (!port) return call.fail(MPI_ERR_PORT, "{}", not_open_here(port_name));
  port->close();
  return MPI_SUCCESS;
}

TAGWIRE_MPI(MPI_Comm_accept)
(const char* port_name, MPI_Info info, int root, MPI_Comm comm, MPI_Comm* newcomm) {
  return meet_at_port(Call{__func__}, accept_at, port_name, info, root, comm, newcomm);
}

TAGWIRE_MPI(MPI_Comm_connect)
(const char* port_name, MPI_Info info, int root, MPI_Comm comm, MPI_Comm* newcomm) {
  return meet_at_port(Call{__func__}, connect_to, port_name, info, root, comm, newcomm);
}

TAGWIRE_MPI(MPI_Comm_join)(int fd, MPI_Comm* intercomm) {
  Call call{__func__};
  if (!call.enter() || !call.check_pointer(intercomm, "intercomm")) return call.error();
  const auto no_deadlock = strangers().expect_callers();
  meet_group(call, {*self, 0},
             swap_over_socket(
                 MPI_ERR_OTHER, [fd] { return fd; }, true),
             intercomm);
  return call.error();
}

}  // namespace tagwire::mpi
