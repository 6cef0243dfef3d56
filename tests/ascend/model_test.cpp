// The host model itself: small kernels that each break one rule, or show one quirk of the chip.
#include <doctest/doctest.h>

#include <array>
#include <cfloat>
#include <cmath>
#include <cstring>
#include <functional>
#include <numeric>
#include <string>
#include <vector>

#include "tests/support/ascend/include/kernel_operator.h"
#include "tests/support/ascend/model/core.h"

namespace {

using namespace AscendC;
using npu::Chip;

constexpr int kFloats = 256;

/// What most kernels below start from. Global memory holds 1, 2, 3 and so on.
struct Kernel {
  explicit Kernel(npu::Address address) : base(address) {
    pipe.InitBuffer(in, 2, kFloats * sizeof(float));
    pipe.InitBuffer(out, 2, kFloats * sizeof(float));
    pipe.InitBuffer(first_buffer, kFloats * sizeof(float));
    pipe.InitBuffer(second_buffer, kFloats * sizeof(float));
    ones = first_buffer.Get<float>();
    unwritten = second_buffer.Get<float>();
    Duplicate(ones, 1.0F, kFloats);
    PipeBarrier<PIPE_V>();
  }

  GlobalTensor<float> global(int index = 0) const { return {base + index * sizeof(float)}; }

  LocalTensor<float> load(uint32_t count) {
    const LocalTensor<float> tensor = in.AllocTensor<float>();
    DataCopy(tensor, global(), count);
    in.EnQue(tensor);
    return in.DeQue<float>();
  }

  void store_ones(int index) {
    LocalTensor<float> tensor = out.AllocTensor<float>();
    Muls(tensor, ones, 1.0F, 8);
    out.EnQue(tensor);
    tensor = out.DeQue<float>();
    DataCopy(global(index), tensor, 8);
    out.FreeTensor(tensor);
  }

  static float read(const LocalTensor<float>& tensor, uint32_t index) {
    PipeBarrier<PIPE_ALL>();
    return tensor.GetValue(index);
  }

