// The tool interface.
#include <gtest/gtest.h>
#include <mpi.h>

#include <array>
#include <string>
#include <vector>

namespace {

/// MPI itself is started by each case.
class Tools : public testing::Test {
 protected:
  Tools() {
    int provided = -1;
    EXPECT_EQ(MPI_T_cvar_get_num(&number), MPI_T_ERR_NOT_INITIALIZED);
    EXPECT_EQ(MPI_T_init_thread(MPI_THREAD_MULTIPLE, &provided), MPI_SUCCESS);
    EXPECT_EQ(provided, MPI_THREAD_MULTIPLE);
    MPI_T_pvar_session_create(&session);
  }
  ~Tools() override {
    EXPECT_EQ(MPI_T_finalize(), MPI_SUCCESS);
    EXPECT_EQ(MPI_T_finalize(), MPI_T_ERR_NOT_INITIALIZED);
  }

  MPI_T_pvar_handle meter(const char* name) {
    MPI_T_pvar_handle handle = MPI_T_PVAR_HANDLE_NULL;
    EXPECT_EQ(MPI_T_pvar_get_index(name, MPI_T_PVAR_CLASS_COUNTER, &number), MPI_SUCCESS);
    EXPECT_EQ(MPI_T_pvar_handle_alloc(session, number, nullptr, &handle, &number), MPI_SUCCESS);
    return handle;
  }
  unsigned long long value_of(MPI_T_pvar_handle handle) const {
    unsigned long long value = ~0ULL;
    EXPECT_EQ(MPI_T_pvar_read(session, handle, &value), MPI_SUCCESS);
    return value;
  }
  static void swap_with_peer(int messages) {
    int rank = 0;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    std::array<char, 200> bytes{};
    for (int i = 0; i < messages; ++i) {
      MPI_Sendrecv(bytes.data(), 100, MPI_CHAR, 1 - rank, 0, &bytes[100], 100, MPI_CHAR, 1 - rank,
                   0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
  }

  MPI_T_pvar_session session = MPI_T_PVAR_SESSION_NULL;
  int number = -1;
};

TEST_F(Tools, ASettingThatIsWrittenBeforeTheStartShowsInTheCounters) {
  MPI_T_cvar_handle limit = MPI_T_CVAR_HANDLE_NULL;
  ASSERT_EQ(MPI_T_cvar_get_index("TAGWIRE_EAGER_LIMIT", &number), MPI_SUCCESS);
  ASSERT_EQ(MPI_T_cvar_handle_alloc(number, nullptr, &limit, &number), MPI_SUCCESS);
  std::vector<char> text(number);
  EXPECT_EQ(MPI_T_cvar_write(limit, "12Q"), MPI_T_ERR_INVALID);
  MPI_T_cvar_read(limit, text.data());
  EXPECT_STREQ(text.data(), "auto");
  EXPECT_EQ(MPI_T_cvar_write(limit, "64"), MPI_SUCCESS);
  MPI_T_pvar_handle sends = meter("rendezvous_sends");
  MPI_T_pvar_start(session, sends);

  MPI_Init(nullptr, nullptr);
  EXPECT_EQ(MPI_T_cvar_write(limit, "1K"), MPI_T_ERR_CVAR_SET_NEVER);
  swap_with_peer(5);
  MPI_Finalize();
  EXPECT_EQ(value_of(sends), 5U);
  MPI_Session later = MPI_SESSION_NULL;
  MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &later);
  EXPECT_EQ(value_of(sends), 5U) << "the session has new queues";
  MPI_Session_finalize(&later);
  MPI_T_cvar_read(limit, text.data());
  EXPECT_STREQ(text.data(), "64");
  MPI_T_cvar_handle stale = limit;
  EXPECT_EQ(MPI_T_cvar_handle_free(&limit), MPI_SUCCESS);
  EXPECT_EQ(MPI_T_cvar_read(stale, text.data()), MPI_T_ERR_INVALID_HANDLE);
}

TEST_F(Tools, AHandleCountsOnlyWhileItIsStarted) {
  MPI_Init(nullptr, nullptr);
  const auto send_to_self = [](int messages) {
    for (int i = 0; i < messages; ++i) {
      MPI_Request request = MPI_REQUEST_NULL;
      MPI_Issend(nullptr, 0, MPI_INT, 0, 0, MPI_COMM_SELF, &request);
      MPI_Recv(nullptr, 0, MPI_INT, 0, 0, MPI_COMM_SELF, MPI_STATUS_IGNORE);
      MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
  };
  MPI_T_pvar_handle first = meter("rendezvous_sends");
  MPI_T_pvar_handle second = meter("rendezvous_sends");
  send_to_self(1);
  MPI_T_pvar_start(session, MPI_T_PVAR_ALL_HANDLES);
  send_to_self(2);
  MPI_T_pvar_stop(session, first);
  send_to_self(4);
  unsigned long long value = 0;
  MPI_T_pvar_readreset(session, second, &value);
  send_to_self(8);
  EXPECT_EQ((std::array{value_of(first), value, value_of(second)}), (std::array{2ULL, 6ULL, 8ULL}));
  MPI_T_pvar_write(session, first, &value);
  MPI_T_pvar_reset(session, second);
  EXPECT_EQ((std::array{value_of(first), value_of(second)}), (std::array{6ULL, 0ULL}));
  EXPECT_EQ(MPI_T_pvar_read(session, MPI_T_PVAR_ALL_HANDLES, &value), MPI_T_ERR_INVALID_HANDLE);
  MPI_T_pvar_session stale = session;
  MPI_T_pvar_session_free(&session);
  EXPECT_EQ(MPI_T_pvar_read(stale, first, &value), MPI_T_ERR_INVALID_SESSION);
  MPI_Finalize();
}

TEST_F(Tools, EveryVariableIsFoundByItsNameAndInItsCategory) {
  int settings = 0;
  int counters = 0;
  int category = -1;
  MPI_T_cvar_get_num(&settings);
  MPI_T_pvar_get_num(&counters);
  EXPECT_TRUE(settings > 20 && counters > 40);
  std::vector<int> indices(settings + 1, -1);
  MPI_T_category_get_index("settings", &category);
  MPI_T_category_get_cvars(category, settings + 1, indices.data());
  EXPECT_EQ(indices.back(), -1);
  std::array<char, 64> name{};
  for (int index = 0; index < settings; ++index) {
    int length = name.size();
    MPI_T_cvar_get_info(indices[index], name.data(), &length, nullptr, nullptr, nullptr, nullptr,
                        nullptr, nullptr, nullptr);
    MPI_T_cvar_get_index(name.data(), &number);
    EXPECT_TRUE(number == index && length == static_cast<int>(std::string{name.data()}.size()) + 1)
        << name.data();
  }
  const auto name_of_counter = [&](int index, int& length) {
    return MPI_T_pvar_get_info(index, name.data(), &length, nullptr, nullptr, nullptr, nullptr,
                               nullptr, nullptr, nullptr, nullptr, nullptr, nullptr);
  };
  name_of_counter(0, number = 0);
  EXPECT_EQ(number, static_cast<int>(sizeof "injected"));
  name_of_counter(0, number = 4);
  EXPECT_STREQ(name.data(), "inj");
  EXPECT_EQ(name_of_counter(counters, number), MPI_T_ERR_INVALID_INDEX);
  EXPECT_EQ(MPI_T_cvar_get_index("TAGWIRE_NONE", &number), MPI_T_ERR_INVALID_NAME);
  EXPECT_TRUE(MPI_T_event_get_num(&number) == MPI_SUCCESS && number == 0);
}

}  // namespace
