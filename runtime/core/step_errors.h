// Errors that name a step or a part by its position.
#pragma once

#include "runtime/core/error.h"
#include "runtime/core/short_form.h"

namespace nj {

// Runs `work`, and puts "step 3: " or the like before the message of any error. Users count from 1.
template <typename Work>
void in_item(std::string_view kind, size_t position, Work work) {
  try {
    work();
  } catch (const Error& error) {
    fail(error.status(), "{} {}: {}", kind, position + 1, error.what());
  }
}

template <typename Work>
void in_step(size_t position, Work work) {
  in_item("step", position, work);
}

// Calls `work(chain)` for each of an op's chains.
template <typename Work>
void in_each_chain(const Op& op, Work work) {
  if (op.parts.empty()) {
    work(chains_of(op).front());
  }
  for (size_t position = 0; position < op.parts.size(); ++position) {
    in_item("part", position, [&] { work(op.parts[position]); });
  }
}

}  // namespace nj
