#include "python/native/operand_shapes.h"

#include "runtime/core/error.h"

namespace nj::python {
namespace {

bool broadcasts_to(const Dims& shape, const Dims& rows) {
  return shape.size() <= rows.size() &&
         std::ranges::equal(shape, rows.last(shape.size()),
                            [](int64_t size, int64_t full) { return size == full || size == 1; });
}

// The last of several leading axes is an inner one, and the first an outer one. Without this rule,
// a sample's [B, H] would pass for a token's whenever there are as many tokens as samples.
bool keeps_to_its_side(Layout layout, const Dims& leading, const Dims& rows) {
  if (rows.size() < 2 || leading.empty()) {
    return true;
  }
  if (layout == Layout::outer) {
    return leading.back() == 1;
  }
  return layout != Layout::inner || leading.size() < rows.size() || leading[0] == 1;
}

bool suits(const OperandSpec& spec, const Dims& leading, const Dims& rows) {
  if (follows_one_axis(spec)) {
    return broadcasts_to(leading, rows) && keeps_to_its_side(spec.layout, leading, rows);
  }
  if (spec.is_output || spec.layout == Layout::element) {
    return leading == (spec.is_column_sum() ? Dims() : rows);
  }
  return broadcasts_to(leading, rows);
}

}  // namespace

Dims usual_shape(const OperandSpec& spec, const Dims& rows) {
  Dims shape = spec.layout == Layout::column ? Dims() : rows;
  if (spec.layout == Layout::outer && rows.size() > 1) {
    shape[rows.size() - 1] = 1;
  } else if (spec.layout == Layout::inner && rows.size() > 1) {
    shape = rows.last(1);
  }
  if (spec.layout != Layout::row) {
    shape.push_back(spec.width);
  }
  return shape;
}

size_t count_leading_axes(const OperandSpec& spec, const Dims& shape, const Dims& rows) {
  const bool has_last_axis = spec.layout != Layout::row || shape.size() > rows.size();
  if (!has_last_axis || (!shape.empty() && shape.back() == spec.width)) {
    const Dims leading = shape.first(shape.size() - (has_last_axis ? 1 : 0));
    if (suits(spec, leading, rows)) {
      return leading.size();
    }
  }
  reject("{} has shape {}, but must have {}", spec.name, shape.text(),
         usual_shape(spec, rows).text());
}

Dims gradient_shape(const OperandSpec& gradient, const Dims& input_shape, const Dims& rows) {
  if (follows_one_axis(gradient)) {
    return input_shape;
  }
  Dims shape = usual_shape(gradient, rows);
  if (gradient.layout == Layout::row && input_shape.size() > rows.size()) {
    shape.push_back(1);
  }
  return shape;
}

}  // namespace nj::python
