// What the tracer and the symbols of one trace need to know of Python.
#pragma once

#include "state/cpython.h"
#include "trace/symbols.h"

namespace fusee::symbolic {

class Language final : public tracing::Symbols::Language {
 public:
  struct Settings {
    /// The function is a graph from Dynamo, whose own code is written for symbolic bools.
    bool is_dynamo_graph = false;
    /// Python gets no symbols: whatever it reads is pinned.
    bool pins_all = false;
  };

  /// Makes one for `symbols`, in the frame that calls the traced function.
  static void install(tracing::Symbols& symbols, Settings settings);
  static Language& of(const tracing::Symbols& symbols) { return static_cast<Language&>(*symbols.language); }

  Language(tracing::Symbols& symbols, Settings settings);

  std::optional<sym::Number> number_in(const c10::SymNode& node) override;
  std::optional<sym::Number> number_in(const at::Tensor& wrapped) override;
  c10::SymNode node_for_item(const sym::Number& number) override;

  /// Whether the running instruction may yield a symbol of this kind. If so, one is taken to be at large from now on.
  bool admits(sym::Number::Kind kind);
  bool has_admitted() const { return has_admitted_; }

 private:
  tracing::Symbols& symbols_;  ///< Its owner.
  Settings settings_;
  /// Only compared: this may be destroyed without the GIL.
  const PyFrameObject* caller_;
  bool has_admitted_ = false;
};

}  // namespace fusee::symbolic
