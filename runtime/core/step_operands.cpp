#include "runtime/core/step_operands.h"

#include <algorithm>

#include "runtime/core/quant.h"
#include "runtime/core/step_errors.h"
#include "runtime/core/steps.h"
#include "runtime/core/text.h"

namespace nj {
namespace {

Layout layout_of(Per per) {
  constexpr std::array kLayouts = {Layout::element, Layout::column, Layout::outer, Layout::inner,
                                   Layout::row};
  return kLayouts.at(static_cast<size_t>(per));
}

std::string_view name_of(Layout layout) {
  return kLayoutNames.at(static_cast<size_t>(layout));
}

OperandSpec with_role(Role role, OperandSpec spec) {
  spec.role = role;
  return spec;
}

// An input may be used more than once, in the same way each time.
void check_second_use(const OperandSpec& earlier, const OperandSpec& spec) {
  const std::string name = quote(spec.name);
  if (spec.role == Role::quantized && earlier.is_output) {
    reject(R"({} is stored twice; give this output another name with "to")", name);
  }
  if (spec.role == Role::statistic || (spec.role != Role::data && earlier.role != spec.role)) {
    reject("it needs the name {} for an operand of its own, but an earlier step has taken it",
           name);
  }
  if (earlier.role != spec.role) {
    reject("the name {} is taken by an operand of an earlier norm, quant, rope or at", name);
  }
  if (earlier.is_output != spec.is_output) {
    reject(
        "{} is used as both an input and an output. To write in place, give the output another "
        "name, and pass the same memory for both",
        name);
  }
  if (spec.is_output) {
    reject("{} is stored twice", name);
  }
  if (earlier.layout != spec.layout) {
    reject("{} is per {} here, but per {} before", name, name_of(spec.layout),
           name_of(earlier.layout));
  }
  if (earlier.width != spec.width) {
    reject("{} has rows of {} here, but of {} before", name, spec.width, earlier.width);
  }
  if (earlier.inner != spec.inner) {
    reject("{} has {} inner rows here, but {} in an earlier part", name, spec.inner, earlier.inner);
  }
}

class ForwardOperands {
 public:
  void add_those_of(const Part& chain) {
    hidden_ = chain.hidden;
    inner_ = chain.inner;
    add(plain(chain.from, Layout::element, false));
    for (size_t position = 0; position < chain.steps.size(); ++position) {
      in_step(position, [&] { add_those_of(chain.steps[position]); });
    }
  }

  const std::vector<OperandSpec>& specs() const { return specs_; }

 private:
  OperandSpec plain(const std::string& name, Layout layout, bool is_output) const {
    return {
        {.layout = layout, .is_output = is_output, .width = layout == Layout::row ? 1 : hidden_},
        name};
  }

  void add_those_of(const Step& step) {
    const std::string* index = index_of(step);
    if (index != nullptr) {
      add(with_role(Role::index, plain(*index, Layout::row, false)));
    }
    const auto add_placed = [&](OperandSpec spec) {
      if (index != nullptr && spec.is_output) {
        spec.addressing = Addressing::indexed;
        spec.indexed_by = *index;
      }
      add(spec);
    };
    std::visit(Cases{[&](const step::Norm& norm) { add_statistics(norm); },
                     [&]<step::Operation kOperation>(const step::Combine<kOperation>& combine) {
                       if (const std::string* name = input_of(step)) {
                         add(plain(*name, layout_of(combine.per), false));
                       }
                     },
                     [](const step::Act& /*none*/) {}, [](const step::Round& /*none*/) {},
                     [&](const step::Store& store) {
                       add_placed(plain(store.name, Layout::element, true));
                     },
                     [&](const step::Quant& quant) {
                       std::ranges::for_each(quant_operands(quant, hidden_), add_placed);
                     },
                     [&](const step::Rope& rope) { add_rotation(rope); }},
               step);
  }

  void add_statistics(const step::Norm& norm) {
    if (norm.stats == Stats::none) {
      return;
    }
    if (norm.norm == Norm::layer) {
      add(with_role(Role::statistic, plain("mean", Layout::row, norm.stats != Stats::input)));
    }
    add(with_role(Role::statistic, plain("rstd", Layout::row, norm.stats != Stats::input)));
  }

  void add_rotation(const step::Rope& rope) {
    OperandSpec table = with_role(Role::table, plain(kTableName, Layout::column, false));
    table.width = rotary_width(rope, hidden_);
    table.addressing = Addressing::indexed;
    table.indexed_by = kPositionsName;
    add(table);
    OperandSpec positions = with_role(Role::index, plain(kPositionsName, Layout::row, false));
    if (rope.sections) {
      positions.width = kRopeSections;
      positions.addressing = Addressing::planes;
    }
    add(positions);
  }

  void add(OperandSpec spec) {
    spec.inner = inner_;
    if (spec.ignores_inner()) {
      spec.inner = 1;
    }
    if (const auto earlier = std::ranges::find(specs_, spec.name, &OperandSpec::name);
        earlier != specs_.end()) {
      check_second_use(*earlier, spec);
    } else if (specs_.size() == kMaxOperands) {
      reject("a chain has at most {} operands", kMaxOperands);
    } else {
      specs_.push_back(std::move(spec));
    }
  }

  int64_t hidden_ = 0;  // Both are those of the chain at hand.
  int64_t inner_ = 0;
  std::vector<OperandSpec> specs_;
};

}  // namespace

std::vector<OperandSpec> forward_operands(const Op& op) {
  ForwardOperands operands;
  in_each_chain(op, [&](const Part& chain) { operands.add_those_of(chain); });
  return operands.specs();
}

}  // namespace nj
