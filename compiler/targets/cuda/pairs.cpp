#include "compiler/targets/cuda/pairs.h"

#include <set>

#include "compiler/targets/cuda/transfer.h"
#include "runtime/core/cuda_access.h"

namespace nj::cuda {
namespace {

// Reals whose every element is `each(position)`.
Term reals_from(const KernelState& kernel, const std::function<Term(int64_t)>& each) {
  std::vector<Term> all;
  for (int64_t position = 0; position < kernel.schedule.chunk_columns; ++position) {
    all.push_back(each(position));
  }
  return kernel.writer.gather(all);
}

// What the threads of a row have in common, for one number of a chunk.
struct Partners {
  std::set<int64_t> numbers;  // Of the chunks that hold them.
  std::set<bool> are_first;   // Whether a thread's own chunk is the first of its pair.
  bool are_in_own_thread = true;
};

// `pairing` counts chunks.
Partners find_partners(const ir::Pairing& pairing, int64_t threads, int64_t number) {
  Partners partners;
  const int64_t end = std::min((number + 1) * threads, pairing.width);
  for (int64_t own = number * threads; own < end; ++own) {
    partners.numbers.insert(pairing.partner(own) / threads);
    partners.are_first.insert(pairing.is_first(own));
    partners.are_in_own_thread &= pairing.partner(own) % threads == own % threads;
  }
  return partners;
}

}  // namespace

Term turn(const KernelState& kernel, const ir::Pairing& pairing, int64_t number,
          const std::function<Term(int64_t)>& chunk_at) {
  Writer& writer = kernel.writer;
  const int64_t columns = kernel.schedule.chunk_columns;
  const int64_t threads = kernel.schedule.row_threads;
  if (pairing.distance < columns) {
    return reals_from(kernel, [&](int64_t position) {
      const Term other = writer.element(chunk_at(number), pairing.partner(position));
      return pairing.is_first(position) ? other * writer.real(-1) : other;
    });
  }
  const ir::Pairing of_chunks{.width = pairing.width / columns,
                              .distance = pairing.distance / columns};
  const Partners partners = find_partners(of_chunks, threads, number);
  if (partners.numbers.empty()) {
    return chunk_at(number);
  }
  if (partners.are_in_own_thread && partners.are_first.size() == 1) {
    const Term other = chunk_at(*partners.numbers.begin());
    return *partners.are_first.begin() ? other * writer.real(-1) : other;
  }

  const Term own = writer.let("own", kernel.position.lane + (number * threads));
  const Term is_first = writer.let("is_first", own / of_chunks.distance % 2 < 1);
  const Term partner = writer.let(
      "partner", writer.select(is_first, own + of_chunks.distance, own + -of_chunks.distance));
  const Term bits = writer.let(
      "bits", writer.integer_op(IntegerOp::differ, partner % threads, kernel.position.lane));
  Term result;
  for (const int64_t source : partners.numbers) {
    const Term fetched =
        writer.let("fetched", reals_from(kernel, [&](int64_t position) {
                     return writer.other_lane(writer.element(chunk_at(source), position), bits);
                   }));
    result = source == *partners.numbers.begin()
                 ? fetched
                 : writer.let("chosen", writer.select(partner < source * threads, result, fetched));
  }
  return result * writer.let("sign", writer.select(is_first, writer.real(-1), writer.real(1)));
}

std::optional<int64_t> twin_of(const Schedule& schedule, const ir::Pairing& pairing,
                               int64_t number) {
  const int64_t column = number * schedule.span();
  if (pairing.distance == 1 || pairing.distance % schedule.span() != 0 ||
      column < pairing.distance || column >= pairing.width) {
    return std::nullopt;
  }
  return number - (pairing.distance / schedule.span());
}

Term load_entries(const KernelState& kernel, const ir::Node& lookup, const Address& table_row,
                  const Term& column, const Term& is_wanted) {
  Writer& writer = kernel.writer;
  const ir::Pairing& pairing = lookup.pairing;
  const OperandType& table = writer.program().operands[lookup.operand];
  const int64_t columns = kernel.schedule.chunk_columns;
  const int64_t count = pairing.distance < columns ? columns / 2 : columns;
  const Term pair = pairing.distance == 1 ? column / 2 : column % pairing.distance;
  const Term is_paired =
      pairing.width == writer.program().width ? writer.always() : column < pairing.width;
  const Access access{.count = count,
                      .bytes = kernel.is_aligned ? access_bytes(table, count) : table.alignment(),
                      .defaults_to_nan = true};
  return load(table_row.pointer + pair + (lookup.part * pairing.width / 2), access,
              both(both(is_wanted, is_paired), table_row.exists));
}

Term spread_entries(const KernelState& kernel, const Term& entries) {
  Writer& writer = kernel.writer;
  const Term reals = writer.let("entries", writer.widen(entries));
  return reals_from(kernel, [&](int64_t position) { return writer.element(reals, position / 2); });
}

}  // namespace nj::cuda
