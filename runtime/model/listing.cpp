#include "runtime/model/listing.h"

#include "runtime/core/text.h"

namespace nj::model {

void Listing::Section::add(const Op& op, const std::vector<std::string>& sites, Budget& budget) {
  const auto [entry, is_new] = positions_.emplace(nj::to_json(op).dump(), ops.size());
  const size_t position = entry->second;
  if (is_new) {
    ops.push_back({.sites = {}, .op = op});
  }
  for (const std::string& site : sites) {
    budget.use(site.size());
    if (sites_.emplace(position, site).second) {
      ops[position].sites.push_back(site);
    }
  }
}

void Listing::add(const Op& op, const std::vector<std::string>& sites) {
  plain_.add(op, sites, *budget_);
}

void Listing::add_fusion(const Op& op, const std::string& site) {
  budget_->use(nj::to_json(op));
  fusions_.add(op, {site}, *budget_);
}

void Listing::add_note(const std::string& note) {
  budget_->use(note.size());
  notes_.insert(printable(note));
}

void Listing::finish(Model& model) {
  model.ops = std::move(plain_.ops);
  model.ops.insert(model.ops.end(), fusions_.ops.begin(), fusions_.ops.end());
  model.notes.assign(notes_.begin(), notes_.end());
}

}  // namespace nj::model
