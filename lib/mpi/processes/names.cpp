// Published names. Each is a file in a directory of the user's, and counts only while its publisher
// holds a lock on it. So there is no server, and a name ends with its process.
#include <fcntl.h>
#include <sys/stat.h>

#include <cstring>
#include <filesystem>
#include <map>

#include "lib/base/hash.hpp"
#include "lib/base/standard_descriptors.hpp"
#include "lib/mpi/processes/port_name.hpp"
#include "lib/mpi/processes/processes.hpp"
#include "lib/mpi/processes/stream.hpp"

namespace tagwire::mpi {
namespace {

/// The bytes of a file that are locked: the first by whoever may write or remove it, and the second
/// by its publisher once it is written.
enum class NameLock : std::uint8_t { claimed, published };

constexpr std::string_view name_suffix = ".name";

/// Makes the directory if need be. False, with errno set, if that fails. Throws Error if others
/// could put names there.
bool prepare_name_directory(const std::string& path) {
  if (mkdir(path.c_str(), S_IRWXU) != 0 && errno != EEXIST) return false;
  struct stat facts {};
  struct stat link {};
  if (stat(path.c_str(), &facts) != 0 || lstat(path.c_str(), &link) != 0) return false;
  if (S_ISDIR(facts.st_mode) && facts.st_uid == geteuid() && link.st_uid == geteuid() &&
      (facts.st_mode & (S_IWGRP | S_IWOTH)) == 0) {
    return true;
  }
  throw Error(Errc::system, fmt::format("{} is not a directory that only this user can write "
                                        "(see TAGWIRE_NAME_DIRECTORY)",
                                        path));
}

/// On a cluster, the home directory is the one that hosts are most likely to share.
std::string name_directory() {
  reserve_standard_descriptors();
  std::string path = Settings::from_environment().name_directory;
  if (path.empty()) {
    const char* home = std::getenv("HOME");
    path = fmt::format("{}/.tagwire-names", home != nullptr ? home : "");
    if (home != nullptr && *home == '/' && prepare_name_directory(path)) return path;
    path = fmt::format("/tmp/tagwire-names-{}", geteuid());
  }
  if (!prepare_name_directory(path)) throw_system_error("make the directory " + path);
  return std::filesystem::absolute(path);
}

/// A service's name is any text, so it is only in the file.
std::string path_of_name(const std::string& directory, std::string_view service) {
  return fmt::format("{}/{:016x}{}", directory, stable_hash<std::uint64_t>(service), name_suffix);
}

class NameFile {
 public:
  /// It is false if there is no such file.
  NameFile(std::string path, bool creates)
      : path_(std::move(path)),
        fd_(Fd{open(path_.c_str(), O_RDWR | O_CLOEXEC | O_NOFOLLOW | (creates ? O_CREAT : 0),
                    S_IRUSR | S_IWUSR)}) {
    if (!fd_ && (creates || errno != ENOENT)) throw_system_error("open " + path_);
  }

  explicit operator bool() const { return static_cast<bool>(fd_); }

  /// False if another holds it. It lasts as long as this object.
  [[nodiscard]] bool lock(NameLock which) const {
    struct flock range = range_of(which);
    if (fcntl(fd_.get(), F_OFD_SETLK, &range) == 0) return true;
    if (errno != EAGAIN && errno != EACCES) fail_to_lock();
    return false;
  }

  [[nodiscard]] bool is_published() const {
    struct flock range = range_of(NameLock::published);
    if (fcntl(fd_.get(), F_OFD_GETLK, &range) != 0) fail_to_lock();
    return range.l_type != F_UNLCK;
  }

  /// Whether its path still leads to it.
  [[nodiscard]] bool is_linked() const {
    struct stat own {};
    struct stat there {};
    return fstat(fd_.get(), &own) == 0 && stat(path_.c_str(), &there) == 0 &&
           own.st_ino == there.st_ino;
  }

  void remove() const {
    if (is_linked()) unlink(path_.c_str());
  }

  /// It holds the two strings, each with its null character.
  void write(std::string_view service, std::string_view port) const {
    const std::string text = fmt::format("{}{}{}{}", service, '\0', port, '\0');
    errno = ENOSPC;
    if (ftruncate(fd_.get(), 0) != 0 ||
        pwrite(fd_.get(), text.data(), text.size(), 0) != std::ssize(text))
      throw_system_error("write " + path_);
  }

  [[nodiscard]] std::optional<std::string> port_of(std::string_view service) const {
    std::string text(service.size() + PortName::longest + 2, '\0');
    text.resize(checked(pread(fd_.get(), text.data(), text.size(), 0), "read " + path_));
    if (text.size() < service.size() + 2 || text.c_str() != service || text.back() != '\0')
      return std::nullopt;
    return text.c_str() + service.size() + 1;
  }

