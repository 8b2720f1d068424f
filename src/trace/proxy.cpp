#include "trace/proxy.h"

namespace fusee::tracing {

class ProxyImpl final : public c10::TensorImpl {
 public:
  static c10::intrusive_ptr<c10::TensorImpl> make(Proxies& group, AliasId alias, const c10::TensorImpl& model,
                                                  const c10::VariableVersion& version) {
    auto proxy = c10::make_intrusive<ProxyImpl>(group.shared_from_this(), alias, model);
    copy_tensor_metadata(&model, proxy.get(), version, /*allow_tensor_metadata_change=*/true);
    group.made_.emplace_back(c10::intrusive_ptr<c10::TensorImpl, c10::UndefinedTensorImpl>(proxy));
    return proxy;
  }

  // The VIEW constructor takes the keys as they are; the others would adapt them to inference mode.
  ProxyImpl(std::shared_ptr<Proxies> group, AliasId alias, const c10::TensorImpl& model)
      : TensorImpl(VIEW, c10::Storage(model.unsafe_storage()), model.key_set(), model.dtype()),
        group_(std::move(group)),
        alias_(alias) {}

  AliasId* alias_in(const Proxies& group) { return group_.get() == &group ? &alias_ : nullptr; }

  // Every way to a tensor's memory passes through one of these two.
  bool has_storage() const override {
    if (ProxyObserver* observer = group_->observer()) observer->on_memory_access(alias_);
    return TensorImpl::has_storage();
  }
  const c10::Storage& storage() const override {
    if (ProxyObserver* observer = group_->observer()) observer->on_storage_access(alias_);
    return TensorImpl::storage();
  }

  // `.data` and autograd copy a tensor this way, and the copy must stay a proxy.
  c10::intrusive_ptr<TensorImpl> shallow_copy_and_detach(const c10::VariableVersion& version,
                                                         bool allow_metadata_change) const override {
    if (group_->observer() != nullptr) return make(*group_, alias_, *this, version);
    return TensorImpl::shallow_copy_and_detach(version, allow_metadata_change);
  }
  c10::intrusive_ptr<TensorImpl> shallow_copy_and_detach(c10::VariableVersion&& version,
                                                         bool allow_metadata_change) const override {
    const c10::VariableVersion taken = std::move(version);
    return shallow_copy_and_detach(taken, allow_metadata_change);
  }

  void shallow_copy_from(const c10::intrusive_ptr<TensorImpl>& other) override {
    if (ProxyObserver* observer = group_->observer()) observer->on_data_assigned();
    TensorImpl::shallow_copy_from(other);
  }

 private:
  std::shared_ptr<Proxies> group_;
  AliasId alias_;
};

at::Tensor Proxies::wrap(const at::Tensor& tensor, AliasId alias) {
  const c10::TensorImpl& model = *tensor.unsafeGetTensorImpl();
  return at::Tensor(ProxyImpl::make(*this, alias, model, model.version_counter()));
}

AliasId* Proxies::alias_of(const at::Tensor& tensor) const {
  auto* proxy = dynamic_cast<ProxyImpl*>(tensor.unsafeGetTensorImpl());
  return proxy != nullptr ? proxy->alias_in(*this) : nullptr;
}

ProxyObserver* Proxies::observer() {
  ProxyObserver* observer = observer_;
  if (observer == nullptr || std::this_thread::get_id() == thread_) return observer;
  used_by_another_thread_ = true;
  return nullptr;
}

}  // namespace fusee::tracing
