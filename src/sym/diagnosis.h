// Says which of a scope's conditions a call breaks, in the user's own names for the sizes and numbers.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "sym/scope.h"

namespace fusee::sym {

struct Breach {
  std::string condition;  ///< As "x.size(0) <= 512".
  std::string values;     ///< As "x.size(0) is 600".
  /// The line that made the trace rely on it. May be empty.
  std::string location;
};

/// `free` has a word for each free parameter.
class Diagnosis {
 public:
  /// `names` are those of the free parameters, by slot. One without a name is "p3". The scope must outlive this.
  Diagnosis(const Scope& scope, std::vector<std::string> names) : scope_(&scope), names_(std::move(names)) {}

  /// The first among the guards that need no data.
  std::optional<Breach> broken_guard(std::span<const int64_t> free) const;
  std::optional<Breach> broken_assumption(std::span<const int64_t> free) const;
  /// The lines that made the guards on data.
  std::vector<std::string> data_locations() const;
  /// With the derived parameters spelt out.
  std::string describe(const Expr& expr) const;

 private:
  const Scope* scope_;
  std::vector<std::string> names_;
};

}  // namespace fusee::sym
