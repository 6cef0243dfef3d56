#include "tests/ascend/rig.h"

#include <doctest/doctest.h>

#include <cstdlib>

#include "compiler/toolchains/cann/toolchain.h"
#include "runtime/cache/compiler_client.h"
#include "runtime/devices/ascend/acl.h"
#include "runtime/devices/device.h"
#include "tests/support/ascend/doubles/controls.h"
#include "tools/harness/contract.h"

namespace nj::testing {
namespace {

std::unique_ptr<Session> open_chip(const std::string& chip) {
  plug_in(chip);
  return open_session(Family::ascend);
}

}  // namespace

void plug_in(const std::string& chip) {
  setenv(kModelSocVariable, chip == "310p" ? "Ascend310P3" : "Ascend910B1", 1);
}

std::string source_of(const std::string& op, const std::string& chip, Settings schedule) {
  return emit({.op = parse_op_text(op),
               .target = {.family = Family::ascend, .arch = chip},
               .schedule = std::move(schedule)},
              "source");
}

Rig::Rig(const Setup& setup)
    : chip(setup.chip),
      op(parse_op_text(setup.op)),
      rows(setup.rows),
      inputs(random_inputs(op, rows, setup.data)),
      session(open_chip(setup.chip)),
      kernel(setup.op, {.target = "ascend", .schedule = setup.schedule}),
      launch(*session, kernel, rows, inputs, setup.placement) {}

Data Rig::run() {
  kernel.launch(launch.args());
  Data outputs = launch.read_outputs();
  const Verdict verdict = check_contract(op, rows, inputs, outputs);
  REQUIRE_MESSAGE(verdict.passed(), verdict.failure);
  return outputs;
}

Data Rig::run_source(const std::string& source) {
  Artifact artifact;
  artifact.request.target = {.family = Family::ascend, .arch = chip};
  artifact.operands = operands_of(op);
  artifact.sections["binary"] =
      chip == "910b" ? cann::compile_for_910b(source) : cann::compile_for_310p(source);
  const auto executable = device_for(Family::ascend).load(artifact);
  executable->prepare();
  executable->launch(launch.args(), {.eps = {op.eps}});
  return launch.read_outputs();
}

void Rig::allow_cores(uint32_t cores) const {
  const ascend::AclCall<void*, int, uint32_t> set_limit(ascend::acl().library,
                                                        "aclrtSetStreamResLimit");
  set_limit(session->stream(), chip == "910b" ? 1 : 0, cores);
}

Traffic Rig::traffic(Operand operand) {
  Traffic counted;
  ascend::acl().library.function<decltype(npu_model_traffic)>("npu_model_traffic")(
      launch.args().operands[index_of(operand)].data, &counted.read, &counted.written);
  return counted;
}

int64_t cores_used() {
  return ascend::acl().library.function<decltype(npu_model_last_launch_cores)>(
      "npu_model_last_launch_cores")();
}

npu::Work take_work() {
  npu::Work work;
  ascend::acl().library.function<decltype(npu_model_take_work)>("npu_model_take_work")(&work);
  return work;
}

std::string failure_of(const std::function<void()>& action) {
  try {
    action();
  } catch (const std::exception& error) {
    return error.what();
  }
  return "";
}

void check_mentions(const std::string& text, const std::string& part) {
  CHECK_MESSAGE(text.find(part) != std::string::npos, "no '", part, "' in: ", text.substr(0, 600));
}

}  // namespace nj::testing
