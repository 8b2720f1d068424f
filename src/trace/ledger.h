// Which memory each tensor of a trace stands for, and what has been done to that memory.
#pragma once

#include <memory>
#include <span>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "runtime/boundary.h"
#include "trace/boundary/open_wrapper.h"
#include "trace/gradients/standings.h"
#include "trace/proxy.h"
#include "trace/recording.h"

namespace fusee::tracing {

/// A tensor that no recorded operator made, as it was when first met. It has a buffer of its own.
struct Outsider {
  /// Weak, as it matters whether anybody else still has it when the trace ends.
  runtime::WeakTensor tensor;
  /// What the function has: the tensor itself, or its stand-in.
  runtime::WeakTensor shown;
  c10::Storage storage;
  size_t storage_bytes = 0;
  runtime::TensorGuard guard;
  c10::VariableVersion counter;
  /// Its value, if it may be a number that ATen has put into a tensor past the dispatcher.
  at::Tensor snapshot;
  BufferId buffer = 0;
  /// The alias that it is now.
  AliasId alias = kNoAlias;
  /// Set for a wrapper, whose buffer is empty: its parts are outsiders too.
  std::shared_ptr<const wrappers::Form> form;
  std::vector<int> parts;
};

/// What the function has done with a buffer.
struct Usage {
  /// Weak, so that a trace needs no more memory than eager does.
  c10::weak_intrusive_ptr<c10::StorageImpl> storage;
  /// Around all of its aliases.
  runtime::ByteRange reach;
  bool is_outsider = false;
  /// Whether its storage holds values that were not returned with it.
  bool hides_values = false;

  bool used = false;
  /// Its elements, or an outsider's geometry.
  bool written = false;
  /// How many steps there were once it was last written, and last used.
  size_t last_write = 0;
  size_t last_use = 0;
  /// Whether an alias may have elements that the first has not.
  bool strays = false;
  /// Whether the function depends on where in its storage it starts.
  bool pinned = false;

  void absorb(const Usage& other);
};

/// Its functions throw Untraceable.
class Ledger {
 public:
  Ledger() = default;
  ~Ledger();
  Ledger(const Ledger&) = delete;
  Ledger& operator=(const Ledger&) = delete;

  /// What a tensor is in every call. Empty if that is its real geometry.
  using Generalised = std::optional<graph::Placed>;

  std::shared_ptr<Symbols> symbols = std::make_shared<Symbols>();
  std::shared_ptr<Proxies> proxies = std::make_shared<Proxies>();
  Recording recording;
  /// One per buffer.
  std::vector<Usage> usages;
  std::vector<Outsider> outsiders;
  Standings standings;
  /// Set while fusee runs a backward pass that the function did not ask for: how many buffers there were before it.
  /// That pass must leave no mark, so an operator that would write to one of those or to an outsider, or have any other
  /// lasting effect, throws in the place of running.
  std::optional<size_t> rehearsal;
  /// Whether the function itself has run a backward pass.
  bool ran_backward = false;
  bool has_wrappers = false;
  bool saves_through_hooks = false;
  /// The tensors that autograd's graph is known to hold, and for each the nodes that have been seen to read it.
  std::unordered_map<const c10::TensorImpl*, std::unordered_set<const void*>> saved;
  /// The placeholders of symbolic numbers that autograd has saved.
  std::vector<std::pair<at::Tensor, sym::Number>> saved_numbers;

  /// The outsider that `tensor` is, or -1.
  int find_outsider(const at::Tensor& tensor) const;
  /// Likewise, but a tensor not met before becomes one.
  int meet(const at::Tensor& tensor);
  /// Makes an outsider that is not known by its identity, and gives the proxy that the function gets in its place.
  at::Tensor add_stand_in(const at::Tensor& tensor, const Generalised& placed);
  /// Likewise for a wrapper: the function gets `stand_in`, which has the parts of `opened`.
  void add_stand_in(const at::Tensor& wrapper, const at::Tensor& stand_in, const Opened& opened);
  /// The outsider that `tensor` is or stands in for, or -1.
  int outsider_of(const at::Tensor& tensor) const;
  /// Whether it is an outsider of either kind.
  bool is_known(const at::Tensor& tensor) const { return known_.contains(tensor.unsafeGetTensorImpl()); }
  /// For each outsider, its first position among `inputs`, or -1.
  std::vector<int> positions_among(std::span<const Outsider* const> inputs) const;

  /// The alias that an operand or a result is. One that is no proxy is met.
  AliasId use(const at::Tensor& tensor);
  /// Notes a write to a tensor that was used. It gets a new alias if its geometry has changed.
  AliasId note_write(const at::Tensor& tensor, const Generalised& placed = {});
  /// The first alias of a new buffer.
  AliasId add_buffer(const at::Tensor& tensor, const Generalised& placed = {});
  /// `may_stray`: it need not consist of elements of the buffer's other aliases.
  AliasId add_view(BufferId buffer, const at::Tensor& tensor, bool may_stray, const Generalised& placed = {});

  sym::Scope& scope() const { return symbols->scope(); }
  /// Up to date with the guards. The real geometry, once no parameter is left in it.
  graph::Placed placed(AliasId alias) const;
  bool varies(AliasId alias) const;
  void pin(AliasId alias);
  /// Any tensor may be given. A proxy shows its real geometry from now on.
  void pin(const at::TensorBase& tensor);

  struct Moment {
    size_t steps = 0;
    size_t buffers = 0;
  };
  Moment now() const { return {recording.steps.size(), usages.size()}; }
  /// Whether the steps since then have done more than make new tensors, so that they could not be taken again.
  bool has_effects_since(Moment moment) const;

  BufferId buffer_of(AliasId alias) const { return recording.aliases[alias].buffer; }
  Usage& usage_of(AliasId alias) { return usages[buffer_of(alias)]; }
  bool lies_in(const at::Tensor& tensor, BufferId buffer) const;

 private:
  int add_outsider(const at::Tensor& tensor, const at::Tensor& memory, const Generalised& placed = {});
  int add_wrapper(const at::Tensor& wrapper, const Opened& opened);
  void show(int outsider, const at::Tensor& stand_in);
  AliasId add_alias(BufferId buffer, runtime::Geometry geometry, const Generalised& placed);
  bool keeps_geometry(AliasId alias, const at::Tensor& tensor, const Generalised& after) const;
  AliasId& alias_slot(const at::Tensor& tensor);
  void release_dead_memory(const at::Tensor& made);

  std::unordered_map<const c10::TensorImpl*, int> outsider_by_identity_;
  std::unordered_map<const c10::TensorImpl*, int> outsider_by_stand_in_;
  std::unordered_set<const c10::TensorImpl*> known_;
  size_t bytes_since_trim_ = 0;
};

/// Its storage, without alerting a proxy.
inline const c10::Storage& storage_of(const at::Tensor& tensor) {
  return tensor.unsafeGetTensorImpl()->unsafe_storage();
}

/// Whether its memory is its own: allocated by PyTorch, and shared with no other tensor.
inline bool owns_memory(const at::Tensor& tensor) {
  return storage_of(tensor).resizable() && storage_of(tensor).use_count() == 1;
}

}  // namespace fusee::tracing
