// A matrix product or an attention, with the stages that run on each of its elements as that is finished.
//
// Those stages are its *epilogue*: a bias and an activation, or a gradient's accumulation and an optimiser's update.
// Each reads what the product or a stage before it made, and of whatever the epilogue writes, all touch only the
// element that is at hand. So values pass among them in registers.
#pragma once

#include <c10/util/FunctionRef.h>

#include <map>
#include <set>

#include "kernels/catalogue.h"
#include "loops/target.h"
#include "schedule/stage.h"

namespace fusee::schedule {

class FusedProduct {
 public:
  /// Both must outlive it. The product has elements.
  FusedProduct(const Storage& storage, const graph::Node& product);

  graph::ValueId result() const { return product_->result(); }
  /// The buffers that the product itself reads.
  const std::set<graph::ValueId>& operands() const { return operands_; }

  /// Appends the stage to the epilogue, if it can stand there. All else that it needs must be ready before the product.
  bool absorb(const Stage& stage);

  /// `is_private` tells the buffers that nothing else touches. They are not stored.
  KernelStep kernel(c10::function_ref<bool(graph::ValueId)> is_private, kernels::Catalogue& catalogue) const;

 private:
  class Finisher;

  /// A stage, with the value of each of its loops over the product's axes.
  struct Member {
    Stage stage;
    sym::Exprs symbols;
  };

  /// What the epilogue does with one buffer.
  struct Use {
    /// Of the first access, over the product's axes.
    sym::Expr address;
    scalar::DType dtype = scalar::DType::F32;
    /// Whether all accesses are the same.
    bool has_one_place = true;
    bool is_read_first = false;
    bool is_written = false;
  };

  /// The first access by which the stage reads all of what the kernel makes. Null if there is none.
  const Access* find_link(const Stage& stage) const;

  const Storage* storage_;
  const graph::Node* product_;
  std::set<graph::ValueId> operands_;
  std::vector<Member> epilogue_;
  std::map<graph::ValueId, Use> uses_;
};

}  // namespace fusee::schedule