 private:
  static struct flock range_of(NameLock which) {
    struct flock range {};
    range.l_type = F_WRLCK;
    range.l_start = static_cast<off_t>(which);
    range.l_len = 1;
    return range;
  }
  [[noreturn]] void fail_to_lock() const {
    throw_system_error(fmt::format("lock {} (see TAGWIRE_NAME_DIRECTORY)", path_));
  }

  std::string path_;
  UninheritedFd fd_;
};

/// Those of this process, by service. Under the Guard.
std::map<std::string, std::unique_ptr<NameFile>>& published_names() {
  static auto& names = *new std::map<std::string, std::unique_ptr<NameFile>>;
  return names;
}

/// Removes what publishers that were killed have left.
void sweep_names(const std::string& directory) {
  std::error_code unreadable;
  for (const auto& entry : std::filesystem::directory_iterator{directory, unreadable}) {
    if (entry.path().extension() != name_suffix || entry.path().stem().native().size() != 16)
      continue;
    if (const NameFile file{entry.path(), false}; file && file.lock(NameLock::claimed))
      file.remove();
  }
}

/// False if the name is taken.
bool publish_name(const std::string& service, std::string_view port) {
  const std::string directory = name_directory();
  [[maybe_unused]] static const bool swept = (sweep_names(directory), true);
  // A claim that is not published is a sweep's, or a rival's who is about to publish.
  SocketWait wait{std::chrono::seconds{10}};
  do {
    auto file = std::make_unique<NameFile>(path_of_name(directory, service), true);
    const bool claimed = file->lock(NameLock::claimed);
    if (!file->is_linked()) continue;
    if (!claimed && file->is_published()) return false;
    if (!claimed) continue;
    file->write(service, port);
    if (!file->lock(NameLock::published)) continue;
    const Guard guard;
    published_names()[service] = std::move(file);
    return true;
  } while (wait.nap({}));
  return false;
}

/// With `unpublishing`, the name is removed if it has that port.
std::optional<std::string> look_up_name(const std::string& service,
                                        const char* unpublishing = nullptr) {
  const NameFile file{path_of_name(name_directory(), service), false};
  if (!file || !file.is_published()) return std::nullopt;
  std::optional<std::string> port = file.port_of(service);
  if (unpublishing != nullptr && port == unpublishing) {
    file.remove();
    const Guard guard;
    published_names().erase(service);
  }
  return port;
}

/// Ends a call. `work` returns why it has failed, or nothing.
template <class Work>
int use_name(Call call, int error_class, const char* service, MPI_Info info, const char* port,
             const Work& work) {
  Info hints;
  if (!call.enter() || !call.check_pointer(service, "service_name") ||
      !check_hints(call, info, hints) || !call.check_pointer(port, "port_name"))
    return call.error();
  std::string trouble;
  try {
    trouble = work(call);
  } catch (const Error& error) {
    trouble = error.what();
  } catch (const std::filesystem::filesystem_error& error) {
    trouble = error.what();
  }
  return trouble.empty() ? call.error()
                         : call.fail(error_class, "service '{}': {}", service, trouble);
}

}  // namespace

void unpublish_all_names() {
  const Guard guard;
  for (const auto& [service, file] : published_names()) file->remove();
  published_names().clear();
}

TAGWIRE_MPI(MPI_Publish_name)(const char* service_name, MPI_Info info, const char* port_name) {
  return use_name(Call{__func__}, MPI_ERR_SERVICE, service_name, info, port_name, [&](Call& call) {
    if (std::strlen(port_name) <= PortName::longest)
      return publish_name(service_name, port_name) ? "" : "it is published already";
    call.fail(MPI_ERR_PORT, "a port's name has at most {} characters", PortName::longest);
    return "";
  });
}

TAGWIRE_MPI(MPI_Lookup_name)(const char* service_name, MPI_Info info, char* port_name) {
  return use_name(Call{__func__}, MPI_ERR_NAME, service_name, info, port_name, [&](Call& /*call*/) {
    const std::optional<std::string> port = look_up_name(service_name);
    if (!port) return fmt::format("nobody has published it in {}", name_directory());
    port_name[port->copy(port_name, PortName::longest)] = '\0';
    return std::string{};
  });
}

TAGWIRE_MPI(MPI_Unpublish_name)(const char* service_name, MPI_Info info, const char* port_name) {
  return use_name(
      Call{__func__}, MPI_ERR_SERVICE, service_name, info, port_name, [&](Call& /*call*/) {
        const std::optional<std::string> port = look_up_name(service_name, port_name);
        return !port ? "it is not published" : *port != port_name ? "it has another port" : "";
      });
}

}  // namespace tagwire::mpi
