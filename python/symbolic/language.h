// What the tracer and the symbols of one trace need to know of Python.
#pragma once

#include <vector>

#include "state/cpython.h"
#include "trace/symbolic/symbols.h"

namespace fusee::symbolic {

/// For `tensor * symbol`, PyTorch makes a tensor that holds a placeholder, and gives it the symbol by this attribute.
inline constexpr const char* kWrappedNumber = "_wrapped_number";

class Language final : public tracing::Symbols::Language {
 public:
  struct Settings {
    /// The function is a graph from Dynamo, whose own code is written for symbolic bools.
    bool is_dynamo_graph = false;
    /// Python gets no symbols: whatever it reads is pinned.
    bool pins_all = false;
  };

  /// Gives `symbols` a language for as long as a traced call lasts. It is made in the frame that calls the function.
  class Span {
   public:
    Span(tracing::Symbols& symbols, Settings settings);
    ~Span() { end(); }
    Span(const Span&) = delete;
    Span& operator=(const Span&) = delete;

    bool has_symbols() const { return !language_->made_.empty(); }
    /// The symbols that Python still holds become numbers.
    void end();

   private:
    std::shared_ptr<Language> language_;
  };

  static Language& of(const tracing::Symbols& symbols) { return static_cast<Language&>(*symbols.language); }

  Language(tracing::Symbols& symbols, Settings settings);

  std::optional<sym::Number> number_in(const c10::SymNode& node) override;
  std::optional<sym::Number> number_in(const at::Tensor& wrapped) override;
  c10::SymNode node_for_item(const sym::Number& number) override;
  bool sees_absence(const torch::autograd::Node& node) override;

  /// Whether the running instruction may yield a symbol of this kind.
  bool admits(sym::Number::Kind kind) const;
  void note(py::object symbol) { made_.push_back(std::move(symbol)); }

 private:
  tracing::Symbols& symbols_;  ///< Its owner.
  Settings settings_;
  const PyFrameObject* caller_;
  /// Empty once the span has ended, as this may be destroyed without the GIL.
  std::vector<py::object> made_;
};

}  // namespace fusee::symbolic
