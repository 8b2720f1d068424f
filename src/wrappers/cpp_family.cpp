// Tells the core how to take C++ wrappers apart. Loading the library is enough.
#include "wrappers/form.h"
#include "wrappers/wrapper_impl.h"

namespace fusee::wrappers {
namespace {

class CppForm final : public Form {
 public:
  explicit CppForm(const WrapperImpl& model)
      : type_(model.wrapped().type), context_(model.wrapped().context), looks_(model.looks()), keys_(model.key_set()) {
    for (const at::Tensor& tensor : model.wrapped().inner) inner_.push_back(Inner::of(tensor));
  }

  // The context tells how many inner tensors there are.
  bool take_apart(const at::Tensor& wrapper, runtime::Tensors& parts) const override {
    const WrapperImpl* impl = WrapperImpl::of(wrapper);
    if (impl == nullptr || impl->key_set() != keys_ || impl->looks() != looks_) return false;
    const detail::Wrapped& wrapped = impl->wrapped();
    if (wrapped.type != type_ || wrapped.context != context_) return false;
    for (size_t i = 0; i < inner_.size(); ++i) {
      if (!inner_[i].form) {
        parts.push_back(wrapped.inner[i]);
      } else if (!inner_[i].form->take_apart(wrapped.inner[i], parts)) {
        return false;
      }
    }
    return true;
  }

  at::Tensor put_together(std::span<const at::Tensor> parts) const override {
    detail::Wrapped wrapped{type_, {}, context_};
    for (const Inner& inner : inner_) {
      wrapped.inner.push_back(inner.form ? inner.form->put_together(parts.first(inner.parts)) : parts.front());
      parts = parts.subspan(inner.parts);
    }
    at::Tensor made = WrapperImpl::make(std::move(wrapped), looks_);
    made._set_conj(keys_.has(c10::DispatchKey::Conjugate));
    made._set_neg(keys_.has(c10::DispatchKey::Negative));
    return made;
  }

  bool follows_parts() const override {
    return looks_.follows_first &&
           std::ranges::all_of(inner_, [](const Inner& inner) { return !inner.form || inner.form->follows_parts(); });
  }

 private:
  struct Inner {
    /// Null for a plain tensor.
    std::shared_ptr<const Form> form;
    size_t parts = 1;

    static Inner of(const at::Tensor& tensor) {
      const Family* family = family_of(tensor);
      if (family == nullptr) return {};
      std::shared_ptr<const Form> form = family->form_of(tensor);
      runtime::Tensors parts;
      form->take_apart(tensor, parts);
      return {std::move(form), parts.size()};
    }
  };

  const detail::WrapperType* type_;
  std::string context_;
  Looks looks_;
  c10::DispatchKeySet keys_;
  std::vector<Inner> inner_;
};

class CppFamily final : public Family {
 public:
  bool owns(const at::Tensor& tensor) const override { return WrapperImpl::of(tensor) != nullptr; }
  std::shared_ptr<const Form> form_of(const at::Tensor& wrapper) const override {
    return std::make_shared<CppForm>(*WrapperImpl::of(wrapper));
  }
};

// Before Python's family, which knows its own by the same dispatch key.
[[maybe_unused]] const bool kFamilyIsAdded = (add_family(std::make_unique<CppFamily>()), true);

}  // namespace
}  // namespace fusee::wrappers
