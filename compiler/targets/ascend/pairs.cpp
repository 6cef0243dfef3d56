#include "compiler/targets/ascend/pairs.h"

#include <fmt/core.h>

#include <utility>

namespace nj::ascend {
namespace {

using ir::Node;

std::string pairing_of(const Node& node) {
  return fmt::format("{{{}, {}}}", node.pairing.width, node.pairing.distance);
}

// Whether a pair's two columns lie alike in their data blocks.
bool has_aligned_halves(const Node& node) {
  return node.pairing.distance % kDataBlockFloats == 0;
}

// A line that describes the node's pairs.
Temporary listed(PlanBuilder& b, const std::string& callee, const Node& node) {
  return b.once(Storage::line, {.callee = callee, .rest = pairing_of(node)});
}

}  // namespace

Temporary look_up(PlanBuilder& b, const Transfers& transfers, const Node& node) {
  Call call = transfers.call("look_up", node, pairing_of(node) + ", batch.rows");
  call.work = b.temporary(Storage::tile);
  if (!has_aligned_halves(node)) {
    call.inputs = {listed(b, "list_pairs", node)};
  }
  return b.emit(Storage::tile, std::move(call));
}

Temporary turn(PlanBuilder& b, const Node& node, Temporary a) {
  Call call{.callee = "turn",
            .inputs = {a, listed(b, "list_signs", node)},
            .rest = pairing_of(node) + ", batch.rows",
            .in_place = false};
  if (!has_aligned_halves(node)) {
    call.inputs.push_back(listed(b, "list_partners", node));
  }
  return b.emit(Storage::tile, std::move(call));
}

}  // namespace nj::ascend
