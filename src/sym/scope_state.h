// What a scope holds. For the files of this folder only.
#pragma once

#include <optional>
#include <vector>

#include "sym/facts.h"
#include "sym/scope.h"

namespace fusee::sym {

struct Scope::State {
  Facts facts;
  /// In a fork, the conditions of the scope that it came from. They are kept as they were, since a call that breaks one
  /// must be told from a call that breaks an assumption.
  std::optional<std::vector<Condition>> inherited;

  /// The guards, then the assumptions.
  std::vector<Condition> conditions() const;
};

}  // namespace fusee::sym
