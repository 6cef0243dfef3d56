#include "tools/harness/reference.h"

#include "runtime/core/short_form.h"
#include "tools/harness/short_form_reference.h"
#include "tools/harness/steps_reference.h"

namespace nj {

bool is_checked_by_steps(const Op& op) {
  const bool has_fusions = op.pre_bias || op.x_scale != 1 || op.gate != Gate::none;
  const Quant quant = op.quant.value_or(Quant());
  const Quant basic{
      .dtype = quant.dtype, .scale = quant.scale, .group = quant.group, .keep_y = quant.keep_y};
  return !is_short_form(op) || quant != basic || quant.scale == QuantScale::column ||
         (op.backward.any() && (has_fusions || !op.backward.others.empty()));
}

Expectations reference(const Op& op, int64_t rows, const Data& inputs) {
  return (is_checked_by_steps(op) ? steps_reference : short_form_reference)(op, rows, inputs);
}

std::vector<Statistics> reference_statistics(const Op& op, int64_t rows, const Data& inputs) {
  return (is_checked_by_steps(op) ? steps_statistics : short_form_statistics)(op, rows, inputs);
}

}  // namespace nj
