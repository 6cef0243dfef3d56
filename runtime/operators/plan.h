// A call to a framework operator, once its rules have turned it into an op and its operands.
#pragma once

#include <optional>
#include <vector>

#include "runtime/core/op.h"
#include "runtime/operators/tensor_launch.h"

namespace nj::operators {

// A tensor under the name that the operator has for it.
struct Argument {
  std::string_view name;
  Operand operand = Operand::x;
  Tensor tensor;
  std::string in_chain = {};  // If the op has steps, this names the operand instead.
};

// What a short form's `dtypes` would hold, in a form that is quick to build and to compare.
struct Dtypes {
  std::array<std::optional<DType>, kFixedNames.size()> of_operands = {};  // By slot.
  std::optional<DType> normalized = {};

  bool operator==(const Dtypes&) const = default;
};

struct Plan {
  Op op;      // Unlike a description, it may have a `hidden` of zero and a negative `eps`.
  Dims rows;  // The leading axes.
  Dtypes dtypes = {};
  std::vector<Argument> inputs = {};
  // In the operator's order. They are dense and have no data until the caller gives them some.
  std::vector<std::optional<Argument>> outputs = {};
};

// Replaces a planned output by the caller's, which must have its dtype and shape.
void set_output(Argument& planned, const Tensor& given);

// A plan with its kernel, ready to run on the thread that made it.
class Execution {
 public:
  // May compile. The plan must outlive this object.
  Execution(const Plan& plan, const Target& target);
  Execution(const Execution&) = delete;
  Execution& operator=(const Execution&) = delete;

  size_t workspace_size() const { return launch_ ? launch_->workspace_size() : 0; }
  bool needs_copies() const { return launch_ && launch_->needs_copies(); }

  void run(const normjit_run_options& resources) const;

 private:
  Binding bind(const OperandSpec& spec);
  void fill_statistics_of_empty_rows(void* stream) const;

  const Plan& plan_;
  Family family_;
  std::array<Tensor, 2> statistics_;  // Such as the mean and rstd, shaped like the plan's rows.
  size_t statistic_count_ = 0;
  std::vector<Binding> bindings_;
  std::optional<TensorLaunch> launch_;  // None if there is nothing to compute.
};

}  // namespace nj::operators
