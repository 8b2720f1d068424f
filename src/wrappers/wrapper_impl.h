// The tensor behind fusee::wrap. It has Python's dispatch keys, so that ATen and autograd take the same care with it as
// with a subclass: they never reach for its memory, and replay its views.
#pragma once

#include <fusee/wrapper.h>

namespace fusee::wrappers {

/// What a wrapper shows besides its contents.
struct Looks {
  c10::ScalarType dtype = c10::kFloat;
  /// If not, `sizes` and `strides` are its own.
  bool follows_first = true;
  std::vector<int64_t> sizes;
  std::vector<int64_t> strides;

  bool operator==(const Looks&) const = default;
};

class WrapperImpl final : public c10::TensorImpl {
 public:
  /// Null if `tensor` is of another kind.
  static const WrapperImpl* of(const at::Tensor& tensor);
  /// It has the device of its first inner tensor, and is an inference tensor if that is.
  static at::Tensor make(detail::Wrapped wrapped, const Looks& looks);

  /// For `make`.
  WrapperImpl(detail::Wrapped wrapped, const Looks& looks);

  const detail::Wrapped& wrapped() const { return wrapped_; }
  const Looks& looks() const { return looks_; }
  std::string type_name() const { return c10::demangle(wrapped_.type->id->name()); }

  c10::intrusive_ptr<TensorImpl> shallow_copy_and_detach(const c10::VariableVersion& version,
                                                         bool allow_metadata_change) const override;
  c10::intrusive_ptr<TensorImpl> shallow_copy_and_detach(c10::VariableVersion&& version,
                                                         bool allow_metadata_change) const override;
  void shallow_copy_from(const c10::intrusive_ptr<TensorImpl>& other) override;
  void release_resources() override;

 protected:
  // It asks each time, so that it follows a change in place, and shows symbolic sizes while it is traced.
  int64_t dim_custom() const override { return first().dim(); }
  int64_t size_custom(int64_t dim) const override { return first().size(dim); }
  int64_t numel_custom() const override { return first().numel(); }
  int64_t storage_offset_custom() const override { return first().storage_offset(); }
  c10::IntArrayRef sizes_custom() const override { return first().sizes(); }
  c10::IntArrayRef strides_custom() const override { return first().strides(); }
  c10::SymInt sym_numel_custom() const override { return first().sym_numel(); }
  c10::SymInt sym_storage_offset_custom() const override { return first().sym_storage_offset(); }
  c10::SymIntArrayRef sym_sizes_custom() const override { return first().sym_sizes(); }
  c10::SymIntArrayRef sym_strides_custom() const override { return first().sym_strides(); }
  c10::SymBool sym_is_contiguous_custom(c10::MemoryFormat format) const override {
    return first().sym_is_contiguous(format);
  }
  bool is_strides_like_custom(c10::MemoryFormat format) const override { return first().is_strides_like(format); }
  c10::SymBool sym_is_non_overlapping_and_dense_custom() const override {
    return first().is_non_overlapping_and_dense();
  }

 private:
  const c10::TensorImpl& first() const { return *wrapped_.inner.front().unsafeGetTensorImpl(); }
  void show_looks();

  detail::Wrapped wrapped_;
  Looks looks_;
};

}  // namespace fusee::wrappers
