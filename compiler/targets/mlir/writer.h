// Writes MLIR operations as text, and names their results.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace nj::mlir_text {

struct Type {
  std::string element;  // "f32", "i16", "!llvm.ptr" and so on.
  int64_t lanes = 0;    // Zero for a plain scalar.

  std::string text() const;
  int64_t bytes() const;  // Of a vector of numbers.
  Type with_element(std::string_view other) const { return {std::string(other), lanes}; }
  Type with_lanes(int64_t other) const { return {element, other}; }
};

// An SSA value.
struct Val {
  std::string name;
  Type type;
};

using Vals = std::vector<Val>;

// Separated by commas.
std::string names_of(const Vals& values);
std::string types_of(const Vals& values);

// A value that a template defines.
inline Val named_index(std::string name) {
  return {std::move(name), {"i64"}};
}
inline Val named_pointer(std::string name) {
  return {std::move(name), {"!llvm.ptr"}};
}

// A floating-point attribute that reads back exactly, for an element type of f32 or f64.
std::string float_literal(double value, std::string_view element);

// How one turn of Writer::repeat() ends.
struct Repetition {
  Val again;
  Vals next;
};

class Writer {
 public:
  // Returns the text written since the last call. Names stay unique across calls.
  std::string take_text();

  void line(std::string_view text);
  void comment(std::string_view text);
  // Writes `%name = operation`.
  Val define(const Type& type, std::string_view operation);

  // An i64 constant.
  Val index(int64_t value);
  // The same value in every lane of a vector.
  Val constant(const Type& type, double value);
  // A vector of i32 with these lanes.
  Val integers(const std::vector<int64_t>& lanes);

  // An operation such as "arith.addf", whose operands and result all have one type.
  Val apply(std::string_view operation, const Vals& operands);
  // The same for one of LLVM's intrinsics, such as "usub.sat".
  Val intrinsic(std::string_view name, const Vals& operands);
  // An operation such as "arith.extf" or "arith.bitcast".
  Val cast(std::string_view operation, const Val& value, const Type& type);
  Val call(std::string_view function, const Vals& arguments, const Type& result);
  // `predicate` is one of arith.cmpf's or arith.cmpi's.
  Val compare(std::string_view predicate, const Val& a, const Val& b);
  Val select(const Val& condition, const Val& a, const Val& b);

  // Picks lanes out of `a` followed by `b`.
  Val shuffle(const Val& a, const Val& b, const std::vector<int64_t>& lanes);
  Val slice(const Val& value, int64_t first, int64_t count);
  Val concatenate(const Val& a, const Val& b);
  // Of vectors of one type.
  Val concatenate(const Vals& all);
  // The plain scalar in the lane that an i64 names.
  Val extract(const Val& value, const Val& lane);
  // Whether each of these numbers is under `limit`, an i64 that fits an i32.
  Val is_under(const std::vector<int64_t>& numbers, const Val& limit);
  // Whether any lane of a comparison's result is true.
  Val any_lane(const Val& flags);
  // A vector of one lane, repeated; any other vector is returned as it is.
  Val splat(const Val& value, int64_t lanes);

  // `pointer + count * size` bytes.
  Val advance(const Val& pointer, const Val& count, int64_t size = 1);
  Val advance(const Val& pointer, int64_t bytes);
  Val load(const Val& pointer, const Type& type, int64_t alignment);
  void store(const Val& pointer, const Val& value, int64_t alignment, bool nontemporal = false);
  // These touch no memory for the lanes whose flag is false. Those load as zeros.
  Val masked_load(const Val& pointer, const Type& type, int64_t alignment, const Val& flags);
  void masked_store(const Val& pointer, const Val& value, int64_t alignment, const Val& flags);

  // An scf.for that carries `initial` through `body`.
  using LoopBody = std::function<Vals(const Val& position, const Vals& carried)>;
  Vals loop(const Val& begin, const Val& end, int64_t step, const Vals& initial,
            const LoopBody& body);
  Vals loop(const Val& begin, const Val& end, const Val& step, const Vals& initial,
            const LoopBody& body);
  void loop(const Val& begin, const Val& end, int64_t step,
            const std::function<void(const Val& position)>& body);

  // An scf.while that runs `body` once, and again for as long as it asks for that.
  void repeat(const Vals& initial, const std::function<Repetition(const Vals& carried)>& body);

  // An scf.if, with and without an else.
  void choose(const Val& condition, const std::function<void()>& if_true,
              const std::function<void()>& if_false);
  void when(const Val& condition, const std::function<void()>& body);

 private:
  Val fresh(const Type& type);
  // Writes the line that opens an operation with regions, and returns its results.
  Vals open(const Vals& like, const std::string& head);
  void indented(const std::function<void()>& body);

  std::string text_;
  size_t depth_ = 0;
  int next_name_ = 0;
};

}  // namespace nj::mlir_text
