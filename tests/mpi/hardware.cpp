// Answers each argument, a question about hardware, with a line "RANK QUESTION ANSWER".
// BINDING_<rank>, such as "0 8", gives the processors of an invented machine that a rank is on.
#include <mpi.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <sstream>
#include <string>
#include <vector>

namespace {

int world_rank = 0;
const char* invented_binding = nullptr;

std::string value_of(MPI_Info info, const char* key) {
  char value[MPI_MAX_INFO_VAL] = "";
  int length = sizeof value;
  int found = 0;
  MPI_Info_get_string(info, key, &length, value, &found);
  return value;
}

std::string error_text(int code) {
  char text[MPI_MAX_ERROR_STRING];
  int length = 0;
  MPI_Error_string(code, text, &length);
  return text;
}

/// The world ranks of the group, or of the remote one, by real messages.
std::string members_of(MPI_Comm comm) {
  if (comm == MPI_COMM_NULL) return "null";
  int inter = 0;
  int size = 0;
  MPI_Comm_test_inter(comm, &inter);
  (inter != 0 ? MPI_Comm_remote_size : MPI_Comm_size)(comm, &size);
  std::vector<int> ranks(size);
  MPI_Allgather(&world_rank, 1, MPI_INT, ranks.data(), 1, MPI_INT, comm);
  std::string text;
  for (const int rank : ranks) text += std::to_string(rank);
  return text;
}

std::string resources() {
  MPI_Info info = MPI_INFO_NULL;
  if (const int code = MPI_Get_hw_resource_info(&info)) return error_text(code);
  int count = 0;
  MPI_Info_get_nkeys(info, &count);
  std::string text;
  for (int i = 0; i < count; ++i) {
    char key[MPI_MAX_INFO_KEY];
    MPI_Info_get_nthkey(info, i, key);
    text += std::string{key} + "=" + value_of(info, key) + " ";
  }
  MPI_Info_free(&info);
  return text;
}

/// Each level's type and members.
std::string levels_below(MPI_Comm parent) {
  MPI_Info info = MPI_INFO_NULL;
  MPI_Info_create(&info);
  MPI_Comm child = MPI_COMM_NULL;
  MPI_Comm_split_type(parent, MPI_COMM_TYPE_HW_UNGUIDED, 0, info, &child);
  std::string type = value_of(info, "mpi_hw_resource_type");
  MPI_Info_free(&info);
  if (child == MPI_COMM_NULL) return type;
  MPI_Comm_get_info(child, &info);
  if (value_of(info, "mpi_hw_resource_type") != type) std::abort();
  MPI_Info_free(&info);
  std::string text = type + "=" + members_of(child) + " ";
  text += levels_below(child);
  MPI_Comm_free(&child);
  return text;
}

MPI_Comm even_and_odd_ranks() {
  MPI_Comm half = MPI_COMM_NULL;
  MPI_Comm both = MPI_COMM_NULL;
  MPI_Comm_split(MPI_COMM_WORLD, world_rank % 2, 0, &half);
  MPI_Intercomm_create(half, 0, MPI_COMM_WORLD, 1 - world_rank % 2, 0, &both);
  MPI_Comm_free(&half);
  return both;
}

std::string split(const std::string& how, const std::string& value) {
  MPI_Info info = MPI_INFO_NULL;
  MPI_Info_create(&info);
  if (how == "pset" || how == "both") MPI_Info_set(info, "mpi_pset_name", value.c_str());
  if (how != "pset" && !value.empty()) MPI_Info_set(info, "mpi_hw_resource_type", value.c_str());
  int type = MPI_COMM_TYPE_RESOURCE_GUIDED;
  if (how == "guided") type = MPI_COMM_TYPE_HW_GUIDED;
  if (how == "shared") type = MPI_COMM_TYPE_SHARED;
  if (how == "without-0" && world_rank == 0) type = MPI_UNDEFINED;
  MPI_Comm parent = how == "inter" ? even_and_odd_ranks() : MPI_COMM_WORLD;
  MPI_Comm child = MPI_COMM_NULL;
  const int code =
      MPI_Comm_split_type(parent, type, how == "reversed" ? -world_rank : 0, info, &child);
  std::string text = code == MPI_SUCCESS ? members_of(child) : error_text(code);
  MPI_Info_free(&info);
  if (child != MPI_COMM_NULL) MPI_Comm_free(&child);
  if (parent != MPI_COMM_WORLD) MPI_Comm_free(&parent);
  return text;
}

std::string is_hwloc_loaded() {
  std::ifstream maps{"/proc/self/maps"};
  for (std::string line; std::getline(maps, line);) {
    if (line.find("libhwloc") != std::string::npos) return "yes";
  }
  return "no";
}

std::string answer(const std::string& question) {
  if (question == "resources") return resources();
  if (question == "levels") return levels_below(MPI_COMM_WORLD);
  if (question == "loaded") return is_hwloc_loaded();
  const std::size_t equals = question.find('=');
  return split(question.substr(0, equals), question.substr(equals + 1));
}

}  // namespace

// hwloc calls this in place of the C library's.
extern "C" int sched_getaffinity(pid_t thread, std::size_t size, cpu_set_t* set) noexcept {
  CPU_ZERO_S(size, set);
  if (invented_binding == nullptr)
    return syscall(SYS_sched_getaffinity, thread, size, set) < 0 ? -1 : 0;
  std::istringstream processors{invented_binding};
  for (std::size_t processor = 0; processors >> processor;) CPU_SET_S(processor, size, set);
  return 0;
}

int main(int argc, char** argv) {
  MPI_Init(nullptr, nullptr);
  MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
  MPI_Comm_rank(MPI_COMM_WORLD, &world_rank);
  invented_binding = std::getenv(("BINDING_" + std::to_string(world_rank)).c_str());
  for (int i = 1; i < argc; ++i) {
    std::printf("%d %s %s\n", world_rank, argv[i], answer(argv[i]).c_str());
  }
  return MPI_Finalize();
}
