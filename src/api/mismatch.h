// Says why a call does not fit a trace, in the user's terms.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "api/function.h"
#include "graph/graph.h"
#include "runtime/boundary.h"

namespace fusee::api {

/// One for each input of the trace's graph. One that the entrance does not name is "tensor 3".
std::vector<std::string> name_inputs(const runtime::Boundary& boundary, const Labels& labels);
/// One for each free parameter of its scope, as "x.size(0)". Those of data are empty.
std::vector<std::string> name_parameters(const runtime::Boundary& boundary, const Labels& labels);
std::vector<std::string> name_parameters(const runtime::Parameters& parameters, std::span<const std::string> inputs,
                                         std::span<const std::string> numbers);

/// A call that has just been turned away, with the `inputs` and `words` that were left of it.
struct Rejection {
  runtime::Mismatch mismatch;
  runtime::Tensors inputs;
  runtime::Words words;
};

/// A clause such as "x is float64, and was float32". The modes must be as they were for the check.
/// `scope` is that of the trace's graph.
std::string tell_mismatch(const Rejection& rejection, Invocation& call, const Signature& signature,
                          const runtime::Boundary& boundary, const sym::Scope* scope);

/// The lines at which the graph depends on the values in tensors, as " (train.py:12, train.py:20)". May be empty.
std::string locate_branches(const graph::Graph& graph);

}  // namespace fusee::api
