// A model's list of ops, as it grows.
#pragma once

#include <map>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "runtime/model/budget.h"
#include "runtime/model/model.h"

namespace nj::model {

class Listing {
 public:
  explicit Listing(Budget& budget) : budget_(&budget) {}

  // Each op, each of its sites and each note is kept once.
  void add(const Op& op, const std::vector<std::string>& sites);
  // For what only `fusions` lists.
  void add_fusion(const Op& op, const std::string& site);
  void add_note(const std::string& note);

  // Gives the model its ops, with the fusions last, and its notes.
  void finish(Model& model);

 private:
  class Section {
   public:
    void add(const Op& op, const std::vector<std::string>& sites, Budget& budget);

    std::vector<ModelOp> ops;

   private:
    std::map<std::string, size_t> positions_;  // By description.
    std::set<std::pair<size_t, std::string>> sites_;
  };

  Budget* budget_;
  Section plain_;
  Section fusions_;
  std::set<std::string> notes_;
};

}  // namespace nj::model
