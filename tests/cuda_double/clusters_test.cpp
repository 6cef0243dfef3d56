// Plants each kind of fault in a cluster's synchronization.
#include "tests/cuda_double/harness.h"

namespace nj::cuda_double {
namespace {

const std::string kArrive = "barrier.cluster.arrive;";
const std::string kWait = "barrier.cluster.wait;";
const std::string kBarrier = kArrive + kWait;
// Each of two blocks gives the other its index, plus 10.
const std::string kSend =
    "mov.u32 %r0, %ctaid.x; xor.b32 %r1, %r0, 1; mapa.shared::cluster.u32 %r2, %slot, %r1;"
    "add.u32 %r3, %r0, 10; st.shared::cluster.u32 [%r2], %r3;";
const std::string kReceive =
    "ld.shared.u32 %r4, [%slot]; mad.wide.u32 %d0, %r0, 4, %data; st.global.u32 [%d0], %r4;";

CUresult run_cluster(Bench& bench, const std::string& body, unsigned blocks = 2,
                     unsigned cluster_blocks = 2) {
  CUlaunchAttribute attribute{};
  attribute.id = CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION;
  attribute.value.clusterDim = {cluster_blocks, 1, 1};
  const CUlaunchConfig config{blocks, 1, 1, 64, 1, 1, 0, nullptr, &attribute, 1};
  void* parameter = &bench.data;
  const CUresult result = cuLaunchKernelEx(&config, Bench::load(body), &parameter, nullptr);
  return result == CUDA_SUCCESS ? cuCtxSynchronize() : result;
}

void check_reported(const std::string& body, const std::string& words) {
  INFO(body);
  Bench bench;
  CHECK(run_cluster(bench, body) == CUDA_ERROR_LAUNCH_FAILED);
  CHECK_MESSAGE(error_mentions(words), control()->last_error());
}

TEST_CASE("the blocks of a cluster write to each other's shared memory") {
  Bench bench;
  REQUIRE(run_cluster(bench, kBarrier + kSend + kBarrier + kReceive) == CUDA_SUCCESS);
  CHECK(bench.words()[0] == 11);
  CHECK(bench.words()[1] == 10);
}

TEST_CASE("faults in a cluster's synchronization are reported") {
  check_reported(kSend + kBarrier + kReceive, "may not have started");
  check_reported(kArrive + kSend + kWait + kBarrier, "may not have started");
  check_reported(kBarrier + kSend, "may have ended");
  check_reported(kBarrier + kSend + kArrive, "may have ended");
  check_reported(kBarrier + kSend + "bar.sync 0;" + kReceive + kBarrier, "of two blocks");
  check_reported(kBarrier + kSend + kArrive + kReceive + kWait, "of two blocks");
  check_reported(kBarrier + kSend + kBarrier + kReceive + kSend + kBarrier, "of two blocks");
  check_reported(kArrive + kArrive, "in turn");
  check_reported(kWait, "in turn");
  check_reported("setp.lt.u32 %p0, %t, 32; @%p0 bra skip;" + kBarrier + "skip: bar.sync 0;",
                 "divergent barrier");
}

TEST_CASE("a cluster must be portable, divide its grid, and hold the blocks that it reaches") {
  Bench bench;
  CHECK(run_cluster(bench, "", 16, 16) == CUDA_ERROR_INVALID_CLUSTER_SIZE);
  CHECK(run_cluster(bench, "", 3, 2) == CUDA_ERROR_INVALID_CLUSTER_SIZE);
  CHECK(run_cluster(bench, kBarrier + kSend + kBarrier, 2, 1) == CUDA_ERROR_ILLEGAL_ADDRESS);
}

}  // namespace
}  // namespace nj::cuda_double
