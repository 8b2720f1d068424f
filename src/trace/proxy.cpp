#include "trace/proxy.h"

#include <algorithm>

#include "trace/onlooker.h"

namespace fusee::tracing {

class ProxyImpl final : public c10::TensorImpl {
 public:
  static c10::intrusive_ptr<ProxyImpl> make(Proxies& group, AliasId alias, const c10::TensorImpl& model,
                                            const c10::VariableVersion& version) {
    auto proxy = c10::make_intrusive<ProxyImpl>(group.shared_from_this(), alias, model);
    copy_tensor_metadata(&model, proxy.get(), version, /*allow_tensor_metadata_change=*/true);
    proxy->set_symbolic(true);
    group.made_.emplace_back(c10::intrusive_ptr<c10::TensorImpl, c10::UndefinedTensorImpl>(proxy));
    return proxy;
  }

  // The VIEW constructor takes the keys as they are; the others would adapt them to inference mode.
  ProxyImpl(std::shared_ptr<Proxies> group, AliasId alias, const c10::TensorImpl& model)
      : TensorImpl(VIEW, c10::Storage(model.unsafe_storage()), model.key_set(), model.dtype()),
        group_(std::move(group)),
        alias_(alias) {}

  AliasId* alias_in(const Proxies& group) { return group_.get() == &group ? &alias_ : nullptr; }

  bool is_copy() const { return is_copy_; }

  void set_symbolic(bool is_symbolic) {
    const auto found = is_symbolic ? group_->geometries_.find(alias_) : group_->geometries_.end();
    geometry_ = found != group_->geometries_.end() ? &found->second : nullptr;
    set_custom_sizes_strides(geometry_ != nullptr ? SizesStridesPolicy::CustomSizes : SizesStridesPolicy::Default);
  }

  // Every way to a tensor's memory passes through one of these two.
  bool has_storage() const override {
    if (ProxyObserver* observer = memory_observer()) observer->on_memory_access(alias_);
    return TensorImpl::has_storage();
  }
  const c10::Storage& storage() const override {
    if (ProxyObserver* observer = memory_observer()) observer->on_storage_access(alias_);
    return TensorImpl::storage();
  }

  // `.data` and autograd copy a tensor this way, and the copy must stay a proxy.
  c10::intrusive_ptr<TensorImpl> shallow_copy_and_detach(const c10::VariableVersion& version,
                                                         bool allow_metadata_change) const override {
    if (group_->observer() == nullptr) return TensorImpl::shallow_copy_and_detach(version, allow_metadata_change);
    c10::intrusive_ptr<ProxyImpl> copy = make(*group_, alias_, *this, version);
    copy->is_copy_ = allow_metadata_change;  // Unlike `.data`.
    return copy;
  }
  c10::intrusive_ptr<TensorImpl> shallow_copy_and_detach(c10::VariableVersion&& version,
                                                         bool allow_metadata_change) const override {
    const c10::VariableVersion taken = std::move(version);
    return shallow_copy_and_detach(taken, allow_metadata_change);
  }

  void shallow_copy_from(const c10::intrusive_ptr<TensorImpl>& other) override {
    if (ProxyObserver* observer = group_->observer()) observer->on_data_assigned();
    set_symbolic(false);
    TensorImpl::shallow_copy_from(other);
  }

 protected:
  int64_t dim_custom() const override { return dim_default(); }

  c10::SymIntArrayRef sym_sizes_custom() const override {
    return is_shown() ? geometry_->sizes() : sym_sizes_default();
  }
  c10::SymIntArrayRef sym_strides_custom() const override {
    return is_shown() ? geometry_->strides() : sym_strides_default();
  }
  c10::SymInt sym_numel_custom() const override { return is_shown() ? geometry_->numel() : sym_numel_default(); }
  c10::SymInt sym_storage_offset_custom() const override {
    return is_shown() ? geometry_->offset() : sym_storage_offset_default();
  }

  // Whoever asks for plain numbers pins what they reveal.
  int64_t size_custom(int64_t dim) const override { return pin(sym_size_custom(dim)); }
  int64_t numel_custom() const override { return pin(sym_numel_custom()); }
  c10::IntArrayRef sizes_custom() const override {
    if (is_shown()) std::ranges::for_each(geometry_->sizes(), pin);
    return sizes_default();
  }
  c10::IntArrayRef strides_custom() const override {
    if (is_shown()) std::ranges::for_each(geometry_->strides(), pin);
    return strides_default();
  }
  int64_t storage_offset_custom() const override {
    if (is_shown()) pin(geometry_->offset());
    return storage_offset_default();
  }

  c10::SymBool sym_is_contiguous_custom(c10::MemoryFormat format) const override {
    const bool really = is_contiguous_default(format);
    return is_shown() ? group_->observer()->on_contiguity_question(alias_, format, really) : really;
  }
  bool is_strides_like_custom(c10::MemoryFormat format) const override {
    return is_shown() ? geometry_->is_strides_like(format) : is_strides_like_default(format);
  }
  c10::SymBool sym_is_non_overlapping_and_dense_custom() const override {
    return is_shown() ? geometry_->is_non_overlapping_and_dense() : is_non_overlapping_and_dense_default();
  }

 private:
  ProxyObserver* memory_observer() const { return Onlooker::is_present() ? nullptr : group_->observer(); }

  static int64_t pin(const c10::SymInt& value) { return value.guard_int(__FILE__, __LINE__); }

  bool is_shown() const { return geometry_ != nullptr && group_->observer() != nullptr; }

  std::shared_ptr<Proxies> group_;
  AliasId alias_;
  bool is_copy_ = false;
  /// Null while it has only its real geometry.
  SymbolicGeometry* geometry_ = nullptr;
};

at::Tensor Proxies::wrap(const at::Tensor& tensor, AliasId alias) {
  const c10::TensorImpl& model = *tensor.unsafeGetTensorImpl();
  return at::Tensor(c10::intrusive_ptr<c10::TensorImpl>(ProxyImpl::make(*this, alias, model, model.version_counter())));
}

AliasId* Proxies::alias_of(const at::TensorBase& tensor) const {
  auto* proxy = dynamic_cast<ProxyImpl*>(tensor.unsafeGetTensorImpl());
  return proxy != nullptr ? proxy->alias_in(*this) : nullptr;
}

bool Proxies::is_copy(const runtime::WeakTensor& proxy) { return dynamic_cast<ProxyImpl&>(*proxy.lock()).is_copy(); }

void Proxies::set_symbolic(const at::TensorBase& tensor, bool is_symbolic) {
  if (geometries_.empty() || alias_of(tensor) == nullptr) return;
  dynamic_cast<ProxyImpl&>(*tensor.unsafeGetTensorImpl()).set_symbolic(is_symbolic);
}

void Proxies::make_concrete() {
  if (geometries_.empty()) return;
  for (const runtime::WeakTensor& proxy : made_) set_symbolic(at::TensorBase(proxy.lock()), false);
  geometries_.clear();
}

ProxyObserver* Proxies::observer() {
  ProxyObserver* observer = observer_;
  if (observer == nullptr || std::this_thread::get_id() == thread_) return observer;
  used_by_another_thread_ = true;
  return nullptr;
}

}  // namespace fusee::tracing
