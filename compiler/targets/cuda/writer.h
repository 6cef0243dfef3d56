// The few statements and expressions that GPU kernels are made of. The kernels are built once out
// of these, and each toolchain's Writer spells them in its own language.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "compiler/targets/cuda/schedule.h"
#include "runtime/core/json.h"

namespace nj::cuda {

class Writer;

enum class Type : uint8_t {
  flag,
  index,   // A non-negative 32-bit integer.
  offset,  // A 64-bit integer.
  real,    // Of the arithmetic type.
  reals,   // `Term::count` of those.
  packed,  // `Term::count` elements of `Term::dtype`, as they lie in memory.
  global,  // A pointer to `Term::dtype`.
  shared,
  nothing,
};

// An expression. One that is used twice, or after a variable in it has changed, needs let().
struct Term {
  Writer* writer = nullptr;
  std::string text = {};
  Type type = Type::real;
  DType dtype = DType::f32;
  int64_t count = 1;
  std::optional<int64_t> known = {};  // The value of a constant whole number or flag.
  int looseness = 0;                  // How loosely its outermost operator binds, if it has one.
};

enum class IntegerOp : uint8_t { add, sub, mul, div, rem, min, less, both, differ };

// How several reals become one. A NaN among them gives NaN.
enum class Fold : uint8_t { sum, max };

// The words of KernelArguments, and of each of its buffers, in order.
enum class Argument : uint8_t { rows, inner, inner_reciprocal, workers, eps, workspace };
enum class Field : uint8_t { data, outer_stride, inner_stride };

// What threads do together. A cluster's barrier comes in two halves.
enum class Meeting : uint8_t { warp, block, cluster_arrive, cluster_wait };

// PTX that both languages embed as it is. Its operands are $0, $1 and so on: the result and then
// the inputs, with one for each word of those that are packed. A flag is passed as an integer.
struct Ptx {
  std::string name;  // Tells it from any other with the same types of operands.
  std::vector<std::string> lines;
  bool has_effects = false;  // It touches memory, or must stay in its place.
};

// A kernel has one of these, or one for each part that it joins.
struct Part {
  const ir::Program* program;
  Schedule schedule;
};

struct KernelHead {
  std::string_view name;
  std::string_view purpose;
  int64_t threads;
  int64_t resident_blocks;  // Registers are rationed so that this many blocks fit.
};

class Writer {
 public:
  using Body = std::function<void()>;

  explicit Writer(std::span<const Part> parts) : parts_(parts) {}
  virtual ~Writer() = default;

  std::span<const Part> parts() const { return parts_; }
  // The program and the arguments are those of the part that was entered last.
  void enter_part(size_t index) { part_ = index; }
  const ir::Program& program() const { return *parts_[part_].program; }

  // The whole source, once its kernels are written.
  virtual std::string finish() = 0;

  virtual void kernel(const KernelHead& head, const Body& body) = 0;
  virtual void comment(std::string_view text) = 0;
  virtual void meet(Meeting meeting) = 0;
  // Gives a term of the same type as `result`. Without one, it is a statement.
  virtual Term embed(const Ptx& ptx, const std::vector<Term>& inputs, const Term& result) = 0;
  virtual void branch(const Term& flag, const Body& body) = 0;
  virtual void loop(std::string_view name, const Term& begin, const Term& end, const Term& step,
                    const std::function<void(const Term&)>& body) = 0;

  // Evaluates an expression here, and names it.
  virtual Term let(std::string_view name, const Term& value) = 0;
  // A variable is only for read() and assign().
  virtual Term variable(std::string_view name, const Term& initial) = 0;
  virtual Term read(const Term& variable) = 0;
  virtual void assign(const Term& variable, const Term& value) = 0;

  virtual Term argument(Argument argument) = 0;  // Any but eps.
  virtual Term epsilon(int index) = 0;
  virtual Term field(size_t operand, Field field) = 0;  // A complex one points at its parts.
  // A word of KernelArguments::Tail after the eps, by its offset there. It is an offset.
  virtual Term tail(size_t byte_offset) = 0;
  virtual Term thread_index() = 0;
  virtual Term block_index() = 0;
  // The grid's second index: the outer index of sums that keep that axis.
  virtual Term segment_index() = 0;

  virtual Term integer(int64_t value, Type type) = 0;
  // Both have one type, or the first is a pointer to advance. What is divided is not negative.
  // `less` also takes two single reals.
  virtual Term integer_op(IntegerOp op, const Term& a, const Term& b) = 0;
  virtual Term to_offset(const Term& index) = 0;
  virtual Term select(const Term& flag, const Term& a, const Term& b) = 0;

