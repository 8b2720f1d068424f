// One trace, kept as its functional graph: what `fusee.trace` and `fusee::trace` give.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "api/function.h"

namespace fusee::graph {
class Graph;
}

namespace fusee::runtime {
struct Boundary;
}

namespace fusee::api {

class Traced {
 public:
  /// Answers `call` by tracing it. A refused trace can still be read, unless the refusal left no graph: that throws
  /// fusee::Error. `name` is how messages speak of the function.
  Traced(std::string name, Invocation& call);
  ~Traced();

  std::string str() const;
  /// The operators behind the graph's nodes, as "aten::add.Tensor", in the order in which they ran.
  std::vector<std::string> ops() const;

  /// Its inputs are the declared arguments and state, in order, then those that the boundary adds.
  const graph::Graph& graph() const;
  /// How the graph's inputs and outputs relate to the call's tensors.
  const runtime::Boundary& boundary() const;
  const Signature& signature() const;

  /// Throws fusee::Error, with the cause, if the graph may not stand for the function.
  void require_trusted() const;
  /// Answers `call` by running the graph on ATen. Throws fusee::Error, with the cause, if the trace was refused or the
  /// call does not fit it.
  void operator()(Invocation& call) const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace fusee::api
