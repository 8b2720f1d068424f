// One recorded step as a call that changes nothing: by its twin where that computes the same, else on private copies.
#pragma once

#include <memory>
#include <vector>

#include "graph/graph.h"
#include "trace/recording.h"

namespace fusee::passes {

struct FunctionalCall {
  struct Result {
    /// The tensor that has this value afterwards; kNoAlias if the result is of no interest.
    tracing::AliasId alias = tracing::kNoAlias;
    /// Whether that is an older tensor, as opposed to the first of a new buffer.
    bool is_write = false;
  };

  graph::Call call;
  std::shared_ptr<const graph::Source> source;
  std::vector<tracing::AliasId> operands;
  std::vector<Result> results;
};

/// Throws fusee::Error, with a reason for the user, if what the step leaves behind depends on the order in which eager
/// visits the elements.
FunctionalCall make_functional(const tracing::Recording& recording, const tracing::Step& step);

}  // namespace fusee::passes
