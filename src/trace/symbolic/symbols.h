// The numbers of a trace as PyTorch carries them: inside a SymInt, a SymFloat or a SymBool.
#pragma once

#include <ATen/core/Tensor.h>
#include <c10/core/SymNodeImpl.h>

#include <memory>
#include <optional>
#include <thread>

#include "sym/scope.h"

namespace fusee::tracing {

/// Shared by a trace and its nodes, which may outlive it.
class Symbols : public std::enable_shared_from_this<Symbols> {
 public:
  /// What a language binding must do for the tracer, as PyTorch keeps these things in that language's objects.
  class Language {
   public:
    virtual ~Language() = default;
    /// The number in a node that is not one of `node`'s, if it wraps one of this trace.
    virtual std::optional<sym::Number> number_in(const c10::SymNode& node) = 0;
    /// The number that a wrapped-number tensor stands for, if it is symbolic. Its element is then a placeholder.
    virtual std::optional<sym::Number> number_in(const at::Tensor& wrapped) = 0;
    /// A node for `item()` to return.
    virtual c10::SymNode node_for_item(const sym::Number& number) = 0;
    /// Whether a custom Function's backward method gets None for a result that is not used, and not zeros.
    virtual bool sees_absence(const torch::autograd::Node& node) = 0;
  };

  /// How the questions are answered that ATen asks of sizes.
  enum class Stance : uint8_t {
    Exact,
    /// As if no size were zero or one, and with no guard for that. For code that only chooses among layouts so.
    General,
    /// The operator at hand has only constants, and must give only constants.
    Constant,
  };

  /// The trace's while it is open. Afterwards a copy, so that a node that escaped is just its example.
  sym::Scope& scope() { return *scope_; }
  bool is_open() const { return is_open_; }
  /// Open, and this is the tracing thread. Any other must keep away from the scope, and use a symbol's example.
  bool is_live() const { return is_on_its_thread() && is_open_; }
  bool is_on_its_thread() const { return std::this_thread::get_id() == thread_; }
  /// Gives the trace's scope away.
  std::shared_ptr<sym::Scope> close();

  c10::SymNode node(const sym::Number& number);
  /// A node of another trace gives its example. Nothing for a node of another library.
  std::optional<sym::Number> number_in(const c10::SymNode& node);

  /// Null in C++.
  std::shared_ptr<Language> language;
  Stance stance = Stance::Exact;

 private:
  std::shared_ptr<sym::Scope> scope_ = std::make_shared<sym::Scope>();
  bool is_open_ = true;
  std::thread::id thread_ = std::this_thread::get_id();
};

/// A number, and the trace that it belongs to.
struct Symbol {
  std::shared_ptr<Symbols> symbols;
  sym::Number number;
  sym::Number example;
};

/// Null unless `Symbols::node` made it.
const Symbol* symbol_of(const c10::SymNodeImpl& node);

}  // namespace fusee::tracing