  npu::Address base;
  TPipe pipe;
  TQue<TPosition::VECIN, 1> in;
  TQue<TPosition::VECOUT, 1> out;
  TBuf<TPosition::VECCALC> first_buffer;
  TBuf<TPosition::VECCALC> second_buffer;
  LocalTensor<float> ones;
  LocalTensor<float> unwritten;
};

using Body = std::function<void(Kernel&)>;

/// The model's complaint about a kernel, or nothing.
std::string complaint(const Body& body, Chip chip = Chip::ascend910b, int cores = 1) {
  npu::GlobalMemory memory;
  std::array<float, kFloats> values{};
  std::iota(values.begin(), values.end(), 1.0F);
  const npu::Address address = memory.allocate(sizeof values);
  std::memcpy(memory.storage(address, sizeof values), values.data(), sizeof values);
  try {
    for (int index = 0; index < cores; ++index) {
      npu::Core core(chip, memory, index, cores);
      npu::machine = &core;
      KERNEL_TASK_TYPE_DEFAULT(chip == Chip::ascend910b ? KERNEL_TYPE_AIV_ONLY
                                                        : KERNEL_TYPE_AICORE);
      Kernel kernel(address);
      body(kernel);
      core.finish();
    }
  } catch (const npu::Violation& violation) {
    return violation.what();
  }
  return "";
}

void refuses(const char* cause, const Body& body, Chip chip = Chip::ascend910b, int cores = 1) {
  const std::string message = complaint(body, chip, cores);
  CHECK_MESSAGE(message.find(cause) != std::string::npos, "wanted '", std::string(cause),
                "', got '", message, "'");
}

void accepts(const Body& body, int cores = 1) {
  CHECK(complaint(body, Chip::ascend910b, cores) == "");
}

void add_scratch(Kernel& k, uint32_t bytes) {
  TBuf<TPosition::VECCALC> buffer;
  k.pipe.InitBuffer(buffer, bytes);
}

TEST_CASE("the model bounds buffers and allocations") {
  constexpr uint32_t kUsed = 6 * kFloats * sizeof(float);
  accepts([](Kernel& k) { add_scratch(k, 188160 - kUsed); });
  refuses("overfull", [](Kernel& k) { add_scratch(k, 188160 - kUsed + 1); });
  refuses("overfull", [](Kernel& k) { add_scratch(k, 253952 - kUsed + 1); }, Chip::ascend310p);
  refuses("a TPipe has 64", [](Kernel& k) {
    for (int count = 0; count < 59; ++count) {
      add_scratch(k, 32);
    }
  });
  refuses("one position have 8", [](Kernel& k) {
    TQue<TPosition::VECIN, 1> queue;
    k.pipe.InitBuffer(queue, 7, 32);
  });
  refuses("one TPipe", [](Kernel&) { const TPipe second; });
  refuses("misaligned", [](Kernel& k) { Abs(k.unwritten[4], k.ones, 8); });
  refuses("misaligned", [](Kernel& k) { DataCopy(k.in.AllocTensor<float>()[1], k.global(), 8); });
  refuses("outside a buffer", [](Kernel& k) { Abs(k.unwritten[8], k.ones, kFloats); });
  refuses("outside every device allocation", [](Kernel& k) { k.store_ones(kFloats - 7); });
  refuses("outside every device allocation", [](Kernel& k) { k.global(-1).GetValue(0); });
}

TEST_CASE("the model follows each tensor's life") {
  refuses("unwritten", [](Kernel& k) { Abs(k.ones, k.unwritten, 1); });
  refuses("after FreeTensor", [](Kernel& k) {
    LocalTensor<float> tensor = k.load(8);
    k.in.FreeTensor(tensor);
    Abs(k.unwritten, tensor, 8);
  });
  refuses("after FreeTensor", [](Kernel& k) {
    LocalTensor<float> tensor = k.load(8);
    k.in.FreeTensor(tensor);
    k.in.FreeTensor(tensor);
  });
  refuses("leak", [](Kernel& k) { k.load(8); });
  refuses("underflow", [](Kernel& k) { k.in.DeQue<float>(); });
  refuses("overflow", [](Kernel& k) {
    k.in.EnQue(k.in.AllocTensor<float>());
    k.in.EnQue(k.in.AllocTensor<float>());
  });
  refuses("no free buffer", [](Kernel& k) {
    k.load(8);
    k.load(8);
    k.load(8);
  });
}

TEST_CASE("the model wants every dependency ordered") {
  refuses("V reads", [](Kernel& k) {
    Abs(k.unwritten, k.ones, 8);
    Abs(k.ones[8], k.unwritten, 8);
  });
  refuses("V writes", [](Kernel& k) {
    Abs(k.unwritten, k.ones, 8);
    Duplicate(k.ones, 2.0F, 8);
  });
  refuses("that MTE2 wrote", [](Kernel& k) {
    const LocalTensor<float> tensor = k.in.AllocTensor<float>();
    DataCopy(tensor, k.global(), 8);
    Abs(k.unwritten, tensor, 8);
  });
  refuses("MTE2 writes", [](Kernel& k) {
    const LocalTensor<float> tensor = k.in.AllocTensor<float>();
    DataCopy(tensor, k.global(), 8);
    DataCopy(tensor, k.global(), 8);
  });
  refuses("S reads", [](Kernel& k) { k.ones.GetValue(0); });
  refuses("that MTE3 wrote", [](Kernel& k) {
    k.store_ones(0);
    k.load(8);
  });
  accepts([](Kernel& k) {
    k.store_ones(0);
    SetFlag<HardEvent::MTE3_MTE2>(0);
    WaitFlag<HardEvent::MTE3_MTE2>(0);
    LocalTensor<float> tensor = k.load(8);
    k.in.FreeTensor(tensor);
  });
}

TEST_CASE("the model matches flags") {
  refuses("never waited for", [](Kernel&) { SetFlag<HardEvent::V_S>(0); });
  refuses("never set", [](Kernel&) { WaitFlag<HardEvent::V_S>(0); });
  refuses("event id 6", [](Kernel&) { SetFlag<HardEvent::V_S>(6); });
  refuses("set twice", [](Kernel&) {
    SetFlag<HardEvent::V_S>(0);
    SetFlag<HardEvent::V_S>(0);
  });
}

TEST_CASE("the model keeps cores and operands apart") {
  accepts([](Kernel& k) { k.store_ones(static_cast<int>(GetBlockIdx()) * 8); }, 2);
  refuses(
      "two cores", [](Kernel& k) { k.store_ones(static_cast<int>(GetBlockIdx()) * 7); },
      Chip::ascend910b, 2);
  refuses("overlap in part", [](Kernel& k) { Abs(k.ones[8], k.ones, 16); });
  refuses("overlap in part", [](Kernel& k) {
    Cast(k.ones, k.ones.ReinterpretCast<half>(), RoundMode::CAST_NONE, 16);
  });
  refuses("an earlier repeat",
          [](Kernel& k) { Add(k.ones[64], k.ones, k.ones, 64, 2, {1, 1, 1, 8, 8, 8}); });
  // Only the second operand may accumulate.
  refuses("an earlier repeat",
          [](Kernel& k) { Add(k.ones, k.ones, k.ones[64], 64, 3, {1, 1, 1, 0, 0, 8}); });
  accepts([](Kernel& k) {
    Add(k.ones, k.ones[64], k.ones, 64, 3, {1, 1, 1, 0, 8, 0});
    CHECK(Kernel::read(k.ones, 63) == 4);
  });
}

TEST_CASE("the model has only what the chip has") {
  const auto bfloats = [](Kernel& k) { return k.unwritten.ReinterpretCast<bfloat16_t>(); };
  refuses("no bf16 arithmetic", [&](Kernel& k) { Add(bfloats(k), bfloats(k), bfloats(k), 16); });
  refuses("no Cast", [&](Kernel& k) { Cast(bfloats(k), k.ones, RoundMode::CAST_NONE, 16); });
  refuses(
      "310P has no bf16", [&](Kernel& k) { Cast(bfloats(k), k.ones, RoundMode::CAST_RINT, 16); },
      Chip::ascend310p);
  refuses(
      "no Cast",
      [](Kernel& k) {
        Cast(k.unwritten.ReinterpretCast<half>(), k.ones, RoundMode::CAST_RINT, 16);
      },
      Chip::ascend310p);
  refuses(
      "no DataCopyPad",
      [](Kernel& k) { DataCopyPad(k.in.AllocTensor<float>(), k.global(), {1, 4, 0, 0, 0}, {}); },
      Chip::ascend310p);
  refuses("repeat 256", [](Kernel& k) { WholeReduceSum(k.unwritten, k.ones, 8, 256, 1, 1, 0); });
  refuses("mask 65",
          [](Kernel& k) { Add(k.unwritten, k.ones, k.ones, 65, 1, {1, 1, 1, 8, 8, 8}); });
  refuses(
      "unspecified",
      [](Kernel& k) {
        Duplicate(k.unwritten, 0.0F, 8);
        PipeBarrier<PIPE_V>();
        Sqrt(k.ones, k.unwritten, 8);
      },
      Chip::ascend310p);
  refuses("whole repeats", [](Kernel& k) {
    CompareScalar(k.unwritten.ReinterpretCast<uint8_t>(), k.ones.ReinterpretCast<int32_t>(), 0,
                  CMPMODE::EQ, 32);
  });
  refuses("misaligned", [](Kernel& k) { BlockReduceSum(k.unwritten[1], k.ones, 1, 64, 1, 1, 8); });
  refuses("atomic addition on", [](Kernel&) { SetAtomicAdd<int16_t>(); });
}

TEST_CASE("DataCopy drops a partial block, and DataCopyPad fills one with the first element") {
  refuses("unwritten", [](Kernel& k) { Abs(k.unwritten, k.load(15), 9); });
  accepts([](Kernel& k) {
    LocalTensor<float> tensor = k.in.AllocTensor<float>();
    DataCopyPad(tensor, k.global(4), {2, 12, 8, 1, 0}, {});
    CHECK(Kernel::read(tensor, 2) == 7);
    CHECK(Kernel::read(tensor, 7) == 5);
    CHECK(Kernel::read(tensor, 16) == 10);
    k.in.FreeTensor(tensor);
  });
}

TEST_CASE("a repeat is summed as a tree, and Rsqrt is coarse") {
  accepts([](Kernel& k) {
    // From left to right, each 1 would be lost against 2^24.
    Duplicate(k.ones, 0x1p24F, 1);
    PipeBarrier<PIPE_V>();
    WholeReduceSum(k.unwritten, k.ones, 64, 1, 1, 1, 8);
    CHECK(Kernel::read(k.unwritten, 0) == 0x1p24F + 62);
  });
  accepts([](Kernel& k) {
    LocalTensor<float> tensor = k.load(8);
    Rsqrt(k.unwritten, tensor, 8);
    const float error = std::abs(Kernel::read(k.unwritten, 2) * std::sqrt(3.0F) - 1);
    CHECK(error > 1e-3);
    CHECK(error < 1e-2);
    k.in.FreeTensor(tensor);
  });
}

TEST_CASE("310P saturates where 910B gives infinity and NaN") {
  for (const Chip chip : {Chip::ascend910b, Chip::ascend310p}) {
    const auto body = [&](Kernel& k) {
      Muls(k.unwritten, k.ones, -INFINITY, 8);
      Muls(k.unwritten[8], k.ones, NAN, 8);
      const bool saturates = chip == Chip::ascend310p;
      CHECK(Kernel::read(k.unwritten, 0) == (saturates ? -FLT_MAX : -INFINITY));
      const float product = Kernel::read(k.unwritten, 8);
      CHECK((saturates ? product == 0 : std::isnan(product)));
    };
    CHECK(complaint(body, chip) == "");
  }
}

TEST_CASE("the model counts cycles by Huawei's table") {
  const auto cycles = [](const Body& body) {
    npu::Int counted = 0;
    accepts([&](Kernel& k) {
      const npu::Work& work = dynamic_cast<npu::Core&>(*npu::machine).work();
      counted = -work.vector_cycles;
      body(k);
      counted += work.vector_cycles;
      CHECK(work.barriers == 1);
    });
    return counted;
  };
  CHECK(cycles([](Kernel& k) { Add(k.unwritten, k.ones, k.ones, 129); }) == 3);
  CHECK(cycles([](Kernel& k) { Div(k.unwritten, k.ones, k.ones, 128); }) == 4);
  CHECK(cycles([](Kernel& k) {
          Cast(k.unwritten.ReinterpretCast<half>(), k.ones, RoundMode::CAST_NONE, 256);
        }) == 4);
  CHECK(cycles([](Kernel& k) { BlockReduceSum(k.unwritten, k.ones, 4, 64, 1, 1, 8); }) == 4);
  CHECK(cycles([](Kernel& k) { WholeReduceSum(k.unwritten, k.ones, 8, 4, 1, 1, 8); }) == 28);
}

}  // namespace