  virtual Term real(double value) = 0;
  virtual Term spread(const Term& real, int64_t count) = 0;
  virtual Term to_real(const Term& index) = 0;
  // Between reals and each of them.
  virtual Term element(const Term& reals, int64_t index) = 0;
  virtual Term gather(const std::vector<Term>& all) = 0;
  // An arithmetic node or a rounding. A real among reals is spread.
  virtual Term compute(const ir::Node& node, const std::vector<Term>& args) = 0;
  // Of f32 reals, within two units of the last place.
  virtual Term quick_divide(const Term& a, const Term& b) = 0;
  // The first `count` of the reals, which is an index that may be negative, and then `rest`.
  virtual Term keep_first(const Term& reals, const Term& count, const Term& rest) = 0;
  virtual Term unless_nan(const Term& value, const Term& fallback) = 0;
  // Over one thread's reals, in order.
  virtual Term fold(Fold fold, const Term& reals) = 0;
  virtual Term dot(const Term& a, const Term& b) = 0;
  // Over each `lanes` neighbouring threads of a warp, all of which must take part and get the
  // result.
  virtual Term fold_lanes(Fold fold, const Term& real, int64_t lanes) = 0;
  // Likewise, the value in one of them, counted from the first.
  virtual Term from_lane(const Term& real, int64_t lane, int64_t lanes) = 0;
  // Likewise, the value in the thread whose lane differs by the bits of an index.
  virtual Term other_lane(const Term& real, const Term& bits) = 0;
  // Between the parts of complex numbers and their order in memory.
  virtual Term part(const Term& pairs, int part) = 0;
  virtual Term interleave(const Term& real, const Term& imaginary) = 0;

  virtual Term shared_pointer(int64_t byte_offset, DType dtype) = 0;
  // Between reals and elements of a plain type.
  virtual Term widen(const Term& packed) = 0;
  virtual Term narrow(const Term& reals, DType dtype) = 0;
  // As packed f32, rounded to odd, so that a second rounding to a narrower type is the correct one.
  virtual Term singles(const Term& reals) = 0;
  // One packed integer, as an offset.
  virtual Term widen_index(const Term& packed) = 0;

  // Conveniences that are the same in every language.
  Term index(int64_t value) { return integer(value, Type::index); }
  Term offset(int64_t value) { return integer(value, Type::offset); }
  Term always() { return integer(1, Type::flag); }
  Term arithmetic(ir::Kind kind, const std::vector<Term>& args);
  void execute(std::string name, std::vector<std::string> lines,
               const std::vector<Term>& inputs = {});
  void when(const Term& flag, const Body& body);

  // That of the part that was entered last.
  const Schedule& schedule() const { return parts_[part_].schedule; }
  int capability() const { return schedule().capability; }

 protected:
  // What tells the name of a part's parameter from the others'.
  static std::string suffix_of(size_t part) { return part == 0 ? "" : std::to_string(part); }
  std::string suffix() const { return suffix_of(part_); }
  // The words of its tail that a part's parameter has.
  int64_t tail_words(const ir::Program& program) const;
  // For the head of the source.
  Json::Array describe_parts() const;

 private:
  std::span<const Part> parts_;
  size_t part_ = 0;
};

// These work on reals and on integers, and leave out what constant integers make needless.
Term operator+(const Term& a, const Term& b);
Term operator-(const Term& a, const Term& b);
Term operator*(const Term& a, const Term& b);
Term operator/(const Term& a, const Term& b);
Term operator+(const Term& a, int64_t b);
Term operator*(const Term& a, int64_t b);
Term operator/(const Term& a, int64_t b);
Term operator%(const Term& a, int64_t b);
Term operator<(const Term& a, const Term& b);
Term operator<(const Term& a, int64_t b);
Term both(const Term& a, const Term& b);
// `value` if the flag is set, and otherwise a real zero.
Term masked(const Term& flag, const Term& value);

// The type of so many elements as they lie in memory, and the 32-bit words that hold them.
Term packed_type(DType dtype, int64_t count);
int64_t words_of(const Term& packed);

// An f32 number, in PTX.
std::string ptx_literal(double value);

// Bits 32 * `word` and up of an offset or a global pointer, as an index.
Term word_of(const Term& wide, int word);

// Hands out a block's shared memory.
class SharedMemory {
 public:
  // Returns where they start.
  int64_t reserve(int64_t bytes);
  Term allocate(Writer& writer, std::string_view name, int64_t count, DType dtype);
  int64_t bytes() const { return bytes_; }

 private:
  int64_t bytes_ = 0;
};

}  // namespace nj::cuda
