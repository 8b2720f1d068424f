// Writes the tape of a trace, and finds out whether its steps alone explain what autograd made of the function.
#pragma once

#include <optional>
#include <span>
#include <string_view>
#include <unordered_map>

#include "trace/gradients/history.h"
#include "trace/gradients/tape.h"
#include "trace/ledger.h"

namespace fusee::tracing {

/// A flaw matters only to a trace whose results need gradients, so it is noted here and refuses nothing.
class TapeWriter {
 public:
  /// A step that has run. The tensors are those that the function has.
  struct Call {
    std::span<const at::Tensor> operands;
    std::span<const at::Tensor> written;
    std::span<const at::Tensor> returned;
  };

  TapeWriter(Ledger& ledger, History& history) : ledger_(&ledger), history_(&history) {}

  void add_stand_in(const at::Tensor& stand_in, int outsider);
  void add_literal(const at::Tensor& literal);
  void add_step(const Step& step, const Call& call);
  /// The function has returned: later steps are none of its own.
  void close() { is_closed_ = true; }
  void add_result(const at::Tensor& tensor, AliasId alias);
  /// `inputs` are those of the boundary, and the buffers are not yet merged. The tape is of use only without a flaw.
  Tape finish(std::span<const Outsider* const> inputs);

  /// `deed` completes "it ", and has static storage. The first is kept; an empty one is none.
  void spoil(std::string_view deed);
  std::string_view flaw() const { return flaw_; }

 private:
  struct Slot {
    /// As the steps so far have left it.
    AliasId alias = kNoAlias;
    int outsider = -1;
    /// Set if it is the tensor that this buffer came as.
    std::optional<BufferId> buffer;
    bool is_leaf_with_gradient = false;
  };

  SlotId add_slot(const at::Tensor& tensor, Slot slot);
  SlotId use(const at::Tensor& tensor, AliasId alias);
  void check_leaf(const at::TensorBase& tensor);
  void check_modes();
  void add_write(const at::Tensor& tensor, Tape::Entry& entry);
  Tape::Returned add_returned(const at::Tensor& tensor, AliasId first_alias);

  Ledger* ledger_;
  History* history_;
  Tape tape_;
  std::vector<Slot> slots_;
  /// The ledger keeps these addresses from being reused.
  std::unordered_map<const c10::TensorImpl*, SlotId> slot_by_identity_;
  std::string_view flaw_;
  bool is_closed_ = false;
};

}  // namespace fusee::tracing
