// The tensors that a traced function holds. A proxy has the storage, the keys and the version counter of the tensor
// that it stands for, so operators run on it as it is, and once its trace is over it is a tensor like any other.
// To the function itself it shows the sizes and strides of its alias, which may be symbolic.
#pragma once

#include <ATen/core/Tensor.h>

#include <atomic>
#include <memory>
#include <thread>
#include <unordered_map>
#include <vector>

#include "runtime/boundary.h"
#include "trace/recording.h"
#include "trace/symbolic/symbolic_geometry.h"

namespace fusee::tracing {

class ProxyImpl;

/// Told what the traced function does to a proxy past the dispatcher.
class ProxyObserver {
 public:
  virtual ~ProxyObserver() = default;

  virtual void on_memory_access(AliasId alias) = 0;
  /// It may only be asking whether two tensors share a storage.
  virtual void on_storage_access(AliasId alias) = 0;
  virtual void on_data_assigned() = 0;
  /// Gives the answer for a symbolic proxy, which is `really` in the traced call.
  virtual bool on_contiguity_question(AliasId alias, c10::MemoryFormat format, bool really) = 0;
};

/// The proxies of one trace.
class Proxies : public std::enable_shared_from_this<Proxies> {
 public:
  /// Sets who is told, if anybody, and restores that afterwards. Operators reach for memory too.
  class Alert {
   public:
    Alert(Proxies& proxies, ProxyObserver* observer)
        : proxies_(&proxies), before_(proxies.observer_.exchange(observer)) {}
    ~Alert() { proxies_->observer_ = before_; }
    Alert(const Alert&) = delete;
    Alert& operator=(const Alert&) = delete;

   private:
    Proxies* proxies_;
    ProxyObserver* before_;
  };

  at::Tensor wrap(const at::Tensor& tensor, AliasId alias);
  /// Where a proxy of this trace keeps its alias; null for any other tensor.
  AliasId* alias_of(const at::TensorBase& tensor) const;

  /// Whether a living proxy is autograd's shallow copy of another.
  static bool is_copy(const runtime::WeakTensor& proxy);

  /// The proxies that get this alias from now on are symbolic.
  void describe(AliasId alias, SymbolicGeometry geometry) { geometries_.emplace(alias, std::move(geometry)); }
  /// Whether a proxy shows the geometry of its alias, or only the real one. ATen resizes only the latter kind.
  void set_symbolic(const at::TensorBase& tensor, bool is_symbolic);
  /// Leaves all with their real geometry, for good.
  void make_concrete();

  /// Every proxy made, dead or alive.
  const std::vector<runtime::WeakTensor>& all() const { return made_; }
  /// Whether a thread other than the tracing one reached for a proxy's memory, as any operator does.
  bool was_used_by_another_thread() const { return used_by_another_thread_; }
  /// Breaks the cycle between this and its proxies.
  void release() { made_.clear(); }

 private:
  friend class ProxyImpl;

  /// Null unless what is done to a proxy now is the traced function's own doing.
  ProxyObserver* observer();

  std::vector<runtime::WeakTensor> made_;
  std::unordered_map<AliasId, SymbolicGeometry> geometries_;
  std::thread::id thread_ = std::this_thread::get_id();
  std::atomic<ProxyObserver*> observer_ = nullptr;
  std::atomic<bool> used_by_another_thread_ = false;
};

}  // namespace fusee::tracing
