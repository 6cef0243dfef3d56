#include "python/native/operand_shapes.h"

#include "runtime/core/error.h"
#include "runtime/devices/extents.h"

namespace nj::python {
namespace {

bool follows_one_axis(const OperandSpec& spec) {
  return spec.layout == Layout::outer || spec.layout == Layout::inner;
}

bool broadcasts_to(const Dims& shape, const Dims& rows) {
  return shape.size() <= rows.size() &&
         std::ranges::equal(shape, rows.last(shape.size()),
                            [](int64_t size, int64_t full) { return size == full || size == 1; });
}

bool ends_with(const Dims& shape, const Dims& end) {
  return shape.size() >= end.size() && shape.last(end.size()) == end;
}

Dims joined(Dims first, const Dims& rest) {
  first.append(rest);
  return first;
}

// The axes of one of its rows.
Dims row_shape(const OperandSpec& spec) {
  return spec.layout == Layout::row ? Dims() : Dims{spec.width};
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

// DeepGEMM takes four packed scales as one integer.
DType python_dtype(const OperandSpec& spec) {
  return spec.addressing == Addressing::packed ? DType::i32 : spec.dtype;
}

// Engines keep quantized data as plain bytes, and give tiles any type at all.
void check_dtype(const OperandSpec& spec, DType dtype) {
  const DType wanted = python_dtype(spec);
  const bool is_bytes = spec.role == Role::quantized && size_of(wanted) == 1 && dtype == DType::u8;
  if (dtype != wanted && !is_bytes && spec.addressing != Addressing::tiles) {
    reject("{} has dtype {}, but this kernel takes {}{}", spec.name, array_dtype_name(dtype),
           name_of(wanted), is_index(dtype) && is_index(wanted) ? "; dtypes can change that" : "");
  }
}

}  // namespace

OperandShapes::OperandShapes(std::span<const OperandSpec> specs,
                             std::span<const Tensor* const> given)
    : specs_(specs), given_(given) {
  const OperandSpec& first = specs.front();
  const Dims& shape = given.front()->shape;
  check_dtype(first, given.front()->dtype);
  if (first.inner > 0) {
    find_rows_of_parts();
    return;
  }
  if (shape.empty() || shape.back() != first.width) {
    reject("{} has shape {}, but its last axis must be this kernel's hidden, {}", first.name,
           shape.text(), first.width);
  }
  rows_ = shape.first(shape.size() - 1);
}

// An axis of one inner row could pass for a leading one, so an input with more decides.
void OperandShapes::find_rows_of_parts() {
  const auto found = std::ranges::find_if(specs_, [](const OperandSpec& spec) {
    return !spec.is_output && spec.layout == Layout::element && spec.inner > 1;
  });
  const OperandSpec& spec = found == specs_.end() ? specs_.front() : *found;
  const Dims& shape = input_called(spec.name)->shape;
  has_flat_parts_ = ends_with(shape, {spec.inner * spec.width});
  if (!has_flat_parts_ && !ends_with(shape, {spec.inner, spec.width})) {
    reject("{} has shape {}, but must end in [{}, {}] or in [{}]", spec.name, shape.text(),
           spec.inner, spec.width, spec.inner * spec.width);
  }
  rows_ = shape.first(shape.size() - (has_flat_parts_ ? 1 : 2));
}

const Tensor* OperandShapes::input_called(std::string_view name) const {
  const auto found = std::ranges::find(specs_, name, &OperandSpec::name);
  return found == specs_.end() || found->is_output ? nullptr : given_[found - specs_.begin()];
}

// The input whose gradient `spec` is, or null.
const Tensor* OperandShapes::differentiated(const OperandSpec& spec) const {
  if (!spec.is_output || !spec.name.starts_with('d') || spec.role != Role::data) {
    return nullptr;
  }
  const std::string_view name = std::string_view(spec.name).substr(1);
  const auto input = std::ranges::find(specs_, name, &OperandSpec::name);
  const bool is_match = input != specs_.end() && input->layout == spec.layout &&
                        input->width == spec.width && input->inner == spec.inner;
  return is_match ? input_called(name) : nullptr;
}

// The shape that an operand without an extent has, unless it broadcasts.
Dims OperandShapes::usual_shape(const OperandSpec& spec) const {
  Dims leading = spec.layout == Layout::column ? Dims() : rows_;
  if (spec.inner > 0) {
    leading = spec.layout == Layout::inner ? Dims() : leading;
    if (!spec.ignores_inner() && has_flat_parts_) {
      return joined(leading, {spec.inner * spec.width});
    }
    leading = spec.ignores_inner() ? leading : joined(leading, {spec.inner});
  } else if (spec.layout == Layout::outer && rows_.size() > 1) {
    leading[rows_.size() - 1] = 1;
  } else if (spec.layout == Layout::inner && rows_.size() > 1) {
    leading = rows_.last(1);
  }
  return joined(leading, row_shape(spec));
}

void OperandShapes::reject_shape(const OperandSpec& spec, const Dims& shape) const {
  reject("{} has shape {}, but must have {}: it is per {}", spec.name, shape.text(),
         usual_shape(spec).text(), kLayoutNames.at(static_cast<size_t>(spec.layout)));
}

Tensor OperandShapes::output(const OperandSpec& spec) const {
  if (spec.addressing == Addressing::indexed) {
    reject("{} must be given: it is stored at {}, and so has a size of its own", spec.name,
           spec.indexed_by);
  }
  if (spec.is_arranged()) {
    const int64_t padded = usual_extent(spec, rows_.product()).count;
    if (spec.addressing == Addressing::tiles) {
      return dense_tensor(nullptr, spec.dtype, {padded, spec.runs() * spec.run_scales()});
    }
    return {.dtype = python_dtype(spec),
            .shape = {rows_.product(), spec.runs()},
            .strides = {1, std::max<int64_t>(padded, 1)}};
  }
  // That of a per-row input has all the leading axes, even if the input broadcasts.
  Dims shape = usual_shape(spec);
  const Tensor* input = differentiated(spec);
  const bool is_like_input = spec.inner > 0 ? spec.layout != Layout::row : follows_one_axis(spec);
  if (input != nullptr && is_like_input) {
    shape = input->shape;
  } else if (input != nullptr && spec.layout == Layout::row && input->rank() > shape.size()) {
    shape.push_back(1);
  }
  return dense_tensor(nullptr, spec.dtype, shape);
}

Binding OperandShapes::bind(const OperandSpec& spec, const Tensor& tensor,
                            normjit_extent& room) const {
  check_dtype(spec, tensor.dtype);
  Binding binding{.name = spec.name, .tensor = &tensor};
  if (spec.has_extent()) {
    room = {};
    room.operand = static_cast<normjit_operand>(spec.slot);
    binding.extent = &room;
  }
  if (spec.role == Role::index) {
    bind_index(spec, binding, room);
  } else if (spec.is_arranged()) {
    bind_arranged(spec, binding, room);
  } else if (spec.role == Role::table) {
    if (tensor.rank() != 2 || tensor.shape.back() != spec.width) {
      reject("{} has shape {}, but must have [positions, {}]: the cosines, and then the sines",
             spec.name, tensor.shape.text(), spec.width);
    }
    binding.extent_axes = 1;
    room.count = tensor.shape[0];
    room.stride = tensor.strides[0];
  } else if (spec.has_extent()) {
    bind_cache(spec, binding, room);
  } else {
    spec.inner > 0 ? bind_in_part(spec, binding) : bind_strided(spec, binding);
  }
  return binding;
}

bool OperandShapes::suits(const OperandSpec& spec, const Dims& leading) const {
  if (follows_one_axis(spec)) {
    return broadcasts_to(leading, rows_) && keeps_to_its_side(spec.layout, leading, rows_);
  }
  if (spec.is_output || spec.layout == Layout::element) {
    return leading == (spec.is_column_sum() ? Dims() : rows_);
  }
  return broadcasts_to(leading, rows_);
}

// Shared and per-row inputs may broadcast, and a per-row operand may have a last axis of one.
void OperandShapes::bind_strided(const OperandSpec& spec, Binding& binding) const {
  const Dims& shape = binding.tensor->shape;
  // Its shape says which rows are summed, so any other would give another gradient.
  if (const Tensor* input = follows_one_axis(spec) ? differentiated(spec) : nullptr;
      input != nullptr && shape != input->shape) {
    reject("{} has shape {}, but must have that of {}, {}", spec.name, shape.text(),
           spec.name.substr(1), input->shape.text());
  }
  const bool has_last_axis = spec.layout != Layout::row || shape.size() > rows_.size();
  if (has_last_axis && (shape.empty() || shape.back() != spec.width)) {
    reject_shape(spec, shape);
  }
  binding.leading = shape.size() - (has_last_axis ? 1 : 0);
  if (!suits(spec, shape.first(binding.leading))) {
    reject_shape(spec, shape);
  }
}

// Its inner rows have an axis of their own, or lie end to end in the last.
void OperandShapes::bind_in_part(const OperandSpec& spec, Binding& binding) const {
  const Tensor& tensor = *binding.tensor;
  const bool is_per_token = spec.layout != Layout::column && spec.layout != Layout::inner;
  const Dims tokens = is_per_token ? rows_ : Dims();
  const bool has_own_axis = tensor.shape == joined(joined(tokens, {spec.inner}), row_shape(spec));
  const bool is_number = spec.layout == Layout::row && !spec.is_output;
  binding.leading = tokens.size();
  if (has_own_axis) {
    binding.inner_axes = 1;
    binding.inner_stride = tensor.strides[tokens.size()];
  } else if (tensor.shape == joined(tokens, {spec.inner * spec.width})) {
    binding.inner_stride = spec.width;
  } else if (spec.layout == Layout::row && spec.inner == 1 && tensor.shape == tokens) {
    binding.inner_stride = 0;
  } else if (is_number && (tensor.shape.product() == 1 || tensor.shape == Dims{spec.inner})) {
    // One for the launch, or one for each inner row.
    binding.leading = 0;
    binding.inner_axes = tensor.rank();
    binding.inner_stride = tensor.shape.product() == 1 ? 0 : tensor.strides[0];
  } else {
    reject_shape(spec, tensor.shape);
  }
  binding.inner_stride = spec.inner > 1 ? binding.inner_stride : 0;
}

// It has the leading axes, perhaps but for the last: that of the heads, which then share it.
void OperandShapes::bind_index(const OperandSpec& spec, Binding& binding,
                               normjit_extent& extent) const {
  const Tensor& tensor = *binding.tensor;
  const Dims planes = spec.has_extent() ? Dims{spec.width} : Dims();
  const size_t fewest = rows_.size() - (spec.inner == 0 && !rows_.empty() ? 1 : 0);
  const bool has_planes =
      tensor.rank() >= planes.size() && tensor.shape.first(planes.size()) == planes;
  const Dims leading = tensor.shape.last(has_planes ? tensor.rank() - planes.size() : 0);
  const bool places_rows = std::ranges::any_of(specs_, [&](const OperandSpec& other) {
    return other.is_output && other.indexed_by == spec.name;
  });
  if (!has_planes || leading.size() < fewest || leading.size() > rows_.size() ||
      !(places_rows ? leading == rows_.first(leading.size())
                    : broadcasts_to(leading, rows_.first(leading.size())))) {
    reject("{} has shape {}, but must have {}", spec.name, tensor.shape.text(),
           joined(planes, rows_.first(std::max(fewest, std::min<size_t>(rows_.size(), 1)))).text());
  }
  binding.extent_axes = planes.size();
  binding.leading = leading.size();
  binding.lacking = rows_.size() - leading.size();
  if (spec.has_extent()) {
    extent.count = spec.width;
    extent.stride = tensor.strides[0];
  }
}

// It has slots or pages of slots in place of the axes of its index.
void OperandShapes::bind_cache(const OperandSpec& spec, Binding& binding,
                               normjit_extent& extent) const {
  const Tensor& tensor = *binding.tensor;
  const size_t token_axes = std::min(input_called(spec.indexed_by)->rank(), rows_.size());
  Dims heads = rows_.last(rows_.size() - token_axes);
  binding.leading = heads.size();
  if (spec.inner > 1 || (spec.inner == 1 && tensor.rank() > 2 + row_shape(spec).size())) {
    heads = {spec.inner};
    binding.inner_axes = 1;
  }
  const Dims slot = joined(heads, row_shape(spec));
  binding.extent_axes = tensor.rank() - slot.size();
  if (!ends_with(tensor.shape, slot) || binding.extent_axes < 1 || binding.extent_axes > 2) {
    reject(
        "{} has shape {}, but must have an axis of slots, or two of pages and their slots, and "
        "then {}. Pass a cache that has its heads before its slots as a transposed view",
        spec.name, tensor.shape.text(), slot.text());
  }
  binding.inner_stride = spec.inner > 1 ? tensor.strides[binding.extent_axes] : 0;
  extent.count = tensor.shape.first(binding.extent_axes).product();
  extent.stride = tensor.strides[binding.extent_axes - 1];
  if (binding.extent_axes == 2) {
    extent.page_size = tensor.shape[1];
    extent.page_stride = tensor.strides[0];
  }
}

void OperandShapes::bind_arranged(const OperandSpec& spec, Binding& binding,
                                  normjit_extent& extent) const {
  const Tensor& tensor = *binding.tensor;
  const Tensor usual = output(spec);
  binding.extent_axes = tensor.rank();
  if (spec.addressing == Addressing::tiles) {
    binding.extent = nullptr;
    if (bytes_of(tensor.dtype, tensor.shape.product()) != usual.shape.product() ||
        !tensor.is_dense_from(0)) {
      reject("{} has shape {}, but must be contiguous and have the bytes of {} {}", spec.name,
             tensor.shape.text(), name_of(usual.dtype), usual.shape.text());
    }
    return;
  }
  // What lies between its columns is not the tensor's, so there is no padding to clear.
  if (tensor.shape != usual.shape || (tensor.shape[0] > 1 && tensor.strides[0] != 1)) {
    reject("{} has shape {} and strides {}, but must have shape {} and strides such as {}",
           spec.name, tensor.shape.text(), tensor.strides.text(), usual.shape.text(),
           usual.strides.text());
  }
  extent.count = tensor.shape[0];
  extent.stride = tensor.strides[1];
}

}  // namespace nj::python
