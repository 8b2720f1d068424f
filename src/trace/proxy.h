// The tensors that a traced function holds. A proxy has the storage, the keys and the version counter of the tensor
// that it stands for, so operators run on it as it is, and once its trace is over it is a tensor like any other.
#pragma once

#include <ATen/core/Tensor.h>

#include <atomic>
#include <functional>
#include <memory>
#include <thread>
#include <vector>

#include "runtime/boundary.h"
#include "trace/recording.h"

namespace fusee::trace {

class ProxyImpl;

/// The proxies of one trace, and what is done to them past the dispatcher.
class Proxies : public std::enable_shared_from_this<Proxies> {
 public:
  /// The function reached for a proxy's memory.
  std::function<void(AliasId)> on_raw_access;
  /// The function asked for a proxy's storage, which may be no more than asking whether two tensors share it.
  std::function<void(AliasId)> on_storage_access;
  /// The function assigned a proxy's `.data`.
  std::function<void()> on_new_data;

  /// Sets whether those three are told, and restores that afterwards. Operators reach for memory too.
  class Alert {
   public:
    Alert(Proxies& proxies, bool alert) : proxies_(&proxies), before_(proxies.alert_.exchange(alert)) {}
    ~Alert() { proxies_->alert_ = before_; }
    Alert(const Alert&) = delete;
    Alert& operator=(const Alert&) = delete;

   private:
    Proxies* proxies_;
    bool before_;
  };

  at::Tensor wrap(const at::Tensor& tensor, AliasId alias);
  /// Where a proxy of this trace keeps its alias; null for any other tensor.
  AliasId* alias_of(const at::Tensor& tensor) const;

  /// Every proxy made, dead or alive.
  const std::vector<runtime::WeakTensor>& all() const { return made_; }
  /// Whether a thread other than the tracing one reached for a proxy's memory, as any operator does.
  bool was_used_by_another_thread() const { return used_by_another_thread_; }
  /// Breaks the cycle between this and its proxies.
  void release() { made_.clear(); }

 private:
  friend class ProxyImpl;

  /// Whether what is done to a proxy now is the traced function's own doing.
  bool is_function_acting();

  std::vector<runtime::WeakTensor> made_;
  std::thread::id thread_ = std::this_thread::get_id();
  std::atomic<bool> alert_ = false;
  std::atomic<bool> used_by_another_thread_ = false;
};

}  // namespace fusee::trace
