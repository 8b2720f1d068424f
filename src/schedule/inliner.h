// Turns one element of a graph value into instructions. Views, gathers, padding and cat become index arithmetic; the
// recursion ends at stored values, which are loaded.
#pragma once

#include <functional>
#include <unordered_map>

#include "loops/builder.h"
#include "schedule/storage.h"

namespace fusee::schedule {

class Inliner {
 public:
  /// Loads element `address` of the memory of a stored value. `mask` may be kNoRef.
  using Loader =
      std::function<loops::Ref(graph::ValueId value, scalar::DType, const sym::Expr& address, loops::Ref mask)>;

  Inliner(const Storage& storage, loops::Builder& builder, Loader load)
      : storage_(storage), graph_(storage.graph()), builder_(builder), load_(std::move(load)) {}
  /// Loads each stored value from the argument that its buffer tags.
  Inliner(const Storage& storage, loops::Builder& builder);

  /// The element at `coordinates`, which may lie outside the value where `mask` is false.
  loops::Ref element(graph::ValueId value, sym::Exprs coordinates, loops::Ref mask = loops::kNoRef);
  /// Likewise, for the coordinates of something that the value broadcasts to.
  loops::Ref broadcast(graph::ValueId value, const sym::Exprs& coordinates, loops::Ref mask = loops::kNoRef);
  /// The same by the value's definition, even if it is stored.
  loops::Ref compute(graph::ValueId value, const sym::Exprs& coordinates, loops::Ref mask = loops::kNoRef);
  /// The map of a Remap or a Scatter, at `coordinates`.
  sym::Exprs apply_map(const graph::Node& node, const sym::Exprs& coordinates, loops::Ref mask = loops::kNoRef);

  scalar::DType dtype(graph::ValueId value) const { return graph::native_dtype(graph_.type(value).dtype).value(); }

 private:
  struct Request {
    graph::ValueId value;
    sym::Exprs coordinates;
    loops::Ref mask;
    bool operator==(const Request&) const = default;
  };
  struct Hash {
    size_t operator()(const Request& request) const;
  };

  loops::Ref number(const c10::IValue& constant, scalar::DType dtype);
  loops::Ref view(const graph::Node& node, const sym::Exprs& coordinates, loops::Ref mask);
  loops::Ref cat(const graph::Node& node, const sym::Exprs& coordinates, loops::Ref mask);
  loops::Ref pad(const graph::Node& node, const sym::Exprs& coordinates, loops::Ref mask);
  loops::Ref reduce(const graph::Node& node, sym::Exprs coordinates, loops::Ref mask);
  /// The element where `condition` holds, and `otherwise` (if there is one) elsewhere.
  loops::Ref element_if(loops::Ref condition, graph::ValueId value, sym::Exprs coordinates, loops::Ref mask,
                        loops::Ref otherwise);

  const Storage& storage_;
  const graph::Graph& graph_;
  loops::Builder& builder_;
  Loader load_;
  std::unordered_map<Request, loops::Ref, Hash> known_;
};

}  // namespace fusee::schedule
