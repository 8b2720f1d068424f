// Decides which of a call's sizes and numbers are symbolic, and remembers where later calls find them.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "graph/type.h"
#include "runtime/parameters.h"
#include "sym/scope.h"
#include "trace/tracer.h"

namespace fusee::tracing {

class Parameters {
 public:
  Parameters(sym::Scope& scope, const Tracer::Settings& settings)
      : scope_(&scope), changes_(settings.changes), dynamic_(settings.dynamic) {}

  /// Whether anything may be symbolic, and whether an int may.
  bool allows_floats() const { return changes_ != nullptr; }
  bool allows_ints() const { return allows_floats() && dynamic_ != false; }

  /// See `Tracer::number`.
  sym::Number add_number(const sym::Number& value, const Origin& origin);
  /// The geometry that an outsider has in every call.
  graph::Placed add_tensor(const runtime::Geometry& real, const Origin& origin, int outsider);
  /// Whether each dimension of a tensor is symbolic. This notes its sizes.
  std::vector<bool> varying_sizes(const runtime::Geometry& real, const Origin& origin);

  /// Those in tensors have the index of the outsider, and not yet of the input.
  const std::vector<runtime::Parameters::Source>& sources() const { return sources_; }
  /// One per source.
  const std::vector<int64_t>& examples() const { return examples_; }

 private:
  using Source = runtime::Parameters::Source;

  sym::Number add(const sym::Number& example, Source source);
  sym::Exprs strides_for(const runtime::Geometry& real, const sym::Exprs& sizes, const Origin& origin, int outsider);
  sym::Expr loose_stride(const runtime::Geometry& real, int dim, const Origin& origin, int outsider);

  sym::Scope* scope_;
  Changes* changes_;
  std::optional<bool> dynamic_;
  std::vector<Source> sources_;
  std::vector<int64_t> examples_;
  int number_count_ = 0;
};

}  // namespace fusee::tracing
